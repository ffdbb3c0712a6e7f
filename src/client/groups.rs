//! Groups as an operator sees them: which there are and their members; and deleting them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DeleteGroupsRequest, DescribeGroupsRequest, ListGroupsRequest,
};
use kafka_protocol::protocol::StrBytes;

use super::assignor::{decode_assignments, decode_subscription};
use super::cluster::address;
use super::{Cluster, Error, ITEMS_AT_ONCE, Outcomes, Position, Result, wire_name};
use crate::diagnosis::{Group, Member, Notes, Process, TopicPartition, pattern_label};
use crate::types::{ErrorCode, OFFSETS_TOPIC, Offset, index_for};

/// The groups of a cluster.
pub struct GroupList {
    /// Each one's type, by its id. Brokers before Kafka 3.8 leave the type empty.
    pub types: BTreeMap<String, String>,
    /// The partitions of the offsets topic whose groups are missing, since they are offline.
    pub offline: Vec<TopicPartition>,
}

impl Cluster {
    /// Asks every broker.
    pub async fn list_groups(&self) -> Result<GroupList> {
        self.retrying(|| async {
            let topic = Arc::from(OFFSETS_TOPIC);
            let shards = (0..).zip(self.offsets_topic_ends().await?);
            let offline = shards.filter(|(_, end)| end.is_none());
            let offline = Vec::from_iter(offline.map(|(at, _)| TopicPartition::new(&topic, at)));
            let mut types = BTreeMap::new();
            for broker in self.metadata(Some(&[])).await?.brokers {
                let broker = address(&broker.host, broker.port);
                let reply = self.call(&broker, &ListGroupsRequest::default()).await?;
                match Error::check(reply.error_code, None, || "list the groups".into()) {
                    Err(error) if lacks_coordinator(&error) && !offline.is_empty() => {}
                    checked => checked?,
                }
                for group in reply.groups {
                    self.note_coordinator(&group.group_id, &broker);
                    types.insert(group.group_id.to_string(), group.group_type.to_string());
                }
            }
            Ok(GroupList { types, offline })
        })
        .await
    }

    /// `None` if there is no such group.
    pub async fn describe_group(&self, id: &str) -> Result<Option<Group>> {
        self.retrying(|| async {
            let error = match self.try_describe_group(id).await {
                Err(error) if lacks_coordinator(&error) => error,
                outcome => return outcome,
            };
            let ends = self.offsets_topic_ends().await?;
            let offline = index_for(id, ends.len()).filter(|&index| ends[index].is_none());
            Err(offline.map_or(error, |partition| Error::GroupOffline {
                group: id.to_owned(),
                partition,
            }))
        })
        .await
    }

    /// A coordinator whose partition is offline answers as one that will soon be ready, so that
    /// consumers wait. Only the partition tells the two apart. Empty if the topic cannot be seen.
    async fn offsets_topic_ends(&self) -> Result<Vec<Option<Offset>>> {
        match self.online_offsets(&[OFFSETS_TOPIC], Position::End).await {
            Err(error) if !error.is_retriable() => Ok(Vec::new()),
            ends => Ok(ends?.into_values().collect()),
        }
    }

    async fn try_describe_group(&self, id: &str) -> Result<Option<Group>> {
        if let Some(group) = self.describe_classic_group(id).await? {
            return Ok(Some(group));
        }
        let if_supported = |outcome: Result<Option<Group>>| match outcome {
            Err(Error::Unsupported { .. }) => Ok(None),
            Err(error) if error.code() == Some(ErrorCode::UnsupportedVersion) => Ok(None),
            outcome => outcome,
        };
        match if_supported(self.describe_consumer_group(id).await)? {
            None => if_supported(self.describe_share_group(id).await),
            found => Ok(found),
        }
    }

    async fn describe_classic_group(&self, id: &str) -> Result<Option<Group>> {
        let request = DescribeGroupsRequest::default()
            .with_groups(vec![wire_name(id)])
            .with_unknown_tagged_field(Notes::TAG, Bytes::new());
        let mut groups = self.call_coordinator(id, &request).await?.groups;
        // Before version 6 an unknown group is a dead one.
        let Some(found) = groups.pop().filter(|group| &*group.group_state != "Dead") else {
            return Ok(None);
        };
        if !exists(id, found.error_code, found.error_message.as_ref())? {
            return Ok(None);
        }
        let mut group = Group {
            state: found.group_state.to_string(),
            protocol_type: found.protocol_type.to_string(),
            assignor: found.protocol_data.to_string(),
            members: Vec::new(),
            notes: Notes::from_tagged_fields(&found.unknown_tagged_fields),
        };
        for described in found.members {
            let mut member = Member {
                process: Process::new(
                    &described.member_id,
                    described.group_instance_id.as_deref(),
                    &described.client_id,
                    &described.client_host,
                ),
                ..Member::default()
            };
            if group.has_consumers() {
                member
                    .topics
                    .extend(decode_subscription(described.member_metadata));
                let assigned = decode_assignments(described.member_assignment);
                member.partitions = flatten(assigned.iter().map(|(topic, p)| (&**topic, p)));
            }
            group.members.push(member);
        }
        Ok(Some(group))
    }

    /// For the protocol of KIP-848, whose groups DescribeGroups does not find.
    async fn describe_consumer_group(&self, id: &str) -> Result<Option<Group>> {
        let request = ConsumerGroupDescribeRequest::default()
            .with_group_ids(vec![wire_name(id)])
            .with_unknown_tagged_field(Notes::TAG, Bytes::new());
        let Some(found) = self.call_coordinator(id, &request).await?.groups.pop() else {
            return Ok(None);
        };
        let members = found.members.iter().map(|member| {
            let names = member
                .subscribed_topic_names
                .iter()
                .map(|name| name.to_string());
            let pattern = member
                .subscribed_topic_regex
                .iter()
                .filter(|p| !p.is_empty());
            let assigned = member.assignment.topic_partitions.iter();
            Member {
                process: Process::new(
                    &member.member_id,
                    member.instance_id.as_deref(),
                    &member.client_id,
                    &member.client_host,
                ),
                topics: names.chain(pattern.map(|p| pattern_label(p))).collect(),
                partitions: flatten(assigned.map(|t| (t.topic_name.as_str(), &t.partitions))),
            }
        });
        let exists = exists(id, found.error_code, found.error_message.as_ref())?;
        Ok(exists.then(|| Group {
            state: found.group_state.to_string(),
            protocol_type: "consumer".into(),
            assignor: found.assignor_name.to_string(),
            members: members.collect(),
            notes: Notes::from_tagged_fields(&found.unknown_tagged_fields),
        }))
    }

    /// Deletes a group that has no members, and its offsets.
    pub async fn delete_group(&self, group: &str) -> Result<()> {
        self.delete_groups(&[group.to_owned()])
            .await
            .into_values()
            .collect()
    }

    /// No id may come twice.
    pub async fn delete_groups<'a>(&self, ids: &'a [String]) -> Outcomes<'a> {
        let delete = |some| self.try_delete_groups(some);
        self.change_each(ids, String::as_str, ITEMS_AT_ONCE, delete)
            .await
    }

    async fn try_delete_groups(&self, ids: Vec<&String>) -> Result<HashMap<String, Result<()>>> {
        let (mut answers, mut requests) =
            (HashMap::new(), BTreeMap::<_, DeleteGroupsRequest>::new());
        for id in ids {
            match self.coordinator(id).await {
                Ok(address) => requests
                    .entry(address)
                    .or_default()
                    .groups_names
                    .push(wire_name(id)),
                Err(error) => drop(answers.insert(id.clone(), Err(error))),
            }
        }
        for (address, request) in requests {
            match self.call(&address, &request).await {
                Ok(reply) => answers.extend(reply.results.iter().map(|result| {
                    let action = || format!("delete group {:?}", result.group_id.as_str());
                    (
                        result.group_id.to_string(),
                        Error::check(result.error_code, None, action),
                    )
                })),
                Err(error) if answers.is_empty() => return Err(error),
                // What other coordinators have deleted must not be asked for again.
                Err(_) => answers.extend(request.groups_names.iter().map(|id| {
                    let action = format!("delete group {:?}", id.as_str());
                    (
                        id.to_string(),
                        Err(Error::refused(action, ErrorCode::CoordinatorNotAvailable)),
                    )
                })),
            }
        }
        Ok(answers)
    }
}

fn lacks_coordinator(error: &Error) -> bool {
    use ErrorCode::{CoordinatorLoadInProgress, CoordinatorNotAvailable};
    matches!(
        error.code(),
        Some(CoordinatorLoadInProgress | CoordinatorNotAvailable)
    )
}

pub(super) fn exists(id: &str, code: i16, message: Option<&StrBytes>) -> Result<bool> {
    if code == ErrorCode::GroupIdNotFound.code() {
        return Ok(false);
    }
    Error::check(code, message, || format!("describe group {id:?}")).map(|()| true)
}

pub(super) fn flatten<'a>(
    topics: impl Iterator<Item = (&'a str, &'a Vec<i32>)>,
) -> BTreeSet<TopicPartition> {
    let partitions = topics.flat_map(|(topic, partitions)| {
        let topic = Arc::from(topic);
        (partitions.iter()).map(move |&partition| TopicPartition::new(&topic, partition))
    });
    partitions.collect()
}
