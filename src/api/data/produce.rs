//! Produce, v3-13. v5 adds the log start offset; v7 allows zstd; v8 names the bad records; v10
//! names the leader (KIP-951); v13 names topics by id.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse,
    TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use kafka_protocol::protocol::StrBytes;
use tokio::time::sleep_until;

use super::hints::Hints;
use crate::api::Context;
use crate::broker::transactions::Enlisted;
use crate::broker::{Records, Terms, TopicRef, Written};
use crate::env::{monotonic, wall_clock};
use crate::record::{self, Invalid, Weight};
use crate::replica::{Acks, Goal, Partition};
use crate::types::{ErrorCode, Refusal, Timestamp, TopicId};

/// A request that spends this long unpacking batches lets other connections have a turn.
const TURN_TIME: Duration = Duration::from_millis(2);

/// A request whose batches have their places in their logs.
pub struct Placed {
    /// As it stands if every batch commits.
    pub response: ProduceResponse,
    /// Of the new records, if the connection's account counts that.
    pub weight: Weight,
    /// For each partition of the response, in order: where the high watermark must get to.
    awaited: Vec<Option<(Arc<Partition>, Goal)>>,
    /// `None` unless other nodes are involved.
    cluster: Option<Box<Cluster>>,
}

/// A node's own disk either answers or stops the process. Other nodes may do neither.
struct Cluster {
    deadline: Instant,
    hints: Hints,
}

pub async fn handle(
    records: &Records,
    cx: &Context,
    request: ProduceRequest,
    transaction: Option<&Result<Enlisted, Refusal>>,
) -> Placed {
    let admitted = match (request.acks, transaction) {
        (_, Some(Err(refusal)))
            if refusal.code == ErrorCode::TransactionalIdAuthorizationFailed =>
        {
            Err(refusal.clone())
        }
        (-1..=1, _) => records.admit().await,
        _ => Err(ErrorCode::InvalidRequiredAcks.into()),
    };
    let terms = Terms {
        acks: match request.acks {
            0 => Acks::None,
            1 => Acks::Leader,
            _ => Acks::All,
        },
        zstd_allowed: cx.version >= 7,
        now: wall_clock(),
        transaction,
    };
    let mut cluster = None;
    let involve = || {
        Box::new(Cluster {
            deadline: monotonic() + Duration::from_millis(request.timeout_ms.max(0) as u64),
            hints: Hints::new(cx, 10, 10),
        })
    };
    let (mut turn_started, mut weight) = (None, Weight::default());
    let mut awaited = Vec::new();
    let mut responses = Vec::with_capacity(request.topic_data.len());
    for topic in request.topic_data {
        let mut response = TopicProduceResponse::default();
        let named = if cx.version >= 13 {
            response.topic_id = topic.topic_id;
            TopicRef::Id(TopicId(topic.topic_id))
        } else {
            // A copy, or the name would pin the connection's buffer until the commit.
            response.name.0 = StrBytes::from_string(topic.name.to_string());
            TopicRef::Name(&topic.name)
        };
        let writable = (admitted.clone()).and_then(|()| records.writable(&cx.principal, named));
        response
            .partition_responses
            .reserve_exact(topic.partition_data.len());
        awaited.reserve(topic.partition_data.len());
        for data in topic.partition_data {
            let written = match &writable {
                Ok(topic) => topic.append(data.index, data.records, &terms),
                Err(refusal) => Err(refusal.clone().into()),
            };
            let costly = written.as_ref().map_or(true, |written| written.compressed);
            response.partition_responses.push(match &written {
                Ok(written) => {
                    if written.accepted.is_replicated {
                        cluster.get_or_insert_with(involve);
                    }
                    if cx.account.counts_messages() && !written.accepted.appended.duplicate {
                        weight += record::weigh(written.batch.bytes());
                    }
                    accepted(data.index, written)
                }
                Err(invalid) => {
                    let topic = writable.as_ref().ok().map(|it| it.topic());
                    let partition = topic.and_then(|topic| topic.partition(data.index).ok());
                    let elsewhere = partition.filter(|it| it.leader_epoch().is_err());
                    let hints =
                        elsewhere.map(|it| (&**it, &mut cluster.get_or_insert_with(involve).hints));
                    refused(data.index, invalid, hints)
                }
            });
            awaited.push(written.ok().map(|it| (it.partition, it.accepted.goal)));
            if costly && monotonic() - *turn_started.get_or_insert_with(monotonic) > TURN_TIME {
                records.start_round();
                tokio::task::yield_now().await;
                turn_started = None;
            }
        }
        responses.push(response);
    }
    records.start_round();
    Placed {
        response: ProduceResponse::default().with_responses(responses),
        weight,
        awaited,
        cluster,
    }
}

impl Placed {
    pub fn is_all_accepted(&self) -> bool {
        self.awaited.iter().all(Option::is_some)
    }

    pub async fn committed(mut self) -> ProduceResponse {
        let deadline = self.cluster.as_ref().map(|cluster| cluster.deadline);
        let mut timer = deadline.map(|deadline| Box::pin(sleep_until(deadline.into())));
        let topics = self.response.responses.iter_mut();
        let mut responses = topics.flat_map(|topic| &mut topic.partition_responses);
        for awaited in &self.awaited {
            let response = responses.next().expect("one for each");
            let Some((partition, goal)) = awaited else {
                continue;
            };
            let outcome = match &mut timer {
                None => partition.committed(*goal).await,
                Some(timer) => match select(partition.committed(*goal), timer).await {
                    Either::Left((outcome, _)) => outcome,
                    Either::Right(_) => Err(ErrorCode::RequestTimedOut.into()),
                },
            };
            if let Err(refusal) = outcome {
                let hints = self
                    .cluster
                    .as_mut()
                    .map(|it| (&**partition, &mut it.hints));
                *response = refused(response.index, &refusal.into(), hints);
            }
        }
        if let Some(cluster) = self.cluster {
            self.response.node_endpoints = cluster.hints.endpoints(|id, host, port, rack| {
                let endpoint = NodeEndpoint::default().with_node_id(id).with_host(host);
                endpoint.with_port(port).with_rack(rack)
            });
        }
        self.response
    }
}

fn accepted(index: i32, written: &Written) -> PartitionProduceResponse {
    PartitionProduceResponse::default()
        .with_index(index)
        .with_base_offset(written.accepted.appended.base.to_wire())
        .with_log_append_time_ms(written.append_time.unwrap_or(Timestamp::NONE).0)
        .with_log_start_offset(written.accepted.appended.log_start.to_wire())
}

fn refused(
    index: i32,
    invalid: &Invalid,
    hints: Option<(&Partition, &mut Hints)>,
) -> PartitionProduceResponse {
    let leader = hints.and_then(|(partition, hints)| hints.leader(partition, &invalid.refusal));
    let leader = leader.map_or_else(LeaderIdAndEpoch::default, |(node, epoch)| {
        LeaderIdAndEpoch::default()
            .with_leader_id(node)
            .with_leader_epoch(epoch)
    });
    let records = invalid.records.iter().map(|(index, reason)| {
        BatchIndexAndErrorMessage::default()
            .with_batch_index(*index)
            .with_batch_index_error_message(Some(StrBytes::from_string(reason.clone())))
    });
    let refusal = Err::<(), _>(invalid.refusal.clone());
    PartitionProduceResponse::default()
        .with_index(index)
        .with_error_code(Refusal::code_of(&refusal))
        .with_error_message(Refusal::message_of(&refusal))
        .with_base_offset(-1)
        .with_current_leader(leader)
        .with_record_errors(records.collect())
}
