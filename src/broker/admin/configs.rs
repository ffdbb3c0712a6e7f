//! Describes and changes configs.

use super::Admin;
use crate::config::{DEAD_LETTER_TOPIC, Entry, Operation, Overrides};
use crate::controller::{ConfigChange, ConfigResource};
use crate::metadata::acl::CLUSTER;
use crate::metadata::{MIN_ISR, Resource, check_topic_name};
use crate::security::{Action, Denials};
use crate::types::{ErrorCode, Principal, Refusal, TopicId};

impl Admin {
    pub fn describe_configs(
        &self,
        principal: &Principal,
        resource: &ConfigResource,
    ) -> Result<Vec<Entry>, Refusal> {
        let (describe, _, name) = actions_on(resource);
        self.authorizer.check(principal, describe, name)?;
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
                Ok(self.describe_topic_configs(principal, name, topic.id, &topic.configs)?)
            }
        }
    }

    /// Every topic and broker, and the groups that have overrides.
    pub fn config_resources(
        &self,
        principal: &Principal,
    ) -> Result<Vec<ConfigResource>, ErrorCode> {
        (self.authorizer).check_cluster(principal, Action::DescribeClusterConfigs)?;
        let image = self.image();
        let groups = (image.configured_groups()).map(|id| ConfigResource::Group(id.to_string()));
        let brokers = image
            .brokers()
            .map(|broker| ConfigResource::Broker(broker.id()));
        let topics = image
            .topics()
            .map(|topic| ConfigResource::Topic(topic.name.to_string()));
        Ok(groups.chain(brokers).chain(topics).collect())
    }

    /// Every setting of a topic with these overrides, which need not exist.
    pub fn describe_topic_configs(
        &self,
        principal: &Principal,
        name: &str,
        id: TopicId,
        overrides: &Overrides,
    ) -> Result<Vec<Entry>, ErrorCode> {
        if !(self.authorizer).allows(principal, Action::DescribeTopicConfigs, name) {
            return Err(ErrorCode::TopicAuthorizationFailed);
        }
        let image = self.image();
        let defaults = image.defaults(&self.settings);
        let mut entries = match image.topic_by_id(id).filter(|it| it.view.is_some()) {
            Some(view) => view.describe_view(defaults),
            None => defaults.describe_topic(overrides),
        };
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
        Ok(entries)
    }

    /// A resource whose change is refused stays as it was.
    pub async fn alter_configs(
        &self,
        principal: &Principal,
        mut changes: Vec<ConfigChange>,
        validate_only: bool,
    ) -> Vec<Result<(), Refusal>> {
        let denials = Denials::sift(&mut changes, |change| {
            let (_, alter, name) = actions_on(&change.resource);
            self.authorizer.check(principal, alter, name)?;
            // Or dead letters would be a way round their topic's ACLs.
            let may_write = |topic| self.authorizer.check(principal, Action::Produce, topic);
            dead_letter_topic(change).map_or(Ok(()), may_write)
        });
        denials.among(self.controller.alter_configs(changes, validate_only).await)
    }
}

/// The one that a change gives to a group, as it would be stored.
fn dead_letter_topic(change: &ConfigChange) -> Option<&str> {
    let edit = (change.edits.iter()).find(|edit| edit.key == DEAD_LETTER_TOPIC)?;
    match (&change.resource, &edit.operation) {
        (ConfigResource::Group(_), Operation::Set(name)) => {
            Some(name.trim()).filter(|name| !name.is_empty())
        }
        _ => None,
    }
}

/// What it is to describe and to alter a resource's configs, and its name in an ACL.
fn actions_on(resource: &ConfigResource) -> (Action, Action, &str) {
    use Action::*;
    match resource {
        ConfigResource::Topic(name) => (DescribeTopicConfigs, AlterTopicConfigs, name),
        ConfigResource::Group(id) => (DescribeGroupConfigs, AlterGroupConfigs, id),
        ConfigResource::Cluster | ConfigResource::Broker(_) => {
            (DescribeClusterConfigs, AlterClusterConfigs, CLUSTER)
        }
    }
}
