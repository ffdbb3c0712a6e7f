//! Why a consumer group is behind. Everything here is pure: whoever can reach the group takes a
//! [`Snapshot`], feeds a [`Watch`] for as long as it asks, and passes both to [`findings`].

mod finding;
mod problem;
mod rules;
mod snapshot;
#[cfg(test)]
mod tests;
mod watch;
pub mod words;

pub use finding::Finding;
pub use problem::{Camp, Duel, Notes, Problem, Process, Split, pattern_label};
pub use rules::findings;
pub use snapshot::{
    Group, Member, Oldest, Partition, RECENT, Retention, Snapshot, TopicPartition, lag,
};
pub use watch::Watch;
