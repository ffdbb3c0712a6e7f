//! A topic's settings, resolved through its overrides and the broker's defaults.

use std::fmt::Debug;
use std::str::FromStr;
use std::time::Duration;

use super::describe::Source;
use super::setting::{Setting, items, typed};
use super::{Overrides, Settings, Writer, table};
use crate::types::Codec;

/// From here up, a `flush.*` setting asks for no flushing. Testcontainers' modules set it so.
const FLUSH_NEVER: u64 = 10_000_000;

/// What a topic inherits, strongest first.
#[derive(Clone, Copy, Debug)]
pub struct Defaults<'a> {
    /// The dynamic configs of this node.
    pub broker: &'a Overrides,
    /// The dynamic configs of every node: the broker resource named "".
    pub cluster: &'a Overrides,
    pub settings: &'a Settings,
}

/// How one topic behaves. A span can be 2^63-1 ms long, so arithmetic on it must saturate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TopicConfig {
    /// Overrides alone do not say: the image knows which topics are views.
    pub writer: Writer,
    pub durability: Durability,
    pub min_insync_replicas: usize,

    pub max_message_bytes: usize,
    /// `None` keeps the producer's codec.
    pub compression: Option<Codec>,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max: Duration,
    pub timestamp_after_max: Duration,
    pub takes_dead_letters: bool,

    /// Whether `cleanup.policy` has `delete`. Without it, the two limits below do not apply.
    pub delete: bool,
    pub retention: Option<Duration>,
    pub retention_bytes: Option<u64>,
    pub segment_bytes: u64,
    /// `segment.ms`.
    pub segment_age: Duration,
    pub file_delete_delay: Duration,

    /// Whether `cleanup.policy` has `compact`.
    pub compact: bool,
    pub delete_retention: Duration,
    pub min_cleanable_dirty_ratio: f64,
    pub min_compaction_lag: Duration,
    pub max_compaction_lag: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// A record is on disk before it is acknowledged or read.
    Fsync,
    /// A record is acknowledged from memory.
    Async,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

/// A value that one layer holds for a setting, under that layer's name for it.
pub(super) struct Candidate<'a> {
    pub name: &'static str,
    pub value: &'a str,
    pub source: Source,
    /// What the value is multiplied by to be in the setting's unit.
    unit: i64,
}

impl<'a> Defaults<'a> {
    /// Resolves overrides that have been validated. This parses text: keep the result.
    pub fn topic_config(self, overrides: &'a Overrides) -> TopicConfig {
        let topic = Resolver {
            defaults: self,
            overrides,
        };
        let policy: String = topic.get("cleanup.policy");
        let flushes = ["flush.messages", "flush.ms"]
            .iter()
            .any(|key| topic.get::<u64>(key) < FLUSH_NEVER);
        TopicConfig {
            writer: Writer::Clients,
            durability: match topic.get::<String>("klamm.durability").as_str() {
                "async" if !flushes => Durability::Async,
                _ => Durability::Fsync,
            },
            min_insync_replicas: topic.get("min.insync.replicas"),

            max_message_bytes: topic.get("max.message.bytes"),
            compression: match topic.get::<String>("compression.type").as_str() {
                "uncompressed" => Some(Codec::None),
                "gzip" => Some(Codec::Gzip),
                "snappy" => Some(Codec::Snappy),
                "lz4" => Some(Codec::Lz4),
                "zstd" => Some(Codec::Zstd),
                _ => None,
            },
            timestamp_type: match topic.get::<String>("message.timestamp.type").as_str() {
                "LogAppendTime" => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            timestamp_before_max: topic.millis("message.timestamp.before.max.ms"),
            timestamp_after_max: topic.millis("message.timestamp.after.max.ms"),
            takes_dead_letters: topic.get("errors.deadletterqueue.group.enable"),

            delete: items(&policy).any(|item| item == "delete"),
            retention: topic.limit("retention.ms").map(Duration::from_millis),
            retention_bytes: topic.limit("retention.bytes"),
            segment_bytes: topic
                .optional("internal.segment.bytes")
                .unwrap_or_else(|| topic.get("segment.bytes")),
            segment_age: topic.millis("segment.ms"),
            file_delete_delay: topic.millis("file.delete.delay.ms"),

            compact: items(&policy).any(|item| item == "compact"),
            delete_retention: topic.millis("delete.retention.ms"),
            min_cleanable_dirty_ratio: topic.get("min.cleanable.dirty.ratio"),
            min_compaction_lag: topic.millis("min.compaction.lag.ms"),
            max_compaction_lag: topic.millis("max.compaction.lag.ms"),
        }
    }

    /// The value in force of a broker setting that can change while the node runs.
    pub(super) fn broker_value<T: FromStr<Err: Debug>>(self, key: &str) -> Option<T> {
        let row = table::broker(key).expect("only keys of the table are read");
        let candidates = Vec::from_iter(self.broker_candidates(&row));
        value_of(&row, &candidates).map(|value| typed(&value))
    }

    /// The values that a topic setting could take, strongest first.
    pub(super) fn topic_candidates(
        self,
        row: &Setting,
        overrides: &'a Overrides,
    ) -> Vec<Candidate<'a>> {
        let mut found = Vec::from_iter(Candidate::find(row.name, overrides, Source::Topic));
        if let Some(broker_row) = table::as_broker_row(row) {
            found.extend(self.broker_candidates(&broker_row));
        }
        found.extend(row.fallbacks.iter().filter_map(|&(name, unit)| {
            let candidate = Candidate::find(name, &self.settings.given, Source::StaticBroker)?;
            Some(Candidate { unit, ..candidate })
        }));
        found
    }

    /// The values that a broker setting could take, strongest first.
    pub(super) fn broker_candidates(self, row: &Setting) -> impl Iterator<Item = Candidate<'a>> {
        let name = row.name;
        let default = row.default.map(|value| Candidate {
            name,
            value,
            source: Source::Default,
            unit: 1,
        });
        [
            Candidate::find(name, self.broker, Source::DynamicBroker),
            Candidate::find(name, self.cluster, Source::DynamicDefault),
            Candidate::find(name, &self.settings.given, Source::StaticBroker),
            default,
        ]
        .into_iter()
        .flatten()
    }
}

impl Default for TopicConfig {
    fn default() -> Self {
        Settings::default()
            .defaults()
            .topic_config(&Overrides::new())
    }
}

impl<'a> Candidate<'a> {
    pub fn find(name: &'static str, layer: &'a Overrides, source: Source) -> Option<Self> {
        Some(Self {
            name,
            value: layer.get(name)?,
            source,
            unit: 1,
        })
    }
}

/// The value in force: the strongest candidate that `row` allows, else its default.
pub(super) fn value_of(row: &Setting, candidates: &[Candidate<'_>]) -> Option<String> {
    let in_force = candidates
        .iter()
        .find_map(|candidate| match candidate.unit {
            1 => row.check(candidate.value).ok(),
            // -1 means "no limit" in every unit.
            unit => Some((typed::<i64>(candidate.value) * unit).max(-1).to_string()),
        });
    in_force.or_else(|| row.default.map(str::to_owned))
}

struct Resolver<'a> {
    defaults: Defaults<'a>,
    overrides: &'a Overrides,
}

impl Resolver<'_> {
    fn optional<T: FromStr<Err: Debug>>(&self, key: &str) -> Option<T> {
        let row = table::topic(key).expect("only keys of the table are read");
        let value = value_of(&row, &self.defaults.topic_candidates(&row, self.overrides))?;
        Some(typed(&value))
    }

    fn get<T: FromStr<Err: Debug>>(&self, key: &str) -> T {
        self.optional(key).expect("the row has a default")
    }

    fn millis(&self, key: &str) -> Duration {
        Duration::from_millis(self.get(key))
    }

    /// A negative value means no limit.
    fn limit(&self, key: &str) -> Option<u64> {
        self.get::<i64>(key).try_into().ok()
    }
}
