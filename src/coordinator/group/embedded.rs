//! The bytes in which classic consumers speak to their leader. Later versions only add fields.
//!
//! ```text
//! subscription  version:i16 topics:[string] user_data:bytes?
//!               from 1 owned:partitions, from 2 generation:i32, from 3 rack:string?
//! assignment    version:i16 assigned:partitions user_data:bytes?
//! partitions    [topic:string [index:i32]]
//! ```

use bytes::{BufMut, Bytes};

use super::shares::{Share, TopicShare};
use crate::coordinator::fields::{Malformed, Reader, Writer};
use crate::metadata::Image;
use crate::types::PartitionId;

/// The protocol type of consumers, the only one whose metadata we can read.
pub const CONSUMER: &str = "consumer";

pub struct Subscription<'a> {
    pub topics: Vec<&'a str>,
    /// What a cooperative consumer goes on reading while it rejoins.
    pub owned: Share,
    pub rack: Option<&'a str>,
}

impl<'a> Subscription<'a> {
    pub fn decode(bytes: &'a [u8], image: &Image) -> Result<Self, Malformed> {
        let mut fields = Reader(bytes);
        let version = fields.i16()?;
        let mut subscription = Self {
            topics: strings(&mut fields)?,
            owned: Share::default(),
            rack: None,
        };
        user_data(&mut fields)?;
        if version >= 1 {
            subscription.owned = partitions(&mut fields, image)?;
        }
        if version >= 3 {
            fields.i32()?;
            subscription.rack = fields.nullable_string()?;
        }
        Ok(subscription)
    }

    /// Reads no further than the topics.
    pub fn topics(bytes: &[u8]) -> Result<Vec<&str>, Malformed> {
        let mut fields = Reader(bytes);
        fields.i16()?;
        strings(&mut fields)
    }

    /// Whether all these list their topics in the very same bytes, which takes no decoding.
    pub fn are_alike(mut all: impl Iterator<Item = &'a [u8]>) -> bool {
        let Some(first) = all.next() else { return true };
        let mut fields = Reader(first);
        if fields.i16().and_then(|_| strings(&mut fields)).is_err() {
            return false;
        }
        let topics = size_of::<i16>()..first.len() - fields.0.len();
        all.all(|other| other.get(topics.clone()) == first.get(topics.clone()))
    }
}

#[derive(Default)]
pub struct Assignment<'a> {
    pub partitions: Share,
    pub user_data: &'a [u8],
}

impl<'a> Assignment<'a> {
    /// A member that the leader left out has no bytes at all.
    pub fn decode(bytes: &'a [u8], image: &Image) -> Result<Self, Malformed> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let mut fields = Reader(bytes);
        fields.i16()?;
        Ok(Self {
            partitions: partitions(&mut fields, image)?,
            user_data: user_data(&mut fields)?,
        })
    }

    pub fn encode(topics: &[TopicShare]) -> Bytes {
        let mut out = Vec::new();
        out.put_i16(0);
        out.put_length(topics.len());
        for topic in topics {
            out.put_string(&topic.name);
            out.put_length(topic.partitions.len());
            topic.partitions.iter().for_each(|&it| out.put_i32(it));
        }
        out.put_i32(-1);
        out.into()
    }
}

fn strings<'a>(fields: &mut Reader<'a>) -> Result<Vec<&'a str>, Malformed> {
    (0..fields.length()?).map(|_| fields.string()).collect()
}

fn user_data<'a>(fields: &mut Reader<'a>) -> Result<&'a [u8], Malformed> {
    let length = usize::try_from(fields.i32()?).unwrap_or(0);
    fields.take(length)
}

/// Leaves out those that do not exist.
fn partitions(fields: &mut Reader, image: &Image) -> Result<Share, Malformed> {
    let mut all = Vec::new();
    for _ in 0..fields.length()? {
        let topic = image.topic(fields.string()?);
        for _ in 0..fields.length()? {
            let index = fields.i32()?;
            let found = topic.filter(|topic| topic.partition(index).is_some());
            all.extend(found.map(|topic| PartitionId {
                topic: topic.id,
                index,
            }));
        }
    }
    Ok(Share::from_iter(all))
}
