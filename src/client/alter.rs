//! A topic's settings and partition count, after it is created; and the cluster's settings.

use std::collections::HashMap;

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{
    CreatePartitionsRequest, DescribeConfigsRequest, IncrementalAlterConfigsRequest,
};
use serde::Serialize;

use super::{Cluster, Error, ITEMS_AT_ONCE, Result, wire_millis, wire_name};

// Kafka's numbers for a kind of resource, a setting's source and an operation.
const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const SOURCE_TOPIC: i8 = 1;
const GROUP: i8 = 32;
const SOURCE_GROUP: i8 = 8;
const SET: i8 = 0;
const DELETE: i8 = 1;

/// A setting as it applies to one topic, or to one group.
#[derive(Debug, Serialize)]
pub struct TopicSetting {
    pub name: String,
    pub value: Option<String>,
    /// Whether it is set there, rather than inherited.
    pub overridden: bool,
}

impl Cluster {
    /// All of the topic's settings, by name.
    pub async fn topic_settings(&self, name: &str) -> Result<Vec<TopicSetting>> {
        self.settings((TOPIC, name), "topic").await
    }

    /// By topic, the values of `keys`. There are none for a topic that is gone, or whose settings
    /// this user may not see.
    pub async fn topic_values<const N: usize>(
        &self,
        topics: &[&str],
        keys: [&str; N],
    ) -> Result<HashMap<String, [Option<String>; N]>> {
        let mut found = HashMap::new();
        for some in topics.chunks(ITEMS_AT_ONCE) {
            let resources = some.iter().map(|topic| {
                DescribeConfigsResource::default()
                    .with_resource_type(TOPIC)
                    .with_resource_name(wire_name(topic))
                    .with_configuration_keys(Some(keys.map(wire_name).into()))
            });
            let request = DescribeConfigsRequest::default().with_resources(resources.collect());
            for topic in self.retrying(|| self.call_any(&request)).await?.results {
                let value = |key: &str| {
                    let config = topic.configs.iter().find(|it| it.name.as_str() == key)?;
                    config.value.as_ref().map(ToString::to_string)
                };
                found.insert(topic.resource_name.to_string(), keys.map(value));
            }
        }
        Ok(found)
    }

    pub async fn group_settings(&self, id: &str) -> Result<Vec<TopicSetting>> {
        self.settings((GROUP, id), "group").await
    }

    /// As [`Self::alter_topic`].
    pub async fn alter_group(&self, id: &str, changes: &[(&str, Option<&str>)]) -> Result<()> {
        let action = format!("change the settings of group {id:?}");
        self.alter((GROUP, id), changes, &action).await
    }

    async fn settings(&self, (kind, name): (i8, &str), noun: &str) -> Result<Vec<TopicSetting>> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(wire_name(name))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        self.retrying(|| async {
            let mut settings = Vec::new();
            for result in self.call_any(&request).await?.results {
                Error::check(result.error_code, result.error_message.as_ref(), || {
                    format!("read the settings of {noun} {name:?}")
                })?;
                settings.extend(result.configs.iter().map(|config| TopicSetting {
                    name: config.name.to_string(),
                    value: config.value.as_ref().map(ToString::to_string),
                    overridden: matches!(config.config_source, SOURCE_TOPIC | SOURCE_GROUP),
                }));
            }
            settings.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(settings)
        })
        .await
    }

    /// Makes all of `changes` or none. A value of `None` restores the default.
    pub async fn alter_topic(&self, name: &str, changes: &[(&str, Option<&str>)]) -> Result<()> {
        let action = format!("change the settings of topic {name:?}");
        self.alter((TOPIC, name), changes, &action).await
    }

    /// The same, for the settings that every node takes while it runs.
    pub async fn alter_cluster(&self, changes: &[(&str, Option<&str>)]) -> Result<()> {
        (self.alter((BROKER, ""), changes, "change the cluster's settings")).await
    }

    pub(super) async fn alter(
        &self,
        (kind, name): (i8, &str),
        changes: &[(&str, Option<&str>)],
        action: &str,
    ) -> Result<()> {
        let configs = changes.iter().map(|(key, value)| {
            AlterableConfig::default()
                .with_name(wire_name(key))
                .with_config_operation(if value.is_some() { SET } else { DELETE })
                .with_value(value.map(wire_name))
        });
        let resource = AlterConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(wire_name(name))
            .with_configs(configs.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        self.retrying(|| async {
            let reply = self.call_any(&request).await?;
            reply.responses.iter().try_for_each(|result| {
                Error::check(result.error_code, result.error_message.as_ref(), || {
                    action.into()
                })
            })
        })
        .await
    }

    /// Raises the topic's partition count to `count`.
    pub async fn grow_topic(&self, name: &str, count: i32) -> Result<()> {
        let topic = CreatePartitionsTopic::default()
            .with_name(wire_name(name))
            .with_count(count)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(wire_millis(self.timeout()));
        self.retrying(|| async {
            let reply = self.call_controller(&request).await?;
            reply.results.iter().try_for_each(|result| {
                Error::check(result.error_code, result.error_message.as_ref(), || {
                    format!("add partitions to topic {name:?}")
                })
            })
        })
        .await?;
        self.forget();
        Ok(())
    }
}
