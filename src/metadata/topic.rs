//! Topics, and the rules for their names.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Partition, View};
use crate::config::Overrides;
use crate::types::{ErrorCode, PartitionId, Refusal, TopicId};

/// Leaves room in a 255-byte file name for a dash and a partition's index.
pub const NAME_BYTES_MAX: usize = 249;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: TopicId,
    /// By index; never empty.
    pub partitions: Vec<Partition>,
    /// The settings that this topic overrides.
    pub configs: Overrides,
    /// How many replicas it has unless a policy says otherwise.
    pub replicas: u16,
    /// Whether it took the default replica count, and so may gain replicas as nodes join.
    pub default_replicas: bool,
    pub view: Option<Box<View>>,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    /// Each partition with its id, in order of index.
    pub fn partitions_by_id(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        let topic = self.id;
        (0..)
            .map(move |index| PartitionId { topic, index })
            .zip(&self.partitions)
    }

    pub fn replication_factor(&self) -> usize {
        self.partitions[0].target().len()
    }
}

/// Refuses a name that no topic may have.
pub fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let reason = if name.is_empty() {
        "the empty string is not allowed".to_owned()
    } else if name == "." || name == ".." {
        format!("'{name}' is not allowed")
    } else if name.len() > NAME_BYTES_MAX {
        format!("the length of '{name}' is longer than the max allowed length {NAME_BYTES_MAX}")
    } else if !name.bytes().all(legal) {
        format!(
            "'{name}' contains one or more characters other than ASCII alphanumerics, \
             '.', '_' and '-'"
        )
    } else {
        return Ok(());
    };
    Err(Refusal::new(
        ErrorCode::InvalidTopicException,
        format!("Topic name is invalid: {reason}"),
    ))
}

/// What `a.b` and `a_b` have in common. Kafka's metrics cannot tell them apart, so it allows
/// only one of the two.
pub(super) fn collision_key(name: &str) -> Option<String> {
    name.contains(['.', '_']).then(|| name.replace('.', "_"))
}
