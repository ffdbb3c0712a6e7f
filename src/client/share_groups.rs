//! Share groups as an operator sees them: their members, their start offsets and their dead letters.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::{
    AlterShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequest, ShareGroupDescribeRequest,
};
use serde::Serialize;

use super::groups::{exists, flatten};
use super::{Cluster, Error, Result, wire_name};
use crate::diagnosis::{Group, Member, Process, TopicPartition};
use crate::protocol::share_tags::{Redrive, Redriven, Tagged, Waiting};
use crate::types::Offset;

/// The most that a broker waits for others during a step of a redrive.
const REDRIVE_TIME: Duration = Duration::from_secs(30);

/// Where a share group stands in one partition.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SharePosition {
    /// All before it is finished.
    pub start_offset: Offset,
    /// The records that are not finished.
    pub lag: Option<u64>,
    /// `None` from a broker other than Klamm.
    #[serde(flatten)]
    pub waiting: Option<Waiting>,
}

impl Cluster {
    pub(super) async fn describe_share_group(&self, id: &str) -> Result<Option<Group>> {
        let request = ShareGroupDescribeRequest::default().with_group_ids(vec![wire_name(id)]);
        let Some(found) = self.call_coordinator(id, &request).await?.groups.pop() else {
            return Ok(None);
        };
        let members = found.members.iter().map(|it| {
            let assigned = it.assignment.topic_partitions.iter();
            Member {
                process: Process::new(&it.member_id, None, &it.client_id, &it.client_host),
                topics: (it
                    .subscribed_topic_names
                    .iter()
                    .map(|name| name.to_string()))
                .collect(),
                partitions: flatten(assigned.map(|t| (t.topic_name.as_str(), &t.partitions))),
            }
        });
        let group = Group {
            state: found.group_state.to_string(),
            protocol_type: Group::SHARE.into(),
            assignor: found.assignor_name.to_string(),
            members: members.collect(),
            notes: None,
        };
        Ok(exists(id, found.error_code, found.error_message.as_ref())?.then_some(group))
    }

    /// In every partition that the group has begun.
    pub async fn share_positions(
        &self,
        id: &str,
    ) -> Result<BTreeMap<TopicPartition, SharePosition>> {
        let group = DescribeShareGroupOffsetsRequestGroup::default().with_group_id(wire_name(id));
        let request = DescribeShareGroupOffsetsRequest::default()
            .with_groups(vec![group.with_topics(None)])
            .with_unknown_tagged_fields(().to_fields());
        let action = || format!("read the offsets of group {id:?}");
        self.retrying(|| async {
            let mut positions = BTreeMap::new();
            for group in self.call_coordinator(id, &request).await?.groups {
                Error::check(group.error_code, group.error_message.as_ref(), action)?;
                for topic in group.topics {
                    let name = Arc::<str>::from(topic.topic_name.as_str());
                    for found in topic.partitions {
                        Error::check(found.error_code, found.error_message.as_ref(), action)?;
                        let waiting = Waiting::from_fields(&found.unknown_tagged_fields);
                        let position = Offset::from_wire(found.start_offset).map(|start_offset| {
                            SharePosition {
                                start_offset,
                                lag: found.lag.try_into().ok(),
                                waiting: waiting.and_then(|waiting| waiting.ok()),
                            }
                        });
                        let id = TopicPartition::new(&name, found.partition_index);
                        positions.extend(position.map(|position| (id, position)));
                    }
                }
            }
            Ok(positions)
        })
        .await
    }

    /// Has a share group without members begin again at each offset, or for `None` where a new
    /// group would. Those of one topic must lie together.
    pub async fn reset_share_group(
        &self,
        id: &str,
        starts: &[(&TopicPartition, Option<Offset>)],
    ) -> Result<()> {
        let topics = starts
            .chunk_by(|(a, _), (b, _)| a.topic == b.topic)
            .map(|starts| {
                let partitions = starts.iter().map(|(place, start)| {
                    AlterShareGroupOffsetsRequestPartition::default()
                        .with_partition_index(place.partition)
                        .with_start_offset(start.map_or(-1, Offset::to_wire))
                });
                AlterShareGroupOffsetsRequestTopic::default()
                    .with_topic_name(wire_name(&starts[0].0.topic))
                    .with_partitions(partitions.collect())
            });
        let request = AlterShareGroupOffsetsRequest::default()
            .with_group_id(wire_name(id))
            .with_topics(topics.collect());
        let action = || format!("reset group {id:?}");
        self.retrying(|| async {
            let reply = self.call_coordinator(id, &request).await?;
            Error::check(reply.error_code, reply.error_message.as_ref(), action)?;
            let mut partitions = reply.responses.iter().flat_map(|topic| &topic.partitions);
            partitions
                .try_for_each(|it| Error::check(it.error_code, it.error_message.as_ref(), action))
        })
        .await
    }

    /// One step of a redrive, which only Klamm has.
    pub async fn redrive(&self, id: &str, redrive: &Redrive) -> Result<Redriven> {
        let request = AlterShareGroupOffsetsRequest::default()
            .with_group_id(wire_name(id))
            .with_unknown_tagged_fields(redrive.to_fields());
        self.retrying(|| async {
            let address = self.coordinator(id).await?;
            let reply = self.call_held(&address, &request, REDRIVE_TIME).await?;
            Error::check(reply.error_code, reply.error_message.as_ref(), || {
                format!("redrive the dead letters of group {id:?}")
            })?;
            let redriven = Redriven::from_fields(&reply.unknown_tagged_fields);
            let redriven = redriven.ok_or_else(|| Error::Unsupported {
                address: address.to_string(),
                api: "redrive".into(),
            })?;
            redriven.map_err(|error| Error::malformed(&address, error))
        })
        .await
    }
}
