//! The records of `__consumer_offsets`, in Kafka's schemas so that its tools read them.
//!
//! ```text
//! offset key    type=1:i16 group:string topic:string partition:i32
//! offset value  version=4:i16 offset:i64 leader_epoch:i32 metadata:compact_string committed_at:i64
//!               tags: 0 topic_id:uuid, 20000 expires_at:i64
//! group key     type=2:i16 group:string
//! group value   version=3:i16 protocol_type:string generation:i32 protocol:string? leader:string?
//!               changed_at:i64 members:[id:string instance_id:string? client_id:string
//!               client_host:string rebalance_ms:i32 session_ms:i32 metadata:bytes assignment:bytes]
//! ```
//!
//! Tag 20000 is ours, and Kafka's readers skip it. Kafka stores a commit that names its own
//! retention in version 1, which has no room for the topic id.

use std::time::Duration;

use bytes::BufMut;
use uuid::Uuid;

use crate::coordinator::fields::{Malformed, Reader, Writer};
use crate::coordinator::runtime::Records;
use crate::types::{LeaderEpoch, Timestamp, TopicId};

const OFFSET_KEY: i16 = 1;
const GROUP_KEY: i16 = 2;
const OFFSET_VERSION: i16 = 4;
const GROUP_VERSION: i16 = 3;
const TOPIC_ID_TAG: usize = 0;
const EXPIRES_AT_TAG: usize = 20_000;

/// A value of `None` deletes its key.
#[derive(Debug, PartialEq)]
pub enum Record<'a> {
    Offset(OffsetKey<'a>, Option<Committed>),
    Group(&'a str, Option<StoredGroup<'a>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OffsetKey<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub partition: i32,
}

/// A group's position in one partition.
#[derive(Clone, Debug, PartialEq)]
pub struct Committed {
    /// Whatever the client sent: it is not checked against the log, and may be negative.
    pub offset: i64,
    pub leader_epoch: Option<LeaderEpoch>,
    pub metadata: Box<str>,
    pub committed_at: Timestamp,
    /// Set by clients that ask for a retention of their own.
    pub expires_at: Option<Timestamp>,
    pub topic_id: TopicId,
}

#[derive(Debug, PartialEq)]
pub struct StoredGroup<'a> {
    pub protocol_type: &'a str,
    pub generation: i32,
    pub protocol: Option<&'a str>,
    pub leader: Option<&'a str>,
    pub changed_at: Timestamp,
    pub members: Vec<StoredMember<'a>>,
}

#[derive(Debug, PartialEq)]
pub struct StoredMember<'a> {
    pub id: &'a str,
    pub instance_id: Option<&'a str>,
    pub client_id: &'a str,
    pub client_host: &'a str,
    pub rebalance_timeout: Duration,
    pub session_timeout: Duration,
    pub metadata: &'a [u8],
    pub assignment: &'a [u8],
}

impl<'a> Record<'a> {
    pub fn write(&self, records: &mut Records) {
        records.push(|key| self.encode_key(key), |value| self.encode_value(value));
    }

    /// `None` for any other type of record.
    pub fn decode(key: &'a [u8], value: Option<&'a [u8]>) -> Result<Option<Self>, Malformed> {
        let (mut key, value) = (Reader(key), value.map(Reader));
        Ok(match key.i16()? {
            OFFSET_KEY => {
                let key = OffsetKey {
                    group: key.string()?,
                    topic: key.string()?,
                    partition: key.i32()?,
                };
                Some(Self::Offset(key, value.map(Committed::decode).transpose()?))
            }
            GROUP_KEY => {
                let value = value.map(StoredGroup::decode).transpose()?;
                Some(Self::Group(key.string()?, value))
            }
            _ => None,
        })
    }

    fn encode_key(&self, out: &mut Vec<u8>) {
        match self {
            Self::Offset(key, _) => {
                out.put_i16(OFFSET_KEY);
                out.put_string(key.group);
                out.put_string(key.topic);
                out.put_i32(key.partition);
            }
            Self::Group(group, _) => {
                out.put_i16(GROUP_KEY);
                out.put_string(group);
            }
        }
    }

    fn encode_value(&self, out: &mut Vec<u8>) {
        match self {
            Self::Offset(_, Some(committed)) => committed.encode(out),
            Self::Group(_, Some(group)) => group.encode(out),
            Self::Offset(_, None) | Self::Group(_, None) => {}
        }
    }
}

impl Committed {
    /// The most that an offset record holds beside its group, topic and metadata.
    pub(super) const OVERHEAD_BYTES: usize = 66;

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i16(OFFSET_VERSION);
        out.put_i64(self.offset);
        out.put_i32(LeaderEpoch::to_wire(self.leader_epoch));
        out.put_compact_string(&self.metadata);
        out.put_i64(self.committed_at.0);
        out.put_unsigned_varint(1 + usize::from(self.expires_at.is_some()));
        out.put_tagged_field(TOPIC_ID_TAG, self.topic_id.0.as_bytes());
        if let Some(expires_at) = self.expires_at {
            out.put_tagged_field(EXPIRES_AT_TAG, &expires_at.0.to_be_bytes());
        }
    }

    fn decode(mut value: Reader) -> Result<Self, Malformed> {
        if value.i16()? != OFFSET_VERSION {
            return Err(Malformed);
        }
        let mut committed = Self {
            offset: value.i64()?,
            leader_epoch: LeaderEpoch::from_wire(value.i32()?),
            metadata: value.compact_string()?.into(),
            committed_at: Timestamp(value.i64()?),
            expires_at: None,
            topic_id: TopicId(Uuid::nil()),
        };
        value.tagged_fields(|tag, mut field| {
            match tag {
                TOPIC_ID_TAG => committed.topic_id = TopicId(Uuid::from_bytes(field.array()?)),
                EXPIRES_AT_TAG => committed.expires_at = Some(Timestamp(field.i64()?)),
                _ => {}
            }
            Ok(())
        })?;
        Ok(committed)
    }
}

impl<'a> StoredGroup<'a> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i16(GROUP_VERSION);
        out.put_string(self.protocol_type);
        out.put_i32(self.generation);
        out.put_nullable_string(self.protocol);
        out.put_nullable_string(self.leader);
        out.put_i64(self.changed_at.0);
        out.put_length(self.members.len());
        for member in &self.members {
            out.put_string(member.id);
            out.put_nullable_string(member.instance_id);
            out.put_string(member.client_id);
            out.put_string(member.client_host);
            out.put_length(member.rebalance_timeout.as_millis() as usize);
            out.put_length(member.session_timeout.as_millis() as usize);
            out.put_byte_array(member.metadata);
            out.put_byte_array(member.assignment);
        }
    }

    fn decode(mut value: Reader<'a>) -> Result<Self, Malformed> {
        if value.i16()? != GROUP_VERSION {
            return Err(Malformed);
        }
        let mut group = Self {
            protocol_type: value.string()?,
            generation: value.i32()?,
            protocol: value.nullable_string()?,
            leader: value.nullable_string()?,
            changed_at: Timestamp(value.i64()?),
            members: Vec::new(),
        };
        for _ in 0..value.length()? {
            group.members.push(StoredMember {
                id: value.string()?,
                instance_id: value.nullable_string()?,
                client_id: value.string()?,
                client_host: value.string()?,
                rebalance_timeout: Duration::from_millis(value.length()? as u64),
                session_timeout: Duration::from_millis(value.length()? as u64),
                metadata: value.bytes()?,
                assignment: value.bytes()?,
            });
        }
        Ok(group)
    }
}
