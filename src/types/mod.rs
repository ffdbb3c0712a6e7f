//! Ids, offsets and the other small values that every module shares.

mod duration;
mod ids;
mod offset;
mod refusal;
mod sasl;
mod spans;

pub use duration::parse_duration;
pub use ids::{
    LeaderEpoch, NodeId, PartitionId, Principal, ProducerId, ProducerIdAndEpoch, TopicId,
};
pub use offset::{Offset, Timestamp};
pub use refusal::{ErrorCode, Refusal};
pub use sasl::{Mechanism, ScramHash};
pub use spans::Spans;

/// The topic that holds groups and their committed offsets.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// The topic that holds transactional ids and their transactions.
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";

/// Whether only the broker may write to the topic.
pub fn is_internal_topic(name: &str) -> bool {
    name == OFFSETS_TOPIC || name == TRANSACTIONS_TOPIC
}

/// Which of an internal topic's partitions holds `key`, by Java's string hash, as in Kafka.
pub fn index_for(key: &str, partitions: usize) -> Option<usize> {
    let fold = |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(i32::from(unit));
    let hash = key.encode_utf16().fold(0, fold);
    let hash = hash.checked_abs().unwrap_or(0) as usize;
    hash.checked_rem(partitions)
}

/// How a batch's records are compressed. The values are those in its attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Codec {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}
