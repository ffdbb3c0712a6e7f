//! Describes and changes configs.

use super::Admin;
use crate::config::{Entry, Overrides};
use crate::controller::{ConfigChange, ConfigResource};
use crate::metadata::{MIN_ISR, Resource, check_topic_name};
use crate::types::{ErrorCode, Principal, Refusal, TopicId};

impl Admin {
    pub fn describe_configs(
        &self,
        principal: &Principal,
        resource: &ConfigResource,
    ) -> Result<Vec<Entry>, Refusal> {
        let image = self.image();
        let defaults = image.defaults(&self.settings);
        match resource {
            ConfigResource::Cluster => Ok(defaults.describe_cluster()),
            ConfigResource::Broker(id) if *id == self.node() => Ok(defaults.describe_broker()),
            ConfigResource::Broker(id) => Err(Refusal::new(
                ErrorCode::InvalidRequest,
                format!("Only node {id} knows the settings that it was started with."),
            )),
            ConfigResource::Group(id) => {
                Ok(defaults.describe_group(image.configs(Resource::Group(id.as_str().into()))))
            }
            ConfigResource::Topic(name) => {
                check_topic_name(name)?;
                let topic = image.topic(name);
                let topic = topic.ok_or(ErrorCode::UnknownTopicOrPartition)?;
                Ok(self.describe_topic_configs(principal, topic.id, &topic.configs))
            }
        }
    }

    /// Every topic and broker, and the groups that have overrides.
    pub fn config_resources(&self, _: &Principal) -> Vec<ConfigResource> {
        let image = self.image();
        let groups = (image.configured_groups()).map(|id| ConfigResource::Group(id.to_string()));
        let brokers = image
            .brokers()
            .map(|broker| ConfigResource::Broker(broker.id()));
        let topics = image
            .topics()
            .map(|topic| ConfigResource::Topic(topic.name.to_string()));
        groups.chain(brokers).chain(topics).collect()
    }

    /// Every setting of a topic with these overrides, which need not exist.
    pub fn describe_topic_configs(
        &self,
        _: &Principal,
        id: TopicId,
        overrides: &Overrides,
    ) -> Vec<Entry> {
        let image = self.image();
        let mut entries = image.defaults(&self.settings).describe_topic(overrides);
        // This default follows from the replicas.
        let partitions = image
            .topic_by_id(id)
            .into_iter()
            .flat_map(|it| &it.partitions);
        if let Some(min_isr) = partitions.map(|partition| partition.min_isr).max()
            && let Some(entry) = entries.iter_mut().find(|entry| entry.name == MIN_ISR)
        {
            entry.set_default(min_isr.to_string());
        }
        entries
    }

    /// A resource whose change is refused stays as it was.
    pub async fn alter_configs(
        &self,
        _: &Principal,
        changes: Vec<ConfigChange>,
        validate_only: bool,
    ) -> Vec<Result<(), Refusal>> {
        self.controller.alter_configs(changes, validate_only).await
    }
}
