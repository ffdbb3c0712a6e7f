//! The part of Produce that involves a coordinator. v11 adds TRANSACTION_ABORTABLE; from v12 a
//! batch adds its partition to the transaction.

use kafka_protocol::messages::ProduceRequest;

use super::{is_passing, write_error};
use crate::api::Context;
use crate::broker::transactions::Enlisted;
use crate::broker::{Broker, TopicRef};
use crate::coordinator::transaction::{Enlisting, Partitions};
use crate::record::Header;
use crate::types::{ErrorCode, Refusal, TopicId};

/// Enlists the partitions of a request's transactional batches. With none to write, the coordinator
/// is not asked, and the refusal is for a partition that has been created since.
pub async fn enlist(
    broker: &Broker,
    cx: &Context,
    id: &str,
    request: &ProduceRequest,
) -> Result<Enlisted, Refusal> {
    broker.transactions.check_producer(&cx.principal, id)?;
    let (mut producer, mut partitions) = (None, Partitions::new());
    for topic in &request.topic_data {
        let named = match cx.version {
            ..13 => TopicRef::Name(&topic.name),
            13.. => TopicRef::Id(TopicId(topic.topic_id)),
        };
        let Ok(writable) = broker.records.writable(&cx.principal, named) else {
            continue;
        };
        for data in &topic.partition_data {
            if let Some(Ok(header)) = data.records.as_deref().map(Header::parse)
                && let Some(writer) = header.producer().filter(|_| header.is_transactional())
            {
                producer.get_or_insert(writer.id_and_epoch());
                partitions.extend(writable.partition(data.index));
            }
        }
    }
    let enlisting = match cx.version {
        ..12 => Enlisting::Verify,
        12.. => Enlisting::Add,
    };
    let producer = producer.filter(|_| !partitions.is_empty());
    let producer = producer.ok_or(ErrorCode::UnknownTopicOrPartition)?;
    let enlisted = (broker.transactions).enlist(&cx.principal, id, producer, partitions, enlisting);
    enlisted.await.map_err(|error| refusal(error, cx.version))
}

fn refusal(error: ErrorCode, version: i16) -> Refusal {
    let reason = format!("the transaction's coordinator answered {error}");
    match is_passing(error) {
        // Every client retries this one, and none expects a coordinator's error here.
        true => Refusal::new(ErrorCode::NotEnoughReplicas, reason),
        false => Refusal::new(write_error(error, version >= 11), reason),
    }
}
