//! DescribeLogDirs, v1-5. v4 adds the size of the file system (KIP-827); v5 whether the directory is
//! closed to new replicas (KIP-1066), which Klamm's never is.

use std::collections::HashSet;

use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName};

use super::text;
use crate::api::Context;
use crate::broker::LogDir;
use crate::types::ErrorCode;

pub async fn handle(
    log_dir: &LogDir,
    cx: &Context,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    let topics = match topics(log_dir, cx, &request) {
        Ok(topics) => topics,
        Err(denial) => return DescribeLogDirsResponse::default().with_error_code(denial.code()),
    };
    let result =
        DescribeLogDirsResult::default().with_log_dir(text(log_dir.path().to_string_lossy()));
    let result = match log_dir.space(&cx.principal).await {
        Ok(space) => result
            .with_total_bytes(wire(space.total_bytes))
            .with_usable_bytes(wire(space.free_bytes))
            .with_topics(topics),
        Err(error) => result.with_error_code(error.code()),
    };
    DescribeLogDirsResponse::default().with_results(vec![result])
}

fn topics(
    log_dir: &LogDir,
    cx: &Context,
    request: &DescribeLogDirsRequest,
) -> Result<Vec<DescribeLogDirsTopic>, ErrorCode> {
    let asked: HashSet<(&str, i32)> = (request.topics.iter().flatten())
        .flat_map(|each| (each.partitions.iter()).map(|&index| (each.topic.as_str(), index)))
        .collect();
    let wanted = |topic: &str, index| request.topics.is_none() || asked.contains(&(topic, index));
    let partition = |(index, bytes)| {
        DescribeLogDirsPartition::default()
            .with_partition_index(index)
            .with_partition_size(wire(bytes))
    };
    let topics = log_dir.sizes(&cx.principal, wanted)?.into_iter();
    let topics = topics.map(|(name, sizes)| {
        DescribeLogDirsTopic::default()
            .with_name(TopicName(text(name)))
            .with_partitions(sizes.into_iter().map(partition).collect())
    });
    Ok(topics.collect())
}

/// Some network file systems claim more than 2^63 bytes.
fn wire(bytes: u64) -> i64 {
    bytes.try_into().unwrap_or(i64::MAX)
}
