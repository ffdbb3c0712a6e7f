//! Produce, v3-13. v5 adds the log start offset; v7 allows zstd; v8 names the bad records; v13
//! names topics by id.

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use kafka_protocol::protocol::StrBytes;

use crate::api::Context;
use crate::broker::transactions::Enlisted;
use crate::broker::{Records, TopicRef, Written};
use crate::env::{monotonic, wall_clock};
use crate::record::Invalid;
use crate::replica::Partition;
use crate::types::{ErrorCode, Offset, Refusal, Timestamp, TopicId};

/// A request that spends this long unpacking batches lets other connections have a turn.
const TURN_TIME: Duration = Duration::from_millis(2);

/// A request whose batches have their places in their logs.
pub struct Placed {
    /// As it stands if every batch commits.
    pub response: ProduceResponse,
    /// For each partition of the response, in order: where the high watermark must get to.
    awaited: Vec<Option<(Arc<Partition>, Offset)>>,
}

pub async fn handle(
    records: &Records,
    cx: &Context,
    request: ProduceRequest,
    transaction: Option<&Result<Enlisted, Refusal>>,
) -> Placed {
    let admitted = match request.acks {
        -1..=1 => records.admit().await,
        _ => Err(ErrorCode::InvalidRequiredAcks.into()),
    };
    let now = wall_clock();
    let mut turn_started = None;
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
                Ok(topic) => {
                    topic.append(data.index, data.records, cx.version >= 7, now, transaction)
                }
                Err(refusal) => Err(refusal.clone().into()),
            };
            let costly = written.as_ref().map_or(true, |written| written.compressed);
            response.partition_responses.push(match &written {
                Ok(written) => accepted(data.index, written),
                Err(invalid) => refused(data.index, invalid),
            });
            awaited.push(written.ok().map(|written| (written.partition, written.end)));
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
        awaited,
    }
}

impl Placed {
    pub fn is_all_accepted(&self) -> bool {
        self.awaited.iter().all(Option::is_some)
    }

    pub async fn committed(mut self) -> ProduceResponse {
        let topics = self.response.responses.iter_mut();
        let mut responses = topics.flat_map(|topic| &mut topic.partition_responses);
        for awaited in &self.awaited {
            let response = responses.next().expect("one for each");
            if let Some((partition, end)) = awaited
                && let Err(refusal) = partition.reached(*end).await
            {
                *response = refused(response.index, &refusal.into());
            }
        }
        self.response
    }
}

fn accepted(index: i32, written: &Written) -> PartitionProduceResponse {
    PartitionProduceResponse::default()
        .with_index(index)
        .with_base_offset(written.base.to_wire())
        .with_log_append_time_ms(written.append_time.unwrap_or(Timestamp::NONE).0)
        .with_log_start_offset(written.log_start.to_wire())
}

fn refused(index: i32, invalid: &Invalid) -> PartitionProduceResponse {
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
        .with_record_errors(records.collect())
}
