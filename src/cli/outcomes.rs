//! What a command that changes several topics or groups has done to each.

use anyhow::{Error, Result, anyhow};
use serde::Serialize;

use super::output;
use crate::client::Outcomes;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Created,
    Exists,
    Altered,
    Unchanged,
    Deleted,
    Absent,
}

#[derive(Serialize)]
struct Done<'a> {
    name: &'a str,
    status: Status,
}

pub fn deleted(outcomes: Outcomes<'_>) -> impl Iterator<Item = (&str, Result<Status>)> {
    let outcomes = outcomes.into_iter();
    outcomes.map(|(name, outcome)| (name, outcome.map(|()| Status::Deleted).map_err(Error::from)))
}

/// Prints those that were done, each as its `line`, and then fails if any other has.
pub fn report<'a>(
    outcomes: impl IntoIterator<Item = (&'a str, Result<Status>)>,
    line: fn(&str, Status) -> String,
    json: bool,
) -> Result<()> {
    let (mut done, mut failures) = (Vec::new(), Vec::<Error>::new());
    for (name, outcome) in outcomes {
        match outcome {
            Ok(status) => done.push(Done { name, status }),
            Err(error) => failures.push(error),
        }
    }
    let printed = match json {
        true => output::print_json(&done),
        false => output::print(String::from_iter(
            done.iter().map(|it| line(it.name, it.status)),
        )),
    };
    let mut failures = failures.into_iter();
    match (failures.next(), failures.len()) {
        (None, _) => Ok(printed?),
        (Some(only), 0) => Err(only),
        (Some(first), more) => Err(anyhow!("{first:#}\n{more} more failed.")),
    }
}
