//! The records of `__transaction_state`, in Kafka's schemas so that its tools read them.
//!
//! ```text
//! key    type=0:i16 transactional_id:string
//! value  version=1:i16 producer_id:i64 epoch:i16 timeout_ms:i32 state:i8
//!        topics:compact[name:compact_string partitions:compact[i32] tags] updated:i64 started:i64
//!        tags: 1 next_producer_id:i64, 20000 previous_producer_id:i64 previous_epoch:i16
//! ```
//!
//! Tag 20000 is ours, and Kafka's readers skip it. Kafka keeps the previous epoch in memory only.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;

use crate::coordinator::fields::{Malformed, Reader, Writer};
use crate::coordinator::runtime::Records;
use crate::record::Outcome;
use crate::types::{ProducerId, ProducerIdAndEpoch, Timestamp};

const KEY_TYPE: i16 = 0;
const VERSION: i16 = 1;
const NEXT_ID_TAG: usize = 1;
const PREVIOUS_TAG: usize = 20_000;

/// Topic names and partitions.
pub type Partitions = BTreeSet<(Arc<str>, i32)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// The producer has begun no transaction.
    Empty,
    Ongoing,
    /// It is decided, and its markers are being written.
    Prepare(Outcome),
    Complete(Outcome),
}

impl State {
    /// As Kafka spells them, in the order of its numbers for them.
    const NAMED: [(Self, &str); 6] = [
        (Self::Empty, "Empty"),
        (Self::Ongoing, "Ongoing"),
        (Self::Prepare(Outcome::Commit), "PrepareCommit"),
        (Self::Prepare(Outcome::Abort), "PrepareAbort"),
        (Self::Complete(Outcome::Commit), "CompleteCommit"),
        (Self::Complete(Outcome::Abort), "CompleteAbort"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self.number()].1
    }

    pub fn named(name: &str) -> Option<Self> {
        let found = Self::NAMED.iter().find(|(_, known)| *known == name);
        found.map(|(state, _)| *state)
    }

    pub(super) fn is_idle(self) -> bool {
        matches!(self, Self::Empty | Self::Complete(_))
    }

    fn number(self) -> usize {
        let number = Self::NAMED.iter().position(|(state, _)| *state == self);
        number.expect("every state has a name")
    }
}

/// A transactional id's producer, and its latest transaction.
#[derive(Clone, Debug, PartialEq)]
pub struct Transaction {
    /// While markers are written, with the epoch that they carry.
    pub producer: ProducerIdAndEpoch,
    /// What the producer had before, if it may not have heard of the change.
    pub(super) previous: Option<ProducerIdAndEpoch>,
    /// The id that it moves to once the markers are written, having used up its epochs.
    pub(super) next_id: Option<ProducerId>,
    pub timeout: Duration,
    pub state: State,
    pub partitions: Partitions,
    pub started: Timestamp,
    pub(super) updated: Timestamp,
}

impl Transaction {
    pub(super) fn new(producer: ProducerIdAndEpoch) -> Self {
        Self {
            producer,
            previous: None,
            next_id: None,
            timeout: Duration::ZERO,
            state: State::Empty,
            partitions: Partitions::new(),
            started: Timestamp::NONE,
            updated: Timestamp::NONE,
        }
    }

    /// The id and epoch of the producer's next transaction.
    pub(super) fn holder(&self) -> ProducerIdAndEpoch {
        (self.next_id).map_or(self.producer, |id| ProducerIdAndEpoch { id, epoch: 0 })
    }

    /// Its partitions, topic by topic.
    pub fn topics(&self) -> Vec<(&str, Vec<i32>)> {
        let mut topics: Vec<(&str, Vec<i32>)> = Vec::new();
        for (name, index) in &self.partitions {
            match topics.last_mut() {
                Some((last, indexes)) if *last == &**name => indexes.push(*index),
                _ => topics.push((name, vec![*index])),
            }
        }
        topics
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i16(VERSION);
        out.put_i64(self.producer.id.0);
        out.put_i16(self.producer.epoch);
        out.put_length(self.timeout.as_millis() as usize);
        out.put_u8(self.state.number() as u8);
        let topics = self.topics();
        out.put_unsigned_varint(topics.len() + 1);
        for (name, indexes) in topics {
            out.put_compact_string(name);
            out.put_unsigned_varint(indexes.len() + 1);
            indexes.into_iter().for_each(|index| out.put_i32(index));
            out.put_unsigned_varint(0);
        }
        out.put_i64(self.updated.0);
        out.put_i64(self.started.0);
        let tags = usize::from(self.next_id.is_some()) + usize::from(self.previous.is_some());
        out.put_unsigned_varint(tags);
        if let Some(id) = self.next_id {
            out.put_tagged_field(NEXT_ID_TAG, &id.0.to_be_bytes());
        }
        if let Some(ProducerIdAndEpoch { id, epoch }) = self.previous {
            let field = [&id.0.to_be_bytes()[..], &epoch.to_be_bytes()].concat();
            out.put_tagged_field(PREVIOUS_TAG, &field);
        }
    }

    fn decode(mut value: Reader) -> Result<Self, Malformed> {
        if value.i16()? != VERSION {
            return Err(Malformed);
        }
        let mut transaction = Self::new(read_producer(&mut value)?);
        transaction.timeout = Duration::from_millis(value.length()? as u64);
        let [state] = value.array()?;
        transaction.state = State::NAMED.get(usize::from(state)).ok_or(Malformed)?.0;
        for _ in 1..value.unsigned_varint()? {
            let name = Arc::<str>::from(value.compact_string()?);
            for _ in 1..value.unsigned_varint()? {
                transaction.partitions.insert((name.clone(), value.i32()?));
            }
            value.tagged_fields(|_, _| Ok(()))?;
        }
        transaction.updated = Timestamp(value.i64()?);
        transaction.started = Timestamp(value.i64()?);
        value.tagged_fields(|tag, mut field| {
            match tag {
                NEXT_ID_TAG => transaction.next_id = ProducerId::from_wire(field.i64()?),
                PREVIOUS_TAG => transaction.previous = Some(read_producer(&mut field)?),
                _ => {}
            }
            Ok(())
        })?;
        Ok(transaction)
    }
}

fn read_producer(value: &mut Reader) -> Result<ProducerIdAndEpoch, Malformed> {
    Ok(ProducerIdAndEpoch {
        id: ProducerId(value.i64()?),
        epoch: value.i16()?,
    })
}

/// No transaction deletes the id.
pub fn write(id: &str, transaction: Option<&Transaction>, records: &mut Records) {
    let key = |out: &mut Vec<u8>| {
        out.put_i16(KEY_TYPE);
        out.put_string(id);
    };
    records.push(key, |out| transaction.iter().for_each(|it| it.encode(out)));
}

/// `None` for a type of record that a later release added.
pub fn decode<'a>(
    key: &'a [u8],
    value: Option<&[u8]>,
) -> Result<Option<(&'a str, Option<Transaction>)>, Malformed> {
    let mut key = Reader(key);
    if key.i16()? != KEY_TYPE {
        return Ok(None);
    }
    let transaction = value.map(Reader).map(Transaction::decode).transpose()?;
    Ok(Some((key.string()?, transaction)))
}
