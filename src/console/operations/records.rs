//! Finding records, and sending one.

use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Context;
use crate::client::{Producer, partition_of};
use crate::diagnosis::TopicPartition;
use crate::env::wall_clock;
use crate::operator::browse::{self, Finds, Found, Search};
use crate::operator::json_line::JsonLine;
use crate::operator::topics::check_partition;
use crate::record::BatchBuilder;
use crate::types::{Codec, Offset};

#[derive(Deserialize)]
pub(super) struct Single {
    topic: Arc<str>,
    partition: i32,
    offset: Offset,
}

#[derive(Deserialize)]
pub(super) struct Outgoing {
    topic: String,
    record: JsonLine<'static>,
}

pub(super) async fn find(cx: &Context, search: Search) -> Result<Finds> {
    browse::find(&cx.cluster, &search).await
}

pub(super) async fn single(cx: &Context, it: Single) -> Result<Found> {
    let id = TopicPartition::new(&it.topic, it.partition);
    browse::single(&cx.cluster, id, it.offset).await
}

pub(super) async fn send(cx: &Context, Outgoing { topic, record }: Outgoing) -> Result<Value> {
    let topic = cx.cluster.topic(&topic).await?;
    let (key, value) = (record.key.as_deref(), record.value.as_deref());
    let by_key = key.map(|key| partition_of(key, topic.partitions().end));
    let partition =
        (record.partition.or(by_key)).unwrap_or_else(|| fastrand::i32(topic.partitions()));
    check_partition(&topic, partition)?;

    let mut batch = BatchBuilder::new(Codec::None);
    let time = record.time().unwrap_or_else(wall_clock);
    batch.push(time, key, value, &record.record_headers());
    let mut producer = Producer::new(cx.cluster.clone(), &topic.name);
    let written = producer.send([(partition, batch)].into()).await?;
    Ok(json!({ "partition": partition, "offset": written.get(&partition) }))
}
