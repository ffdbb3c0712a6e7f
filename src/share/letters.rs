//! Dead letters, with the headers of KIP-1191.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Dead;
use crate::coordinator::group::share::Cause;
use crate::record::{Batch, BatchBuilder, Corrupt, Record, RecordHeader};
use crate::types::{Codec, Offset, Timestamp};

const TOPIC: &str = "__dlq.errors.topic";
const PARTITION: &str = "__dlq.errors.partition";
const OFFSET: &str = "__dlq.errors.offset";
const GROUP: &str = "__dlq.errors.group";
const DELIVERIES: &str = "__dlq.errors.delivery.count";
const MESSAGE: &str = "__dlq.errors.message";

/// The most that a record takes in a batch, beside its key, its value and its headers' text.
const FRAMING_BYTES: usize = 64;

/// Whose records they were.
pub struct Origin {
    pub group: Arc<str>,
    pub topic: Arc<str>,
    pub partition: i32,
}

/// What a dead letter says of its record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Letter {
    /// Its own place in the dead-letter topic.
    pub at: Offset,
    pub written_at: Timestamp,
    pub topic: String,
    pub partition: i32,
    pub offset: Offset,
}

/// One batch of letters, in order of their records.
pub struct Bundle {
    origin: Origin,
    bytes_max: usize,
    now: Timestamp,
    batch: BatchBuilder,
    /// The records that it has letters for.
    covered: Vec<Range<Offset>>,
}

impl Bundle {
    pub fn new(origin: Origin, bytes_max: usize, now: Timestamp) -> Self {
        Self {
            origin,
            bytes_max,
            now,
            batch: BatchBuilder::new(Codec::None),
            covered: Vec::new(),
        }
    }

    /// Writes as many letters as fit. A record that is among the `originals` is copied, unless its
    /// letter would then be too large. One that lies beyond them is left for the next bundle.
    pub fn fill(&mut self, dead: &[(Offset, Dead)], originals: &[Batch]) -> Result<(), Corrupt> {
        let mut dead = dead.iter().copied().peekable();
        for batch in originals {
            let end = batch.header().next_offset();
            if dead.peek().is_none_or(|&(offset, _)| offset >= end) {
                continue;
            }
            let records = batch.records()?;
            let records = records.iter().collect::<Result<Vec<_>, _>>()?;
            while let Some((offset, dead)) = dead.next_if(|&(offset, _)| offset < end) {
                let found = records.binary_search_by_key(&offset, |record| record.offset);
                if !self.push(offset, dead, found.ok().map(|at| &records[at])) {
                    return Ok(());
                }
            }
        }
        if originals.is_empty() {
            dead.all(|(offset, dead)| self.push(offset, dead, None));
        }
        Ok(())
    }

    /// `false` if it is full.
    fn push(&mut self, offset: Offset, dead: Dead, original: Option<&Record>) -> bool {
        let numbers = [
            self.origin.partition.to_string(),
            offset.to_string(),
            dead.deliveries.to_string(),
        ];
        let message = match dead.cause {
            Cause::Rejected => "Offset rejected by client.",
            Cause::TooManyDeliveries => "Offset delivery count exceeded the threshold.",
        };
        let texts = [
            (TOPIC, &*self.origin.topic),
            (PARTITION, numbers[0].as_str()),
            (OFFSET, numbers[1].as_str()),
            (GROUP, &*self.origin.group),
            (DELIVERIES, numbers[2].as_str()),
            (MESSAGE, message),
        ];
        let mut copy = original.map_or([None; 2], |record| [record.key, record.value]);
        let bytes = texts.iter().map(|(key, value)| key.len() + value.len());
        let bytes = bytes.chain(copy.iter().flatten().map(|field| field.len()));
        if self.batch.size() + FRAMING_BYTES + bytes.sum::<usize>() > self.bytes_max {
            if !self.batch.is_empty() {
                return false;
            }
            copy = [None; 2];
        }
        let headers = texts.map(|(key, value)| RecordHeader {
            key: key.as_bytes(),
            value: Some(value.as_bytes()),
        });
        self.batch.push(self.now, copy[0], copy[1], &headers);
        match self.covered.last_mut() {
            Some(last) if last.end == offset => last.end = offset + 1,
            _ => self.covered.push(offset..offset + 1),
        }
        true
    }

    pub fn finish(self) -> (Batch, Vec<Range<Offset>>) {
        (self.batch.finish(), self.covered)
    }
}

/// The letters of `group` that lie at `offsets` of a dead-letter topic. Anything else may be there.
pub fn read(
    group: &str,
    batches: &[Batch],
    offsets: Range<Offset>,
) -> Result<Vec<Letter>, Corrupt> {
    let mut letters = Vec::new();
    for batch in batches.iter().filter(|batch| !batch.header().is_control()) {
        for record in batch.records()?.iter() {
            let record = record?;
            if offsets.contains(&record.offset) && text(&record, GROUP) == Some(group) {
                letters.extend(letter(&record));
            }
        }
    }
    Ok(letters)
}

fn letter(record: &Record) -> Option<Letter> {
    Some(Letter {
        at: record.offset,
        written_at: record.timestamp,
        topic: text(record, TOPIC)?.to_owned(),
        partition: text(record, PARTITION)?.parse().ok()?,
        offset: Offset::from_wire(text(record, OFFSET)?.parse().ok()?)?,
    })
}

fn text<'a>(record: &Record<'a>, key: &str) -> Option<&'a str> {
    let header = record.headers().find(|it| it.key == key.as_bytes())?;
    str::from_utf8(header.value?).ok()
}
