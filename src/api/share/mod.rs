//! The APIs of share groups (KIP-932).

pub mod acknowledge;
pub mod alter_offsets;
pub mod delete_offsets;
pub mod describe;
pub mod describe_offsets;
pub mod fetch;
pub mod heartbeat;

use uuid::Uuid;

use super::data::Hints;
use crate::broker::Shares;
use crate::types::{PartitionId, Refusal, TopicId};

fn partition_id(topic: Uuid, index: i32) -> PartitionId {
    let topic = TopicId(topic);
    PartitionId { topic, index }
}

/// The leader and its epoch if they are what the client had wrong, and else -1 for each: zeros would
/// name node 0.
fn leader(
    shares: &Shares,
    id: PartitionId,
    refusal: Option<&Refusal>,
    hints: &mut Hints,
) -> (i32, i32) {
    let named = refusal.and_then(|refusal| hints.leader(&*shares.partition(id)?, refusal));
    named.map_or((-1, -1), |(node, epoch)| (node.0, epoch))
}
