//! Creating and deleting topics.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{CreateTopicsRequest, DeleteTopicsRequest, MetadataRequest};
use serde::Deserialize;
use tokio::time::timeout;

use super::offsets::partition_ids;
use super::{
    Cluster, Error, ITEMS_AT_ONCE, Isolation, Outcomes, Position, Result, Topic, wire_millis,
    wire_name,
};
use crate::types::ErrorCode;

const AUTO_CREATE_WAIT: Duration = Duration::from_secs(3);

/// Kafka's controller refuses a request that would make it write more records.
const RECORDS_AT_ONCE: usize = 10_000;
/// On the high side, for a broker's `num.partitions`.
const DEFAULT_PARTITIONS_GUESS: i32 = 64;

/// A topic to create. `None` takes the broker's default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NewTopic {
    pub name: String,
    pub partitions: Option<i32>,
    pub replicas: Option<i16>,
    pub configs: Vec<(String, String)>,
}

impl NewTopic {
    /// Of a controller's log, for the topic, its partitions and its settings.
    fn records(&self) -> usize {
        1 + self.partitions.unwrap_or(DEFAULT_PARTITIONS_GUESS).max(0) as usize + self.configs.len()
    }

    fn to_wire(&self) -> CreatableTopic {
        let configs = self.configs.iter().map(|(key, value)| {
            CreatableTopicConfig::default()
                .with_name(wire_name(key))
                .with_value(Some(wire_name(value)))
        });
        CreatableTopic::default()
            .with_name(wire_name(&self.name))
            .with_num_partitions(self.partitions.unwrap_or(-1))
            .with_replication_factor(self.replicas.unwrap_or(-1))
            .with_configs(configs.collect())
    }
}

impl Cluster {
    /// Kafka may not know the topic for a moment afterwards: see [`Self::await_topic`].
    pub async fn create_topic(&self, new: &NewTopic) -> Result<()> {
        self.create_topics(slice::from_ref(new))
            .await
            .into_values()
            .collect()
    }

    /// No name may come twice.
    pub async fn create_topics<'a>(&self, topics: &'a [NewTopic]) -> Outcomes<'a> {
        let records = topics.iter().map(NewTopic::records).max().unwrap_or(1);
        let at_once = (RECORDS_AT_ONCE / records).clamp(1, ITEMS_AT_ONCE);
        let create = |some: Vec<&'a NewTopic>| async move {
            let request = CreateTopicsRequest::default()
                .with_topics(some.into_iter().map(NewTopic::to_wire).collect())
                .with_timeout_ms(wire_millis(self.timeout()));
            let reply = self.call_controller(&request).await?;
            let answers = reply.topics.iter().map(|topic| {
                let name = topic.name.to_string();
                let action = || format!("create topic {name:?}");
                let outcome = Error::check(topic.error_code, topic.error_message.as_ref(), action);
                (name, outcome)
            });
            Ok(answers.collect())
        };
        self.change_each(topics, |new| &new.name, at_once, create)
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
        self.delete_topics(&[name.to_owned()])
            .await
            .into_values()
            .collect()
    }

    /// No name may come twice.
    pub async fn delete_topics<'a>(&self, names: &'a [String]) -> Outcomes<'a> {
        let delete = |some: Vec<&'a String>| async move {
            let request = DeleteTopicsRequest::default()
                .with_topic_names(some.iter().map(|name| wire_name(name)).collect())
                .with_timeout_ms(wire_millis(self.timeout()));
            let reply = self.call_controller(&request).await?;
            let answers = reply.responses.into_iter().map(|topic| {
                let name = topic.name.unwrap_or_default().to_string();
                let outcome = match ErrorCode::try_from_code(topic.error_code) {
                    Some(ErrorCode::UnknownTopicOrPartition) => {
                        Err(Error::UnknownTopic(name.clone()))
                    }
                    _ => Error::check(topic.error_code, topic.error_message.as_ref(), || {
                        format!("delete topic {name:?}")
                    }),
                };
                (name, outcome)
            });
            Ok(answers.collect())
        };
        let outcomes = self
            .change_each(names, String::as_str, ITEMS_AT_ONCE, delete)
            .await;
        self.forget();
        outcomes
    }
}
