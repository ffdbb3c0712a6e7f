//! Creating and deleting topics.

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{CreateTopicsRequest, DeleteTopicsRequest, MetadataRequest};
use serde::Deserialize;
use tokio::time::timeout;

use super::offsets::partition_ids;
use super::{
    Cluster, Error, ITEMS_AT_ONCE, Isolation, Position, Result, Topic, wire_millis, wire_name,
};
use crate::types::ErrorCode;

const AUTO_CREATE_WAIT: Duration = Duration::from_secs(3);

/// A topic to create. `None` takes the broker's default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NewTopic {
    pub name: String,
    pub partitions: Option<i32>,
    pub replicas: Option<i16>,
    pub configs: Vec<(String, String)>,
}

impl Cluster {
    /// Kafka may not know the topic for a moment afterwards: see [`Self::await_topic`].
    pub async fn create_topic(&self, new: &NewTopic) -> Result<()> {
        let configs = new.configs.iter().map(|(key, value)| {
            CreatableTopicConfig::default()
                .with_name(wire_name(key))
                .with_value(Some(wire_name(value)))
        });
        let topic = CreatableTopic::default()
            .with_name(wire_name(&new.name))
            .with_num_partitions(new.partitions.unwrap_or(-1))
            .with_replication_factor(new.replicas.unwrap_or(-1))
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(wire_millis(self.timeout()));
        self.retrying(|| async {
            let reply = self.call_controller(&request).await?;
            reply.topics.iter().try_for_each(|topic| {
                Error::check(topic.error_code, topic.error_message.as_ref(), || {
                    format!("create topic {:?}", new.name)
                })
            })
        })
        .await
    }

    /// Asks for a topic as a producer does, which creates it if the broker's settings allow that.
    pub async fn auto_create_topic(&self, name: &str) -> Result<Arc<Topic>> {
        let topic = MetadataRequestTopic::default().with_name(Some(wire_name(name)));
        let request = MetadataRequest::default()
            .with_topics(Some(vec![topic]))
            .with_allow_auto_topic_creation(true);
        self.call_any(&request).await?;
        // Kafka calls the topic unknown whether or not it has begun to create it.
        if let Ok(served) = timeout(AUTO_CREATE_WAIT, self.await_topic(name)).await {
            served?;
        }
        self.topic(name).await
    }

    /// Waits until every partition of a new topic is served by its leader.
    pub async fn await_topic(&self, name: &str) -> Result<()> {
        self.await_topics(&[name]).await
    }

    pub async fn await_topics(&self, names: &[&str]) -> Result<()> {
        for some in names.chunks(ITEMS_AT_ONCE) {
            self.retrying(|| async {
                match self.check_served(some).await {
                    Err(Error::UnknownTopic(name)) => Err(Error::refused(
                        format!("find the new topic {name:?}"),
                        ErrorCode::UnknownTopicOrPartition,
                    )),
                    outcome => outcome,
                }
            })
            .await?;
        }
        Ok(())
    }

    async fn check_served(&self, names: &[&str]) -> Result<()> {
        let mut ids = Vec::new();
        for topic in self.topics(names).await? {
            let topic = topic?;
            ids.extend(partition_ids(&topic.name, topic.partitions()));
        }
        let ends = self.try_offsets(&ids, Position::End, Isolation::ReadUncommitted);
        ends.await?.into_values().try_for_each(|end| end.map(drop))
    }

    pub async fn delete_topic(&self, name: &str) -> Result<()> {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![wire_name(name)])
            .with_timeout_ms(wire_millis(self.timeout()));
        self.retrying(|| async {
            let reply = self.call_controller(&request).await?;
            reply.responses.iter().try_for_each(|topic| {
                if topic.error_code == ErrorCode::UnknownTopicOrPartition.code() {
                    return Err(Error::UnknownTopic(name.to_owned()));
                }
                Error::check(topic.error_code, topic.error_message.as_ref(), || {
                    format!("delete topic {name:?}")
                })
            })
        })
        .await?;
        self.forget();
        Ok(())
    }
}
