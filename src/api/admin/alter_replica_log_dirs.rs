//! AlterReplicaLogDirs, v1-2, which differ only in encoding. A reassignment sends it when its plan
//! names directories.

use std::collections::BTreeMap;
use std::path::Path;

use kafka_protocol::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use kafka_protocol::messages::{
    AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse, TopicName,
};

use crate::api::Context;
use crate::broker::LogDir;

pub async fn handle(
    log_dir: &LogDir,
    cx: &Context,
    request: AlterReplicaLogDirsRequest,
) -> AlterReplicaLogDirsResponse {
    // The last directory named for a partition counts.
    let mut moves = BTreeMap::<&TopicName, BTreeMap<i32, &Path>>::new();
    for dir in &request.dirs {
        for topic in dir
            .topics
            .iter()
            .filter(|topic| !topic.partitions.is_empty())
        {
            let to = Path::new(dir.path.as_str());
            let partitions = topic.partitions.iter().map(|&index| (index, to));
            moves.entry(&topic.name).or_default().extend(partitions);
        }
    }
    let results = moves.into_iter().map(|(name, partitions)| {
        let partitions = partitions.into_iter().map(|(index, to)| {
            let moved = log_dir.move_replica(&cx.principal, name, index, to);
            AlterReplicaLogDirPartitionResult::default()
                .with_partition_index(index)
                .with_error_code(moved.err().map_or(0, |error| error.code()))
        });
        AlterReplicaLogDirTopicResult::default()
            .with_topic_name(name.clone())
            .with_partitions(partitions.collect())
    });
    AlterReplicaLogDirsResponse::default().with_results(results.collect())
}
