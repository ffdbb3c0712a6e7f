//! Creates, grows and deletes topics, on request or on demand.

use std::collections::HashSet;
use std::sync::Arc;

use super::Admin;
use crate::config::view_source;
use crate::controller::{CreatedTopic, DeletedTopic, NewPartitions, NewTopic, TopicRef};
use crate::metadata::{Topic, check_topic_name};
use crate::security::{Action, Denials};
use crate::types::{ErrorCode, OFFSETS_TOPIC, Principal, Refusal};

/// The most topics that one request may create, as in Kafka. Each is answered with all its configs.
const NEW_TOPICS_MAX: usize = 10_000;

impl Admin {
    pub async fn create_topics(
        &self,
        principal: &Principal,
        mut topics: Vec<NewTopic>,
        validate_only: bool,
    ) -> Vec<Result<CreatedTopic, Refusal>> {
        if topics.len() > NEW_TOPICS_MAX {
            let message = format!("One request may create at most {NEW_TOPICS_MAX} topics.");
            return vec![Err(Refusal::new(ErrorCode::PolicyViolation, message)); topics.len()];
        }
        let denials = Denials::sift(&mut topics, |topic| {
            (self.authorizer).check(principal, Action::CreateTopic, &topic.name)?;
            // Or a view would be a way round its source's ACLs.
            let may_read = |source| self.authorizer.check(principal, Action::Fetch, source);
            view_source(&topic.configs).map_or(Ok(()), may_read)
        });
        denials.among(self.controller.create_topics(topics, validate_only).await)
    }

    pub async fn add_partitions(
        &self,
        principal: &Principal,
        mut topics: Vec<NewPartitions>,
        validate_only: bool,
    ) -> Vec<Result<(), Refusal>> {
        let denials = Denials::sift(&mut topics, |grown| {
            (self.authorizer).check(principal, Action::AddPartitions, &grown.topic)
        });
        denials.among(self.controller.add_partitions(topics, validate_only).await)
    }

    pub async fn delete_topics(
        &self,
        principal: &Principal,
        mut topics: Vec<TopicRef>,
    ) -> Vec<Result<DeletedTopic, Refusal>> {
        let authorizer = &self.authorizer;
        let is_seen_absent = |name: &str| {
            self.image().topic(name).is_none()
                && authorizer.allows(principal, Action::DescribeTopic, name)
        };
        let denials = Denials::sift(&mut topics, |topic| match topic {
            TopicRef::Id(id) => authorizer.check_topic_id(principal, Action::DeleteTopic, *id),
            TopicRef::Name(name) => match authorizer.check(principal, Action::DeleteTopic, name) {
                Err(_) if is_seen_absent(name) => Err(ErrorCode::UnknownTopicOrPartition),
                verdict => verdict,
            },
        });
        denials.among(self.controller.delete_topics(topics).await)
    }

    /// Of a topic that is created without a count.
    pub fn default_partitions(&self) -> u64 {
        self.settings.num_partitions as u64
    }

    /// Creates those of `names` that are missing, if `auto.create.topics.enable` allows it. The
    /// image then says which exist; a client asks again for the rest. Returns those that the
    /// principal may see and not create.
    pub async fn auto_create_topics<'a>(
        &self,
        principal: &Principal,
        mut names: Vec<&'a str>,
    ) -> HashSet<&'a str> {
        if !self.settings.auto_create_topics {
            return HashSet::new();
        }
        let (image, authorizer) = (self.image(), &self.authorizer);
        names.retain(|name| {
            image.topic(name).is_none() && authorizer.allows(principal, Action::DescribeTopic, name)
        });
        let is_denied = |name: &mut &str| {
            authorizer
                .check(principal, Action::CreateTopic, name)
                .is_err()
        };
        let denied = names.extract_if(.., is_denied).collect();
        let missing: Vec<_> = (names.into_iter())
            .filter(|name| check_topic_name(name).is_ok())
            .take(NEW_TOPICS_MAX)
            .map(NewTopic::named)
            .collect();
        if let Err(refusal) = self.create_unless_there(missing).await {
            tracing::warn!("cannot auto-create a topic: {refusal}");
        }
        denied
    }

    /// `__consumer_offsets`, which is created when it is first needed.
    pub async fn offsets_topic(&self) -> Result<Arc<Topic>, Refusal> {
        self.internal_topic(OFFSETS_TOPIC).await
    }

    pub(in crate::broker) async fn internal_topic(
        &self,
        name: &str,
    ) -> Result<Arc<Topic>, Refusal> {
        if self.image().topic(name).is_none() {
            let topic = NewTopic::named(name);
            self.create_unless_there(vec![topic]).await?;
        }
        let topic = self.image().topic(name).cloned();
        Ok(topic.expect("an internal topic is never deleted"))
    }

    pub(in crate::broker) async fn create_dead_letter_topic(
        &self,
        name: &str,
    ) -> Result<(), Refusal> {
        let configs = [
            ("errors.deadletterqueue.group.enable", "true"),
            ("message.timestamp.type", "CreateTime"),
        ];
        let topic = NewTopic {
            configs: configs
                .map(|(key, value)| (key.into(), value.into()))
                .into(),
            ..NewTopic::named(name)
        };
        self.create_unless_there(vec![topic]).await
    }

    /// Creates those of `klamm.create.topics` that are missing.
    pub async fn create_configured_topics(&self) -> Result<(), Refusal> {
        let topics = self.settings.create_topics.iter().map(|topic| NewTopic {
            partitions: topic.partitions,
            replication_factor: topic.replication_factor,
            configs: topic.configs.clone(),
            ..NewTopic::named(&topic.name)
        });
        self.create_unless_there(topics.collect()).await
    }

    /// Tries every topic, and reports the first that neither exists nor could be created.
    async fn create_unless_there(&self, topics: Vec<NewTopic>) -> Result<(), Refusal> {
        if topics.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = topics.iter().map(|topic| topic.name.clone()).collect();
        let outcomes = self.controller.create_topics(topics, false).await;
        for (name, outcome) in names.iter().zip(outcomes) {
            if let Err(Refusal { code, message }) = outcome
                && code != ErrorCode::TopicAlreadyExists
            {
                let message = format!("{name:?}: {}", message.unwrap_or_default());
                return Err(Refusal::new(code, message));
            }
        }
        Ok(())
    }
}
