//! ShareFetch, v1-2. v2 can hold a fetch to its number of records (KIP-1206), and renews locks
//! (KIP-1222). `BatchSize` is only advice on how to split the acquired ranges, and is not taken.

use std::time::Duration;

use kafka_protocol::messages::share_fetch_response::{
    AcquiredRecords, LeaderIdAndEpoch, NodeEndpoint, PartitionData, ShareFetchableTopicResponse,
};
use kafka_protocol::messages::{ShareFetchRequest, ShareFetchResponse};

use super::{leader, partition_id};
use crate::api::Context;
use crate::api::call::WithRecords;
use crate::api::data::Hints;
use crate::broker::Shares;
use crate::broker::shares::{Ask, Served, Visit};
use crate::quota::Portion;
use crate::share::{Acquired, Run};
use crate::types::{ErrorCode, Refusal};

const RECORD_LIMIT: i8 = 1;

type Answer = WithRecords<ShareFetchResponse>;

pub async fn handle(shares: &Shares, cx: &Context, request: ShareFetchRequest) -> Answer {
    let converted = convert(shares, cx, &request);
    // Its strings pin the connection's buffer.
    drop(request);
    let portion = cx.account.portion();
    let served = match converted {
        Ok((visit, mut ask)) => {
            // A portion always has room for one batch.
            let bytes_max = portion.as_ref().map_or(u64::MAX, Portion::bytes_max);
            ask.bytes_max = ask.bytes_max.min(bytes_max.max(1));
            shares.fetch(&cx.principal, &cx.tether, visit, ask).await
        }
        Err(refusal) => Err(refusal),
    };
    let mut answer = Answer {
        response: ShareFetchResponse::default()
            .with_error_code(Refusal::code_of(&served))
            .with_error_message(Refusal::message_of(&served)),
        records: Vec::new(),
    };
    if let Ok(served) = served {
        answer.fill(shares, cx, served);
    }
    if let Some(mut portion) = portion {
        for pieces in &answer.records {
            portion.take_all(pieces).await;
        }
        portion.charge();
    }
    answer
}

fn convert(
    shares: &Shares,
    cx: &Context,
    request: &ShareFetchRequest,
) -> Result<(Visit, Ask), Refusal> {
    let group = request.group_id.as_ref().map(|id| id.as_str());
    let (member, epoch) = (request.member_id.as_deref(), request.share_session_epoch);
    let mut visit = shares.visit(&cx.principal, group, member, epoch)?;
    for topic in &request.topics {
        visit
            .partitions
            .extend(topic.partitions.iter().map(|partition| {
                let batches = partition.acknowledgement_batches.iter();
                let batches =
                    batches.map(|it| (it.first_offset, it.last_offset, &*it.acknowledge_types));
                let id = partition_id(topic.topic_id, partition.partition_index);
                (id, Run::from_wire(batches, request.is_renew_ack))
            }));
    }
    let limits = [
        request.max_wait_ms,
        request.min_bytes,
        request.max_bytes,
        request.max_records,
    ];
    if request.is_renew_ack && limits != [0; 4] {
        let message = "A request that renews must have 0 for its wait, bytes and records.";
        return Err(Refusal::new(ErrorCode::InvalidRequest, message));
    }
    let [wait_ms, bytes_min, bytes_max, records_max] = limits.map(|limit| limit.max(0) as u64);
    let forgotten = request.forgotten_topics_data.iter().flat_map(|topic| {
        (topic.partitions.iter()).map(|&index| partition_id(topic.topic_id, index))
    });
    let ask = Ask {
        wait_max: Duration::from_millis(wait_ms),
        bytes_min,
        bytes_max,
        records_max,
        whole_batches: request.share_acquire_mode != RECORD_LIMIT,
        forgotten: forgotten.collect(),
    };
    Ok((visit, ask))
}

impl Answer {
    fn fill(&mut self, shares: &Shares, cx: &Context, served: Served) {
        let (mut hints, topics) = (Hints::new(cx, 0, 0), &mut self.response.responses);
        for (id, outcome) in served.partitions {
            let (fetched, acknowledged) = (&outcome.fetched, &outcome.acknowledged);
            let (node, epoch) = leader(shares, id, fetched.as_ref().err(), &mut hints);
            let mut data = PartitionData::default()
                .with_partition_index(id.index)
                .with_error_code(Refusal::code_of(fetched))
                .with_error_message(Refusal::message_of(fetched))
                .with_acknowledge_error_code(Refusal::code_of(acknowledged))
                .with_acknowledge_error_message(Refusal::message_of(acknowledged))
                .with_current_leader(
                    LeaderIdAndEpoch::default()
                        .with_leader_id(node)
                        .with_leader_epoch(epoch),
                );
            let haul = outcome.fetched.unwrap_or_default();
            data.acquired_records = haul.acquired.into_iter().map(acquired).collect();
            self.records.push(haul.pieces);
            if topics.last().is_none_or(|last| last.topic_id != id.topic.0) {
                topics.push(ShareFetchableTopicResponse::default().with_topic_id(id.topic.0));
            }
            topics
                .last_mut()
                .expect("just pushed")
                .partitions
                .push(data);
        }
        self.response.acquisition_lock_timeout_ms = served.lock_duration.as_millis() as i32;
        self.response.node_endpoints = hints.endpoints(|node_id, host, port, rack| {
            NodeEndpoint::default()
                .with_node_id(node_id)
                .with_host(host)
                .with_port(port)
                .with_rack(rack)
        });
    }
}

fn acquired(acquired: Acquired) -> AcquiredRecords {
    AcquiredRecords::default()
        .with_first_offset(acquired.offsets.start.to_wire())
        .with_last_offset(acquired.offsets.end.to_wire() - 1)
        .with_delivery_count(acquired.deliveries as i16)
}
