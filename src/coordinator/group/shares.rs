//! Sets of partitions, as a member is given them.

use std::sync::Arc;

use crate::metadata::Image;
use crate::types::{PartitionId, TopicId};

/// In order, and none twice.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Share(Box<[PartitionId]>);

#[derive(Debug, PartialEq, Eq)]
pub struct TopicShare {
    pub id: TopicId,
    pub name: Arc<str>,
    pub partitions: Vec<i32>,
}

impl FromIterator<PartitionId> for Share {
    fn from_iter<I: IntoIterator<Item = PartitionId>>(partitions: I) -> Self {
        let mut partitions = Vec::from_iter(partitions);
        partitions.sort_unstable();
        partitions.dedup();
        Self(partitions.into())
    }
}

impl Share {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = PartitionId> {
        self.0.iter().copied()
    }

    pub fn contains(&self, partition: PartitionId) -> bool {
        self.0.binary_search(&partition).is_ok()
    }

    /// Each topic with its partitions.
    pub fn by_topic(&self) -> impl Iterator<Item = (TopicId, &[PartitionId])> {
        let topics = self.0.chunk_by(|a, b| a.topic == b.topic);
        topics.map(|partitions| (partitions[0].topic, partitions))
    }

    /// Leaves out topics that have been deleted.
    pub fn named(&self, image: &Image) -> Vec<TopicShare> {
        let topics = self.by_topic().filter_map(|(id, partitions)| {
            Some(TopicShare {
                id,
                name: image.topic_by_id(id)?.name.clone(),
                partitions: partitions.iter().map(|it| it.index).collect(),
            })
        });
        topics.collect()
    }
}
