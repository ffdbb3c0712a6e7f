//! Metadata, v0-13. v1 tells no topics from all; v4 lets the client forbid auto-creation; v7 adds
//! leader epochs; v8 authorized operations; v10 topic ids, which v12 can ask by.

use std::collections::HashSet;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse, TopicName};

use super::items::distinct;
use super::mutations::auto_create_within_quota;
use super::{OPERATIONS_OMITTED, partition, text};
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::metadata::{Image, Partition, Topic, check_topic_name};
use crate::security::{Action, Authorizer};
use crate::types::{ErrorCode, NodeId, TopicId, is_internal_topic};

const DENIED: ErrorCode = ErrorCode::TopicAuthorizationFailed;

pub async fn handle(admin: &Admin, cx: &Context, request: MetadataRequest) -> MetadataResponse {
    let asked = (request.topics.as_deref()).filter(|topics| cx.version > 0 || !topics.is_empty());
    let asked: Option<Vec<_>> = asked.map(|topics| {
        let topics = distinct(topics, |topic| key(cx, topic));
        topics.iter().map(|topic| key(cx, topic.item)).collect()
    });
    let mut uncreatable = HashSet::new();
    if request.allow_auto_topic_creation {
        let names = asked.iter().flatten().filter_map(Key::name).collect();
        uncreatable = auto_create_within_quota(admin, cx, names).await;
    }

    let image = admin.image();
    let brokers: Vec<_> = (image.active_brokers())
        .filter_map(|broker| {
            let address = broker.address(&cx.listener, cx.local)?;
            Some(
                MetadataResponseBroker::default()
                    .with_node_id(BrokerId(broker.id().0))
                    .with_host(text(address.host))
                    .with_port(address.port.into())
                    .with_rack(broker.rack().map(text)),
            )
        })
        .collect();
    let view = View {
        image: &image,
        reachable: partition::reachable(&image, cx),
        cx,
        authorizer: admin.authorizer(),
        uncreatable,
    };
    let mut topics: Vec<_> = match asked {
        Some(keys) => keys.into_iter().map(|key| view.look_up(key)).collect(),
        None => (image.topics())
            .filter(|topic| {
                (view.authorizer).allows(&cx.principal, Action::DescribeTopic, &topic.name)
            })
            .map(|topic| view.topic(topic))
            .collect(),
    };
    if request.include_topic_authorized_operations {
        for topic in &mut topics {
            if let Some(name) = &topic.name
                && topic.error_code != DENIED.code()
            {
                topic.topic_authorized_operations = admin.topic_operations(&cx.principal, name);
            }
        }
    }
    let cluster_operations = match request.include_cluster_authorized_operations {
        true => admin.cluster_operations(&cx.principal),
        false => OPERATIONS_OMITTED,
    };
    MetadataResponse::default()
        .with_brokers(brokers)
        .with_cluster_id(image.cluster_id().map(text))
        // Any node takes any admin call, and this one is known to be within the client's reach.
        .with_controller_id(BrokerId(admin.node().0))
        .with_topics(topics)
        .with_cluster_authorized_operations(cluster_operations)
}

/// How a request names a topic.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<'a> {
    Name(&'a str),
    Id(TopicId),
    /// Neither way, or by id in v10 or v11, which have the field but not its meaning.
    Invalid(&'a str),
}

fn key<'a>(cx: &Context, topic: &'a MetadataRequestTopic) -> Key<'a> {
    let name = topic.name.as_ref().map(|name| name.as_str());
    match (TopicId::from_wire(topic.topic_id), name) {
        (Some(id), _) if cx.version >= 12 => Key::Id(id),
        (None, Some(name)) => Key::Name(name),
        _ => Key::Invalid(name.unwrap_or_default()),
    }
}

impl<'a> Key<'a> {
    fn name(&self) -> Option<&'a str> {
        match self {
            Self::Name(name) => Some(name),
            Self::Id(_) | Self::Invalid(_) => None,
        }
    }
}

/// The cluster as one client sees it.
struct View<'a> {
    image: &'a Image,
    reachable: Vec<NodeId>,
    cx: &'a Context,
    authorizer: &'a Authorizer,
    /// The topics that it would have created, if it were allowed to.
    uncreatable: HashSet<&'a str>,
}

impl View<'_> {
    fn look_up(&self, key: Key) -> MetadataResponseTopic {
        let failed = |name: Option<&str>, code: ErrorCode| {
            MetadataResponseTopic::default()
                .with_error_code(code.code())
                .with_name(name.map(|name| TopicName(text(name))))
                .with_is_internal(name.is_some_and(is_internal_topic))
        };
        let is_hidden = |name: &str| {
            (self
                .authorizer
                .check(&self.cx.principal, Action::DescribeTopic, name))
            .is_err()
        };
        match key {
            Key::Name(name) if is_hidden(name) || self.uncreatable.contains(name) => {
                failed(Some(name), DENIED).with_is_internal(false)
            }
            Key::Name(name) => match (self.image.topic(name), check_topic_name(name)) {
                (Some(topic), _) => self.topic(topic),
                (None, Ok(())) => failed(Some(name), ErrorCode::UnknownTopicOrPartition),
                (None, Err(refusal)) => failed(Some(name), refusal.code),
            },
            Key::Id(id) => match self.image.topic_by_id(id) {
                Some(topic) if is_hidden(&topic.name) => failed(None, DENIED).with_topic_id(id.0),
                Some(topic) => self.topic(topic),
                None => failed(None, ErrorCode::UnknownTopicId).with_topic_id(id.0),
            },
            Key::Invalid(name) => failed(Some(name), ErrorCode::InvalidRequest),
        }
    }

    fn topic(&self, topic: &Topic) -> MetadataResponseTopic {
        let partitions = topic.partitions_by_id();
        let partitions = partitions.map(|(id, partition)| self.partition(id.index, partition));
        MetadataResponseTopic::default()
            .with_name(Some(TopicName(text(&*topic.name))))
            .with_topic_id(topic.id.0)
            .with_is_internal(is_internal_topic(&topic.name))
            .with_partitions(partitions.collect())
    }

    fn partition(&self, index: i32, partition: &Partition) -> MetadataResponsePartition {
        let shown = partition::show(partition, &self.reachable);
        let error_code = match (shown.leader, partition.leader) {
            (Some(_), _) => 0,
            (None, Some(_)) if self.cx.version >= 6 => ErrorCode::ListenerNotFound.code(),
            (None, _) => ErrorCode::LeaderNotAvailable.code(),
        };
        MetadataResponsePartition::default()
            .with_error_code(error_code)
            .with_partition_index(index)
            .with_leader_id(BrokerId(NodeId::to_wire(shown.leader)))
            .with_leader_epoch(partition.leader_epoch.0)
            .with_replica_nodes(shown.replicas)
            .with_isr_nodes(shown.isr)
            .with_offline_replicas(shown.offline)
    }
}
