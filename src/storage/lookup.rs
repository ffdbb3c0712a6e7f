//! Finding a record by its timestamp.

use super::index::{INTERVAL_BYTES, Target};
use super::log::Log;
use super::read::{SCAN_BYTES, judge};
use super::{Error, Patience, Storage, Wanted};
use crate::record::Batch;
use crate::types::{Codec, Offset, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub offset: Offset,
    pub timestamp: Timestamp,
}

impl Storage {
    /// The first record before `until` whose timestamp is at or after `time`.
    pub fn find_time(
        &self,
        log: &Log,
        time: Timestamp,
        until: Offset,
        patience: Patience,
    ) -> Result<Option<Found>, Error> {
        let mut from = Offset::ZERO;
        loop {
            let state = log.state.lock();
            state.usable()?;
            from = from.max(state.ledger.start);
            let mut segments = state.segments_from(from).iter();
            let segment = segments.find(|segment| segment.summary.max_timestamp >= time);
            let Some(segment) = segment.filter(|_| from < until) else {
                return Ok(None);
            };
            let reader = (self.reader(log, &state, segment, Target::Time(time))).with(patience);
            let shape = state.shape;
            drop(state);
            let Some(entry) = judge(log, shape, reader.entry())? else {
                continue;
            };
            let (start, end) = (from.max(entry.offset), reader.summary.end);
            match self.first_in(log, start, end.min(until), time, patience) {
                Ok(None) => from = end,
                // The log's start has passed us.
                Err(Error::OutOfRange) => {}
                found => return found,
            }
        }
    }

    /// The first record before `until` with the greatest timestamp. May wait for the disk.
    pub fn find_latest(&self, log: &Log, until: Offset) -> Result<Option<Found>, Error> {
        let greatest = {
            let state = log.state.lock();
            state.usable()?;
            let segments = state.segments_from(state.ledger.start).iter();
            segments.map(|s| s.summary.max_timestamp).max()
        };
        let Some(greatest) = greatest.filter(|time| *time > Timestamp::NONE) else {
            return Ok(None);
        };
        let find = |time| self.find_time(log, time, until, Patience::Waits);
        if let Some(found) = find(greatest)? {
            return Ok(Some(found));
        }
        // That record is deleted, or not yet readable. Timestamps that exist are a prefix of the
        // number line, so halving finds the end of it without reading the log.
        let (mut best, mut absent) = (find(Timestamp(0))?, greatest);
        while let Some(found) = best
            && absent.0 - found.timestamp.0 > 1
        {
            let middle = Timestamp(found.timestamp.0.midpoint(absent.0));
            match find(middle)? {
                None => absent = middle,
                later => best = later,
            }
        }
        Ok(best)
    }

    fn first_in(
        &self,
        log: &Log,
        mut from: Offset,
        until: Offset,
        time: Timestamp,
        patience: Patience,
    ) -> Result<Option<Found>, Error> {
        // The record is nearly always before the index's next entry.
        let mut bytes_max = 2 * INTERVAL_BYTES;
        loop {
            let wanted = Wanted {
                from,
                until,
                bytes_max,
                at_least_one: patience == Patience::Waits,
            };
            let batches = self.read_with(patience, log, &wanted)?.into_batches()?;
            bytes_max = SCAN_BYTES.min(2 * bytes_max);
            for batch in (batches.iter()).filter(|batch| batch.header().max_timestamp() >= time) {
                // However small it is, it can take long to unpack.
                if patience == Patience::AtOnce && batch.header().codec() != Codec::None {
                    return Err(Error::WouldWait);
                }
                if let Some(found) = first_in_batch(batch, from, time)? {
                    return Ok(Some(found));
                }
            }
            match batches.last() {
                // One small read is all that a thread with other work can spare.
                _ if patience == Patience::AtOnce => return Err(Error::WouldWait),
                Some(last) => from = last.header().next_offset(),
                None => return Ok(None),
            }
        }
    }
}

fn first_in_batch(batch: &Batch, from: Offset, time: Timestamp) -> Result<Option<Found>, Error> {
    for record in batch.records()?.iter() {
        let record = record?;
        if record.offset >= from && record.timestamp >= time {
            return Ok(Some(Found {
                offset: record.offset,
                timestamp: record.timestamp,
            }));
        }
    }
    Ok(None)
}
