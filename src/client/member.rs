//! Membership of a classic consumer group: joining, heartbeats, commits and leaving.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, SyncGroupRequest,
};
use kafka_protocol::protocol::StrBytes;
use tokio_util::sync::CancellationToken;

use super::{Cluster, Error, Result, Retry, assignor, commit_request, wire_millis, wire_name};
use crate::types::{ErrorCode, Offset};

const SESSION_TIMEOUT: Duration = Duration::from_secs(10);
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(60);
/// As Java's `max.poll.interval.ms`: another member may keep a rebalance waiting this long.
const JOIN_HELD_MAX: Duration = Duration::from_secs(300);
/// A heartbeat is how a member learns of a rebalance, so this is also how long one takes.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

/// Whether the group has moved on, so that the member must join again.
fn ends_generation(error: &Error) -> bool {
    use ErrorCode::{IllegalGeneration, RebalanceInProgress, UnknownMemberId};
    matches!(
        error.code(),
        Some(RebalanceInProgress | IllegalGeneration | UnknownMemberId)
    )
}

/// One subscriber to one topic.
pub struct Member {
    cluster: Cluster,
    pub group: String,
    topic: String,
    id: StrBytes,
    pub generation: i32,
    /// Cancelled when the generation is over. That also stops its heartbeats.
    pub revoked: CancellationToken,
}

impl Member {
    pub fn new(cluster: Cluster, group: &str, topic: &str) -> Self {
        let revoked = CancellationToken::new();
        revoked.cancel();
        Self {
            cluster,
            group: group.to_owned(),
            topic: topic.to_owned(),
            id: StrBytes::default(),
            generation: -1,
            revoked,
        }
    }

    /// Takes part in a rebalance, and returns the partitions that fall to this member.
    pub async fn join(&mut self) -> Result<Vec<i32>> {
        self.revoked.cancel();
        let mut retry = Retry::default();
        let partitions = loop {
            match self.try_join().await {
                Ok(partitions) => break partitions,
                Err(error) if error.code() == Some(ErrorCode::UnknownMemberId) => {
                    self.id = StrBytes::default();
                }
                Err(error) if error.code() == Some(ErrorCode::MemberIdRequired) => {}
                Err(error) if ends_generation(&error) => {}
                Err(error) => retry.after(error, &self.cluster).await?,
            }
        };
        self.revoked = CancellationToken::new();
        let request = HeartbeatRequest::default()
            .with_group_id(wire_name(&self.group))
            .with_generation_id(self.generation)
            .with_member_id(self.id.clone());
        let (cluster, revoked) = (self.cluster.clone(), self.revoked.clone());
        tokio::spawn(async move {
            // Whatever ended the heartbeats, the next join either cures it or reports it.
            let beats = heartbeat_until_refused(&cluster, &request);
            revoked.run_until_cancelled(beats).await;
            revoked.cancel();
        });
        Ok(partitions)
    }

    async fn try_join(&mut self) -> Result<Vec<i32>> {
        let action = || format!("join group {:?}", self.group);
        let (protocol_type, protocol_name) = ("consumer", "range");
        let protocol = JoinGroupRequestProtocol::default()
            .with_name(wire_name(protocol_name))
            .with_metadata(assignor::encode_subscription(&self.topic)?);
        let join = JoinGroupRequest::default()
            .with_group_id(wire_name(&self.group))
            .with_session_timeout_ms(wire_millis(SESSION_TIMEOUT))
            .with_rebalance_timeout_ms(wire_millis(REBALANCE_TIMEOUT))
            .with_member_id(self.id.clone())
            .with_protocol_type(wire_name(protocol_type))
            .with_protocols(vec![protocol]);
        let cluster = &self.cluster;
        let coordinator = cluster.coordinator(&self.group).await?;
        let joined = (cluster.call_held(&coordinator, &join, JOIN_HELD_MAX)).await?;
        if !joined.member_id.is_empty() {
            self.id = wire_name(&joined.member_id);
        }
        Error::check(joined.error_code, None, action)?;
        self.generation = joined.generation_id;

        let sync = SyncGroupRequest::default()
            .with_group_id(join.group_id)
            .with_generation_id(self.generation)
            .with_member_id(self.id.clone())
            .with_protocol_type(Some(wire_name(protocol_type)))
            .with_protocol_name(Some(wire_name(protocol_name)))
            .with_assignments(assign(cluster, joined.members).await?);
        let synced = (cluster.call_held(&coordinator, &sync, JOIN_HELD_MAX)).await?;
        Error::check(synced.error_code, None, action)?;
        Ok(assignor::decode_assignment(synced.assignment, &self.topic))
    }

    /// Commits `offsets`. If the group has moved on, they are dropped, and the partitions' next
    /// owners read those records again.
    pub async fn commit(&self, offsets: &BTreeMap<i32, Offset>) -> Result<()> {
        let offsets = offsets.iter().map(|(&index, &offset)| (index, offset));
        let request = commit_request(&self.group, &self.topic, offsets)
            .with_generation_id_or_member_epoch(self.generation)
            .with_member_id(self.id.clone());
        match self.cluster.commit(&request).await {
            Err(error) if ends_generation(&error) => {
                self.revoked.cancel();
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Frees this member's partitions at once, rather than at the end of its session.
    pub async fn leave(self) -> Result<()> {
        if self.id.is_empty() {
            return Ok(());
        }
        let request = LeaveGroupRequest::default()
            .with_group_id(wire_name(&self.group))
            .with_member_id(self.id.clone());
        let left = self.cluster.retrying(|| async {
            let reply = self.cluster.call_coordinator(&self.group, &request).await?;
            Error::check(reply.error_code, None, || {
                format!("leave group {:?}", self.group)
            })
        });
        match left.await {
            Err(error) if ends_generation(&error) => Ok(()),
            outcome => outcome,
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.revoked.cancel();
    }
}

async fn heartbeat_until_refused(cluster: &Cluster, request: &HeartbeatRequest) {
    let beat = || async {
        let reply = cluster.call_coordinator(&request.group_id, request).await?;
        Error::check(reply.error_code, None, || "send a heartbeat".into())
    };
    loop {
        tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        if cluster.retrying(beat).await.is_err() {
            return;
        }
    }
}

/// The leader's part in a rebalance. Other members are told of no `members`, and assign nothing.
async fn assign(
    cluster: &Cluster,
    members: Vec<JoinGroupResponseMember>,
) -> Result<Vec<SyncGroupRequestAssignment>> {
    let subscriptions: BTreeMap<_, _> = (members.into_iter())
        .map(|m| {
            (
                m.member_id.to_string(),
                assignor::decode_subscription(m.metadata),
            )
        })
        .collect();
    let mut topics: Vec<_> = subscriptions.values().flatten().map(|t| &**t).collect();
    topics.sort_unstable();
    topics.dedup();
    let mut partition_counts = BTreeMap::new();
    if !topics.is_empty() {
        for topic in cluster.metadata(Some(&topics)).await?.topics {
            let name = topic.name.unwrap_or_default().to_string();
            partition_counts.insert(name, topic.partitions.len());
        }
    }
    let assignments = assignor::assign_ranges(&subscriptions, &partition_counts);
    (assignments.into_iter())
        .map(|(member, assignment)| {
            Ok(SyncGroupRequestAssignment::default()
                .with_member_id(wire_name(&member))
                .with_assignment(assignor::encode_assignment(assignment)?))
        })
        .collect()
}
