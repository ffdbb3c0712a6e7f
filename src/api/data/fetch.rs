//! Fetch, v4-18. v7 adds sessions (KIP-227); v9 the leader epoch; v10 allows zstd; v11 reads
//! from followers (KIP-392); v12 tells a client that its log has diverged, and who leads; v13 names
//! topics by id; v16 says where the leader is (KIP-951).

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint,
    PartitionData,
};
use kafka_protocol::messages::{BrokerId, FetchRequest, FetchResponse, TopicName};

use super::FetchSessions;
use super::fetch_session::{Position, TopicKey};
use super::hints::Hints;
use crate::api::Context;
use crate::api::call::WithRecords;
use crate::broker::{Records, TopicRef};
use crate::env::monotonic;
use crate::quota::Portion;
use crate::replica::{Fetch, FetchLimits, Fetched, Isolation, Offsets, Partition, Topic};
use crate::storage::Aborted;
use crate::types::{Codec, ErrorCode, LeaderEpoch, NodeId, Offset, Refusal};

type Answer = WithRecords<FetchResponse>;

/// What a partition comes to without being read.
enum Unread {
    Refused(Refusal),
    /// Refused here, and led by this node in this epoch.
    Moved(Refusal, BrokerId, i32),
    /// A follower in the client's rack has the records.
    Nearer(Offsets, NodeId),
    /// The client's log leaves ours where this epoch ends.
    Diverged(Offsets, LeaderEpoch, Offset),
}

impl<T: Into<Refusal>> From<T> for Unread {
    fn from(refusal: T) -> Self {
        Self::Refused(refusal.into())
    }
}

pub async fn handle(
    records: &Records,
    sessions: &FetchSessions,
    cx: &Context,
    request: FetchRequest,
) -> Answer {
    let mut answer = Answer::default();
    let mut session = match sessions.open(&request, cx.version, monotonic()) {
        Ok(session) => session,
        Err(error) => {
            answer.response.error_code = error.code();
            return answer;
        }
    };

    let isolation = Isolation::from_wire(request.isolation_level);
    let mut hints = Hints::new(cx, 12, 16);
    let mut fetches = Vec::with_capacity(session.positions.len());
    let mut plans = Vec::with_capacity(session.positions.len());
    for positions in session.positions.chunk_by(|a, b| a.topic == b.topic) {
        let named = match &positions[0].topic {
            TopicKey::Name(name) => TopicRef::Name(name),
            TopicKey::Id(id) => TopicRef::Id(*id),
        };
        let topic = records.readable(&cx.principal, named);
        plans.extend(positions.iter().map(|position| {
            let topic = topic.clone()?;
            let partition = topic.partition(position.index)?;
            let planned = plan(&topic, partition, position, &request.rack_id, cx.version);
            fetches.push(Fetch {
                partition: partition.clone(),
                from: planned.map_err(|unread| unread.with_leader(partition, &mut hints))?,
                bytes_max: position.bytes_max,
                isolation,
            });
            Ok::<_, Unread>(topic)
        }));
    }
    let parking = sessions.park(fetches.len());
    let waits = parking.is_some() && fetches.len() == plans.len();
    let portion = cx.account.portion();
    let bytes_max = portion.as_ref().map_or(u64::MAX, Portion::bytes_max);
    let limits = FetchLimits {
        bytes_min: request.min_bytes.max(0) as u64,
        bytes_max: bytes_max.min(request.max_bytes.max(0) as u64),
        wait_max: Duration::from_millis(if waits { request.max_wait_ms.max(0) } else { 0 } as u64),
    };
    let read_committed = isolation == Isolation::ReadCommitted;
    // Its strings pin the connection's buffer.
    drop(request);
    let mut results = records.fetch(&fetches, limits).await;
    if let Some(portion) = portion {
        Box::pin(cut(&mut results, portion)).await;
    }
    let mut results = results.into_iter();

    let mut last_served = None;
    for (at, plan) in plans.into_iter().enumerate() {
        let position = &mut session.positions[at];
        let read = plan.and_then(|topic| {
            let fetched = results.next().expect("one for each fetch");
            let fetched = fetched.map_err(|refusal| match topic.partition(position.index) {
                Ok(partition) => unreadable(partition, refusal).with_leader(partition, &mut hints),
                Err(_) => refusal.into(),
            })?;
            (topic.traffic.bytes_out).fetch_add(fetched.records.bytes, Relaxed);
            Ok(fetched)
        });
        let served = read.as_ref().is_ok_and(|read| read.records.bytes > 0);
        let offsets = read.as_ref().ok().map(|read| read.offsets);
        let news = position.tell(offsets);
        if served || news || !session.incremental {
            answer.push(position, read, read_committed, cx.version);
        }
        last_served = served.then_some(at).or(last_served);
    }
    answer.response.node_endpoints = hints.endpoints(|id, host, port, rack| {
        let endpoint = NodeEndpoint::default().with_node_id(id).with_host(host);
        endpoint.with_port(port).with_rack(rack)
    });
    answer.response.session_id = sessions.close(session, last_served, monotonic());
    answer
}

async fn cut(results: &mut [Result<Fetched, Refusal>], mut portion: Portion<'_>) {
    for result in results {
        let Ok(fetched) = result else { continue };
        portion.take(&mut fetched.records).await;
    }
    portion.charge();
}

/// The offset to read from.
fn plan(
    topic: &Topic,
    partition: &Arc<Partition>,
    position: &Position,
    rack: &str,
    version: i16,
) -> Result<Offset, Unread> {
    if version < 10 && topic.config.compression == Some(Codec::Zstd) {
        return Err(ErrorCode::UnsupportedCompressionType.into());
    }
    if let Err(refusal) = partition.check_epoch(position.current_epoch) {
        let serves = version >= 11 && partition.serves_as_follower(position.current_epoch)?;
        return position.from.filter(|_| serves).ok_or(refusal.into());
    }
    let from = position.from.ok_or(ErrorCode::OffsetOutOfRange)?;
    if let Some(epoch) = position.last_fetched_epoch {
        check_divergence(partition, epoch, from)?;
    }
    if !rack.is_empty()
        && let Some(node) = partition.nearer_replica(rack, from)
    {
        return Err(Unread::Nearer(partition.offsets(), node));
    }
    Ok(from)
}

/// An offset that is out of range costs a consumer its position, so only the leader says so.
fn unreadable(partition: &Partition, refusal: Refusal) -> Unread {
    partition.check_epoch(None).err().unwrap_or(refusal).into()
}

impl Unread {
    fn with_leader(self, partition: &Partition, hints: &mut Hints) -> Self {
        match self {
            Self::Refused(refusal) => match hints.leader(partition, &refusal) {
                Some((node, epoch)) => Self::Moved(refusal, node, epoch),
                None => Self::Refused(refusal),
            },
            other => other,
        }
    }
}

fn check_divergence(
    partition: &Arc<Partition>,
    last_fetched: LeaderEpoch,
    from: Offset,
) -> Result<(), Unread> {
    let offsets = partition.offsets();
    let end = partition.end_of_epoch(last_fetched)?;
    let end = end.filter(|_| from >= offsets.start);
    match end.ok_or(ErrorCode::OffsetOutOfRange)? {
        (epoch, end) if epoch < last_fetched || end < from => {
            Err(Unread::Diverged(offsets, epoch, end))
        }
        _ => Ok(()),
    }
}

impl Answer {
    fn push(
        &mut self,
        position: &Position,
        read: Result<Fetched, Unread>,
        read_committed: bool,
        version: i16,
    ) {
        let data = PartitionData::default()
            .with_partition_index(position.index)
            .with_aborted_transactions(read_committed.then(Vec::new));
        let (data, pieces) = match read {
            Ok(read) => {
                let data = with_aborted(with_offsets(data, read.offsets), read.aborted);
                (data, read.records.pieces)
            }
            Err(Unread::Refused(refusal)) => {
                let code = match refusal.code {
                    // Older clients do not know this error, and would give up.
                    ErrorCode::KafkaStorageError if version < 6 => ErrorCode::NotLeaderOrFollower,
                    code => code,
                };
                let data = data.with_error_code(code.code()).with_high_watermark(-1);
                (data, Vec::new())
            }
            Err(Unread::Moved(refusal, node, epoch)) => {
                let leader = LeaderIdAndEpoch::default().with_leader_id(node);
                let data = (data.with_error_code(refusal.code.code()))
                    .with_high_watermark(-1)
                    .with_current_leader(leader.with_leader_epoch(epoch));
                (data, Vec::new())
            }
            Err(Unread::Nearer(offsets, node)) => {
                let data = with_offsets(data, offsets).with_preferred_read_replica(node.0.into());
                (data, Vec::new())
            }
            Err(Unread::Diverged(offsets, epoch, end)) => {
                let diverging = EpochEndOffset::default()
                    .with_epoch(epoch.0)
                    .with_end_offset(end.to_wire());
                let data = with_offsets(data, offsets).with_diverging_epoch(diverging);
                (data, Vec::new())
            }
        };
        self.records.push(pieces);

        let topics = &mut self.response.responses;
        let is_same = |topic: &FetchableTopicResponse| match &position.topic {
            TopicKey::Name(name) => topic.topic.0 == *name,
            TopicKey::Id(id) => topic.topic_id == id.0,
        };
        if !topics.last().is_some_and(is_same) {
            let topic = FetchableTopicResponse::default();
            topics.push(match &position.topic {
                TopicKey::Name(name) => topic.with_topic(TopicName(name.clone())),
                TopicKey::Id(id) => topic.with_topic_id(id.0),
            });
        }
        topics
            .last_mut()
            .expect("just pushed")
            .partitions
            .push(data);
    }
}

/// Clients do the filtering, and rely on this order.
fn with_aborted(mut data: PartitionData, mut aborted: Vec<Aborted>) -> PartitionData {
    if let Some(listed) = &mut data.aborted_transactions {
        aborted.sort_unstable_by_key(|aborted| aborted.first);
        listed.extend(aborted.iter().map(|aborted| {
            AbortedTransaction::default()
                .with_producer_id(aborted.producer.0.into())
                .with_first_offset(aborted.first.to_wire())
        }));
    }
    data
}

fn with_offsets(data: PartitionData, offsets: Offsets) -> PartitionData {
    data.with_high_watermark(offsets.high_watermark.to_wire())
        .with_last_stable_offset(offsets.last_stable.to_wire())
        .with_log_start_offset(offsets.start.to_wire())
}
