//! `klamm.create.topics`, in the form that the wurstmeister image gave `KAFKA_CREATE_TOPICS`.

use super::given::{Given, Notice};
use super::setting::items;
use super::{Overrides, table};

const KEY: &str = "klamm.create.topics";
const POLICY: &str = "cleanup.policy";

/// A topic to create at start if it is missing. Its name is checked when it is created.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StartupTopic {
    pub name: String,
    /// `None` takes the broker's default.
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    pub configs: Overrides,
}

pub(super) fn read(given: &Given) -> Result<Vec<StartupTopic>, Notice> {
    let expected = "name[:partitions[:replicas[:compact or delete]]], with counts of at least 1";
    let refuse = |item| given.refuse(KEY, format!("{item:?} is not allowed: expected {expected}"));
    // A block of YAML puts one topic on each line.
    items(given.text(KEY))
        .flat_map(str::split_whitespace)
        .map(|item| parse(item).ok_or_else(|| refuse(item)))
        .collect()
}

fn parse(item: &str) -> Option<StartupTopic> {
    let mut fields = item.splitn(4, ':');
    let mut topic = StartupTopic {
        name: fields.next().filter(|name| !name.is_empty())?.to_owned(),
        partitions: None,
        replication_factor: None,
        configs: Overrides::new(),
    };
    if let Some(count) = fields.next() {
        topic.partitions = Some(count.parse().ok().filter(|&count| count > 0)?);
    }
    if let Some(count) = fields.next() {
        topic.replication_factor = Some(count.parse().ok().filter(|&count| count > 0)?);
    }
    if let Some(policy) = fields.next().filter(|policy| !policy.is_empty()) {
        topic
            .configs
            .insert(POLICY.into(), table::topic(POLICY)?.check(policy).ok()?);
    }
    Some(topic)
}
