//! The table of settings. Names, bounds and defaults are Kafka 4.4's unless a row says otherwise.

mod group;
mod listener;
mod moves;
mod node;
mod security;
mod share_groups;
mod topic;

pub(super) use group::{GROUP, GROUP_NOT_BUILT};
pub(super) use listener::LISTENER;
pub(super) use moves::MOVES;
pub(super) use node::NODE;
pub(super) use security::SECURITY;
pub(super) use share_groups::SHARE_GROUPS;
pub(super) use topic::TOPIC;

use super::setting::{Kind, OURS, Setting};

/// Starts the key of a setting for one listener.
pub(super) const OF_LISTENER: &str = "listener.name.";

const INT_MAX: &str = "2147483647";
const LONG_MAX: &str = "9223372036854775807";
const MIB: i32 = 1 << 20;

const fn int(min: i32) -> Kind {
    Kind::Int { min, max: i32::MAX }
}

const fn long(min: i64) -> Kind {
    Kind::Long { min }
}

pub(super) fn topic(name: &str) -> Option<Setting> {
    TOPIC.iter().find(|row| row.name == name).copied()
}

pub(super) fn group(name: &str) -> Option<Setting> {
    GROUP.iter().find(|row| row.name == name).copied()
}

/// What can change while a node runs: the topic settings under their broker names, and moves.
pub(super) fn dynamic_rows() -> impl Iterator<Item = Setting> {
    TOPIC.iter().chain(MOVES).filter_map(as_broker_row)
}

/// The row of the broker setting that gives a topic setting its default.
pub(super) fn as_broker_row(topic_row: &Setting) -> Option<Setting> {
    Some(Setting {
        name: topic_row.broker_name?,
        // Kafka leaves the setting in milliseconds unset, and the default to the one in hours.
        default: topic_row.default.filter(|_| topic_row.fallbacks.is_empty()),
        ..*topic_row
    })
}

pub(super) fn dynamic(name: &str) -> Option<Setting> {
    dynamic_rows().find(|row| row.name == name)
}

pub(super) fn broker_rows() -> impl Iterator<Item = Setting> {
    NODE.iter()
        .chain(SECURITY)
        .chain(LISTENER)
        .chain(SHARE_GROUPS)
        .copied()
        .chain(dynamic_rows())
}

pub(super) fn broker(name: &str) -> Option<Setting> {
    broker_rows().find(|row| row.name == name)
}

/// The row for a key that a node can be started with.
pub(super) fn given(key: &str) -> Option<Setting> {
    let Some(rest) = key.strip_prefix(OF_LISTENER) else {
        return broker(key);
    };
    let ends_in =
        |row: &&Setting| (rest.strip_suffix(row.name)).is_some_and(|it| it.ends_with('.'));
    LISTENER.iter().find(ends_in).copied()
}

/// The name among `rows` that `typed` most resembles, and how many edits away it is. A `klamm.`
/// that should not be there costs nothing.
pub(super) fn nearest(typed: &str, rows: impl Iterator<Item = Setting>) -> (&'static str, usize) {
    // Edit distance is quadratic, and a client chooses the name.
    let typed = &typed[..typed.floor_char_boundary(64)];
    let bare = typed.strip_prefix(OURS).unwrap_or(typed);
    let distance = |name: &str| match name.starts_with(OURS) {
        true => strsim::osa_distance(typed, name),
        false => strsim::osa_distance(bare, name),
    };
    rows.map(|row| (row.name, distance(row.name)))
        .min_by_key(|&(_, edits)| edits)
        .expect("the table has rows")
}
