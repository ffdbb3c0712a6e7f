//! Policies, drains and moves, which only Klamm has; and the sizes of replicas.

use std::collections::HashMap;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeLogDirsRequest};

use super::{Cluster, Error, Result, wire_name};
use crate::protocol::{PLACEMENT, PLACEMENT_KEY};
use crate::types::ErrorCode;

impl Cluster {
    /// The JSON of a topic's rule, or for "" of the cluster's outlook.
    pub async fn placement(&self, name: &str) -> Result<String> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(PLACEMENT)
            .with_resource_name(wire_name(name));
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let action = || "read the policies and moves".to_owned();
        let missing = || Error::refused(action(), ErrorCode::InvalidRequest);
        let reply = self.retrying(|| self.call_any(&request)).await?;
        let result = reply.results.first().ok_or_else(missing)?;
        Error::check(result.error_code, result.error_message.as_ref(), action)?;
        let json = result.configs.first().and_then(|it| it.value.as_ref());
        Ok(json.ok_or_else(missing)?.to_string())
    }

    /// Gives an order, in JSON. `action` completes "cannot ...".
    pub async fn arrange(&self, json: &str, action: &str) -> Result<()> {
        let order = [(PLACEMENT_KEY, Some(json))];
        self.alter((PLACEMENT, ""), &order, action).await
    }

    /// The bytes that the broker at `address` has of those of `partitions` that it holds.
    pub async fn replica_sizes(
        &self,
        address: &str,
        partitions: impl IntoIterator<Item = (&str, i32)>,
    ) -> Result<HashMap<(String, i32), u64>> {
        let topics = partitions.into_iter().map(|(topic, index)| {
            DescribableLogDirTopic::default()
                .with_topic(wire_name(topic))
                .with_partitions(vec![index])
        });
        let request = DescribeLogDirsRequest::default().with_topics(Some(topics.collect()));
        let reply = self.call(address, &request).await?;
        let mut sizes = HashMap::new();
        for topic in reply.results.iter().flat_map(|dir| &dir.topics) {
            sizes.extend(topic.partitions.iter().map(|it| {
                let partition = (topic.name.to_string(), it.partition_index);
                (partition, it.partition_size.max(0) as u64)
            }));
        }
        Ok(sizes)
    }
}
