//! A consumer group's records, in Kafka's schemas so that its tools read them.
//!
//! A key is its type, the group and for three of them the member, as in [`super::super::record`].
//! A value is version 0 with compact strings and arrays, and each structure ends in tagged fields.
//!
//! ```text
//! 3 epoch             epoch:i32
//! 5 member profile    instance_id:string? rack:string? client_id:string client_host:string
//!                     topics:[string] pattern:string? rebalance_ms:i32 assignor:string?
//!                     tags: 0 present=1:i8 {session_ms:i32 protocols:[name:string metadata:bytes]}
//! 6 assignment epoch  epoch:i32, tags: 0 assigned_at:i64
//! 7 member target     [topic:uuid partitions:[i32]]
//! 8 member holding    epoch:i32 previous_epoch:i32 progress:i8 assigned:held revoking:held
//!   held              [topic:uuid partitions:[i32], tags: 0 since:[i32]]
//! 11 share epoch      epoch:i32, which a share group has in place of 3
//! ```

use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use uuid::Uuid;

use super::members::{Classic, Profile};
use super::reconcile::{Held, Holding, Progress};
use super::subscription::Subscription;
use crate::config::Assignor;
use crate::coordinator::fields::{Malformed, Reader, Writer};
use crate::coordinator::group::shares::Share;
use crate::coordinator::runtime::Records;
use crate::types::{PartitionId, Timestamp, TopicId};

const VERSION: i16 = 0;

/// One type of value.
pub trait Value: Sized {
    const KEY: i16;

    /// Writes the fields, up to and including the tagged ones.
    fn encode(&self, out: &mut Vec<u8>);

    fn decode(fields: &mut Reader) -> Result<Self, Malformed>;
}

/// A value of `None` deletes its key.
pub fn write<V: Value>(names: &[&str], value: Option<&V>, records: &mut Records) {
    let key = |out: &mut Vec<u8>| {
        out.put_i16(V::KEY);
        names.iter().for_each(|name| out.put_string(name));
    };
    records.push(key, |out| {
        if let Some(value) = value {
            out.put_i16(VERSION);
            value.encode(out);
        }
    });
}

pub fn read<V: Value>(value: Option<&[u8]>) -> Result<Option<V>, Malformed> {
    let decode = |mut fields: Reader| match fields.i16()? {
        VERSION => V::decode(&mut fields),
        _ => Err(Malformed),
    };
    value.map(Reader).map(decode).transpose()
}

pub fn erase_member(group: &str, member: &str, records: &mut Records) {
    write::<Holding>(&[group, member], None, records);
    write::<Share>(&[group, member], None, records);
    write::<Profile>(&[group, member], None, records);
}

#[derive(Debug)]
pub struct Epoch(pub i32);

impl Value for Epoch {
    const KEY: i16 = 3;

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i32(self.0);
        put_tag(out, None);
    }

    fn decode(fields: &mut Reader) -> Result<Self, Malformed> {
        fields.i32().map(Self)
    }
}

#[derive(Debug)]
pub struct ShareEpoch(pub Epoch);

impl Value for ShareEpoch {
    const KEY: i16 = 11;

    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }

    fn decode(fields: &mut Reader) -> Result<Self, Malformed> {
        Epoch::decode(fields).map(Self)
    }
}

#[derive(Debug)]
pub struct AssignmentEpoch(pub i32, pub Timestamp);

impl Value for AssignmentEpoch {
    const KEY: i16 = 6;

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i32(self.0);
        put_tag(out, Some(&self.1.0.to_be_bytes()));
    }

    fn decode(fields: &mut Reader) -> Result<Self, Malformed> {
        let epoch = fields.i32()?;
        let assigned_at = tag(fields)?.map_or(Ok(0), |mut field| field.i64())?;
        Ok(Self(epoch, Timestamp(assigned_at)))
    }
}

impl Value for Profile {
    const KEY: i16 = 5;

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_nullable_compact_string(self.instance_id.as_deref());
        out.put_nullable_compact_string(self.rack.as_deref());
        out.put_compact_string(&self.client_id);
        out.put_compact_string(&self.client_host);
        put_array(out, &self.subscription.names, |out, name| {
            out.put_compact_string(name);
        });
        out.put_compact_string(self.subscription.pattern.as_deref().unwrap_or_default());
        out.put_length(self.rebalance_timeout.as_millis() as usize);
        out.put_nullable_compact_string(self.assignor.map(Assignor::name));
        put_tag(out, self.classic.as_ref().map(Classic::encode).as_deref());
    }

    fn decode(fields: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self {
            instance_id: fields.nullable_compact_string()?.map(Arc::from),
            rack: fields.nullable_compact_string()?.map(Arc::from),
            client_id: fields.compact_string()?.into(),
            client_host: fields.compact_string()?.into(),
            subscription: Arc::new(Subscription::new(
                array(fields, Reader::compact_string)?,
                fields.nullable_compact_string()?,
            )),
            rebalance_timeout: Duration::from_millis(fields.length()? as u64),
            assignor: fields.nullable_compact_string()?.and_then(Assignor::named),
            classic: tag(fields)?.map(Classic::decode).transpose()?,
        })
    }
}

impl Classic {
    const PRESENT: u8 = 1;

    fn encode(&self) -> Vec<u8> {
        let mut out = vec![Self::PRESENT];
        out.put_length(self.session_timeout.as_millis() as usize);
        put_array(&mut out, &self.protocols, |out, (name, metadata)| {
            out.put_compact_string(name);
            out.put_unsigned_varint(metadata.len() + 1);
            out.put_slice(metadata);
            put_tag(out, None);
        });
        put_tag(&mut out, None);
        out
    }

    fn decode(mut fields: Reader) -> Result<Self, Malformed> {
        let [Self::PRESENT] = fields.array()? else {
            return Err(Malformed);
        };
        let session_timeout = Duration::from_millis(fields.length()? as u64);
        let protocols = array(&mut fields, |fields| {
            let (name, length) = (fields.compact_string()?, fields.compact_length()?);
            let metadata = Bytes::copy_from_slice(fields.take(length)?);
            tag(fields).and(Ok((name.into(), metadata)))
        })?;
        Ok(Self {
            session_timeout,
            protocols,
        })
    }
}

impl Value for Share {
    const KEY: i16 = 7;

    fn encode(&self, out: &mut Vec<u8>) {
        put_topics(out, self, None);
        put_tag(out, None);
    }

    fn decode(fields: &mut Reader) -> Result<Self, Malformed> {
        Ok(topics(fields)?.into_keys().collect())
    }
}

impl Value for Holding {
    const KEY: i16 = 8;

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i32(self.epoch);
        out.put_i32(self.previous_epoch);
        out.put_u8(self.progress as u8);
        for held in [&self.assigned, &self.revoking] {
            put_topics(out, &held.keys().copied().collect(), Some(held));
        }
        put_tag(out, None);
    }

    fn decode(fields: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self {
            epoch: fields.i32()?,
            previous_epoch: fields.i32()?,
            progress: match fields.array()? {
                [0] => Progress::Stable,
                [1] => Progress::Revoking,
                [2] => Progress::Waiting,
                _ => return Err(Malformed),
            },
            assigned: topics(fields)?,
            revoking: topics(fields)?,
        })
    }
}

fn put_topics(out: &mut Vec<u8>, share: &Share, held: Option<&Held>) {
    let topics = Vec::from_iter(share.by_topic());
    put_array(out, &topics, |out, (topic, partitions)| {
        out.put_slice(topic.0.as_bytes());
        put_array(out, partitions, |out, it| out.put_i32(it.index));
        let since = held.map(|held| {
            let mut since = Vec::new();
            put_array(&mut since, partitions, |out, it| out.put_i32(held[it]));
            since
        });
        put_tag(out, since.as_deref());
    });
}

fn topics(fields: &mut Reader) -> Result<Held, Malformed> {
    let mut held = Held::new();
    for _ in 0..fields.compact_length()? {
        let topic = TopicId(Uuid::from_bytes(fields.array()?));
        let indexes = array(fields, Reader::i32)?;
        let since = tag(fields)?.map(|mut field| array(&mut field, Reader::i32));
        let since = since.transpose()?.into_iter().flatten();
        let partitions = (indexes.into_iter()).map(|index| PartitionId { topic, index });
        held.extend(partitions.zip(since.chain(std::iter::repeat(0))));
    }
    Ok(held)
}

fn put_array<T>(out: &mut Vec<u8>, items: &[T], put: impl Fn(&mut Vec<u8>, &T)) {
    out.put_unsigned_varint(items.len() + 1);
    items.iter().for_each(|item| put(out, item));
}

fn array<'a, T>(
    fields: &mut Reader<'a>,
    item: impl Fn(&mut Reader<'a>) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    let length = fields.compact_length()?;
    (0..length).map(|_| item(fields)).collect()
}

/// Ends a structure. None of them has a tag other than 0.
fn put_tag(out: &mut Vec<u8>, field: Option<&[u8]>) {
    out.put_unsigned_varint(usize::from(field.is_some()));
    field.inspect(|field| out.put_tagged_field(0, field));
}

fn tag<'a>(fields: &mut Reader<'a>) -> Result<Option<Reader<'a>>, Malformed> {
    let mut found = None;
    fields.tagged_fields(|tag, field| {
        if tag == 0 {
            found = Some(field);
        }
        Ok(())
    })?;
    Ok(found)
}
