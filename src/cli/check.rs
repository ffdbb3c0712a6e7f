//! `klamm check`: verifies a data directory, and on request salvages it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::confirm::Confirmation;
use super::output::{self, counted};
use crate::controller::{self, StoreError};
use crate::env::{Disk, RealDisk, wall_clock};
use crate::storage::check::{self, Damaged, Fate, Lost, Partitions, Report};
use crate::storage::is_claimed;
use crate::types::OFFSETS_TOPIC;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The directory to check. No broker may be using it
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,

    /// Give up the records that are lost, and put everything else back in service
    #[arg(long)]
    salvage: bool,

    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Sound,
    Damaged,
    BeyondSalvage,
    Salvaged,
}

#[derive(Serialize)]
struct Outcome<'a> {
    status: Status,
    #[serde(flatten)]
    report: &'a Report,
    /// Where a salvage has put the damaged files.
    kept_in: Option<String>,
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let dir = &args.data_dir;
    let (disk, partitions, report) = inspect(dir)
        .with_context(|| format!("cannot check the data directory {}", dir.display()))?;
    let mut outcome = Outcome {
        status: match (report.is_sound(), report.beyond_salvage.is_empty()) {
            (true, _) => Status::Sound,
            (false, true) => Status::Damaged,
            (false, false) => Status::BeyondSalvage,
        },
        report: &report,
        kept_in: None,
    };
    match json {
        false => output::print(Findings(&report))?,
        true if args.salvage && !report.is_sound() => output::note(Findings(&report)),
        true => {}
    }
    if args.salvage && outcome.status == Status::Damaged {
        (args.confirmation).ask("give up for good the records that are listed as lost")?;
        let salt = uuid::Uuid::new_v4().as_u64_pair().1;
        let kept = check::salvage(&disk, &partitions, &report, salt, wall_clock())
            .context("the salvage did not finish, and can be run again")?;
        outcome.status = Status::Salvaged;
        outcome.kept_in = Some(dir.join(kept).display().to_string());
    }
    output::report(&outcome, json)?;
    Ok(match outcome.status {
        Status::Sound | Status::Salvaged => ExitCode::SUCCESS,
        Status::Damaged | Status::BeyondSalvage => ExitCode::FAILURE,
    })
}

/// Locks a directory that is already in this version's format.
pub(super) fn open_existing(dir: &Path) -> Result<Arc<dyn Disk>> {
    // Opening would create it.
    ensure!(dir.try_exists()?, "it does not exist");
    let disk: Arc<dyn Disk> = Arc::new(RealDisk::open(dir)?);
    ensure!(
        is_claimed(&*disk)?,
        "it has no file named format, as Klamm's have"
    );
    Ok(disk)
}

fn inspect(dir: &Path) -> Result<(Arc<dyn Disk>, Partitions, Report)> {
    let disk = open_existing(dir)?;
    let (stored, unreadable) = match controller::stored_metadata(&*disk) {
        Err(error @ (StoreError::Unreadable(_) | StoreError::Impossible(_))) => {
            (None, Some(error.to_string()))
        }
        stored => (stored?, None),
    };
    let mut partitions = Partitions::new();
    for topic in stored.iter().flat_map(|stored| stored.image.topics()) {
        let ids = topic.partitions_by_id().map(|(id, _)| id);
        partitions.extend(ids.map(|id| (id, topic.name.clone())));
    }
    let mut report = check::check(&disk, &partitions, wall_clock())?;
    for damaged in &mut report.damaged {
        let placement = (stored.as_ref()).and_then(|stored| stored.image.partition(damaged.id));
        damaged.has_copy = placement.is_some_and(|it| {
            it.replicas.len() > 1 && (it.leader.is_some() || !it.eligible.is_empty())
        });
    }
    let lost = controller::lost_metadata(stored.as_ref(), report.metadata_version);
    report.beyond_salvage.extend(unreadable.or(lost));
    Ok((disk, partitions, report))
}

struct Findings<'a>(&'a Report);

impl fmt::Display for Findings<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = self.0;
        if report.partitions > 0 {
            let partitions = counted(report.partitions, "partition");
            let size = bytesize::ByteSize(report.good_bytes);
            writeln!(f, "Read {partitions}, with {size} in good batches.")?;
        }
        for problem in report.beyond_salvage.iter().chain(&report.refusal) {
            writeln!(f, "A broker refuses this directory: {problem}.")?;
        }
        (report.damaged.iter()).try_for_each(|damaged| describe(damaged, f))
    }
}

fn describe(damaged: &Damaged, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match &damaged.topic {
        Some(topic) => writeln!(f, "{topic}/{} is damaged", damaged.partition)?,
        None => writeln!(f, "The partition in {} is damaged", damaged.folder)?,
    }
    for problem in &damaged.problems {
        writeln!(f, "  {problem}")?;
    }
    if damaged.has_copy {
        return writeln!(
            f,
            "  it has other replicas, and the node will copy it from one"
        );
    }
    for Lost { first, last } in &damaged.lost {
        match last {
            Some(last) if last == first => writeln!(f, "  lost: offset {first}")?,
            Some(last) => writeln!(f, "  lost: offsets {first} to {last}")?,
            None => writeln!(
                f,
                "  lost: any records from offset {first} on; new ones will start at {}",
                damaged.next_offset
            )?,
        }
    }
    for it in &damaged.transactions {
        let (producer, first, last) = (it.producer_id, it.first, it.last);
        let records = format!("producer {producer}'s records from offset {first} to {last}");
        match it.outcome {
            Fate::Committed => writeln!(f, "  kept: {records}, which were committed")?,
            Fate::Aborted => writeln!(f, "  lost: {records}, which were aborted")?,
            Fate::Unknown => writeln!(f, "  lost: {records}, which may have been aborted")?,
        }
    }
    if damaged.lost.is_empty() && damaged.transactions.is_empty() {
        writeln!(f, "  lost: nothing")?;
    } else if damaged.topic.as_deref() == Some(OFFSETS_TOPIC) {
        let effect = "a group may go back to an earlier commit, or have none";
        writeln!(f, "  these are groups' commits: {effect}")?;
    }
    Ok(())
}

/// The verdict, which follows the findings.
impl fmt::Display for Outcome<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Status::Sound => writeln!(f, "No damage found."),
            Status::Damaged => writeln!(
                f,
                "Nothing was changed. Restore a back-up, or add --salvage to accept the loss."
            ),
            Status::BeyondSalvage => writeln!(
                f,
                "Nothing was changed. A salvage cannot repair this: restore a back-up."
            ),
            Status::Salvaged => {
                let kept = self.kept_in.as_deref().unwrap_or_default();
                writeln!(f, "Salvaged. The damaged files are kept in {kept}.")
            }
        }
    }
}
