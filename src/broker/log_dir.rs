//! This node's one data directory, and the replicas in it.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use super::Admin;
use crate::env::Space;
use crate::metadata::Topic;
use crate::replica::{Partition, Replicas};
use crate::security::Action;
use crate::types::{ErrorCode, Principal};

/// The index and the bytes of some of a topic's replicas.
type Sizes = Vec<(i32, u64)>;

pub struct LogDir {
    path: PathBuf,
    admin: Admin,
    replicas: Arc<Replicas>,
}

impl LogDir {
    pub fn new(path: &Path, admin: Admin, replicas: Arc<Replicas>) -> Self {
        let path = path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self {
            path,
            admin,
            replicas,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub async fn space(&self, principal: &Principal) -> Result<Space, ErrorCode> {
        (self.admin.authorizer()).check_cluster(principal, Action::DescribeCluster)?;
        let storage = self.replicas.storage().clone();
        let space = tokio::task::spawn_blocking(move || storage.space()).await;
        space
            .ok()
            .and_then(Result::ok)
            .ok_or(ErrorCode::KafkaStorageError)
    }

    /// The replicas here that are `wanted`, for each topic that has one.
    pub fn sizes(
        &self,
        principal: &Principal,
        wanted: impl Fn(&str, i32) -> bool,
    ) -> Result<Vec<(Arc<str>, Sizes)>, ErrorCode> {
        (self.admin.authorizer()).check_cluster(principal, Action::DescribeCluster)?;
        let of_topic = |topic: &Arc<Topic>| {
            let sizes: Vec<_> = (topic.partitions_by_id().map(|(id, _)| id.index))
                .filter(|&index| wanted(&topic.name, index))
                .filter_map(|index| Some((index, self.replica(topic, index)?.bytes())))
                .collect();
            (!sizes.is_empty()).then(|| (topic.name.clone(), sizes))
        };
        Ok(self.admin.image().topics().filter_map(of_topic).collect())
    }

    /// Succeeds for the directory that the replica is in, since there is no other.
    pub fn move_replica(
        &self,
        principal: &Principal,
        topic: &str,
        index: i32,
        to: &Path,
    ) -> Result<(), ErrorCode> {
        (self.admin.authorizer()).check_cluster(principal, Action::MoveReplicas)?;
        if to != self.path {
            return Err(ErrorCode::LogDirNotFound);
        }
        let image = self.admin.image();
        let topic = image
            .topic(topic)
            .filter(|topic| topic.partition(index).is_some());
        let topic = topic.ok_or(ErrorCode::UnknownTopicOrPartition)?;
        self.replica(topic, index)
            .map(drop)
            .ok_or(ErrorCode::ReplicaNotAvailable)
    }

    fn replica(&self, topic: &Topic, index: i32) -> Option<Arc<Partition>> {
        if !topic
            .partition(index)?
            .replicas
            .contains(&self.admin.node())
        {
            return None;
        }
        let logs = self.replicas.topic_by_id(topic.id).ok()?;
        logs.partition(index).ok().cloned()
    }
}
