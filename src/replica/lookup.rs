//! Finding an offset in a partition that this node leads: by its place, its time or its epoch.

use std::cmp::Ordering;

use super::{Isolation, Partition};
use crate::storage::{self, Found, Log, Patience, Storage};
use crate::types::{LeaderEpoch, Offset, Refusal, Timestamp};

/// Which offset a client wants to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    Earliest,
    Latest,
    /// The first record at or after this time.
    Time(Timestamp),
    /// The record with the greatest timestamp.
    GreatestTimestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Located {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub epoch: LeaderEpoch,
}

impl Partition {
    /// `None` if no record is as late as the time asked for.
    pub async fn look_up(
        &self,
        lookup: Lookup,
        isolation: Isolation,
    ) -> Result<Option<Located>, Refusal> {
        let current = self.check_epoch(None)?;
        self.log.usable()?;
        if lookup != Lookup::Earliest {
            self.check_high_watermark(&mut self.role.lock())?;
        }
        let offsets = self.offsets();
        let until = isolation.limit(&offsets);
        let untimed = |offset| (offset, Timestamp::NONE);
        let timed = |found: Found| (found.offset, found.timestamp);
        let found = match lookup {
            Lookup::Earliest => Some(untimed(offsets.start)),
            Lookup::Latest => Some(untimed(until)),
            Lookup::Time(time) => self.find_time(time, until).await?.map(timed),
            Lookup::GreatestTimestamp => {
                let find = move |storage: &Storage, log: &Log| storage.find_latest(log, until);
                self.on_reader_thread(find).await?.map(timed)
            }
        };
        Ok(found.map(|(offset, timestamp)| {
            let written_in = self
                .log
                .epoch_at(offset)
                .filter(|_| offset < offsets.high_watermark);
            Located {
                offset,
                timestamp,
                epoch: written_in.unwrap_or(current),
            }
        }))
    }

    /// Tries in place first, since handing over to a reader thread costs more than the lookup.
    async fn find_time(&self, time: Timestamp, until: Offset) -> Result<Option<Found>, Refusal> {
        // One request can ask for thousands.
        tokio::task::yield_now().await;
        match (self.storage).find_time(&self.log, time, until, Patience::AtOnce) {
            Err(storage::Error::WouldWait) => {
                let find = move |storage: &Storage, log: &Log| {
                    storage.find_time(log, time, until, Patience::Waits)
                };
                self.on_reader_thread(find).await
            }
            found => Ok(found?),
        }
    }

    /// The greatest epoch that is at most `epoch`, and where the next begins; `None` for an epoch
    /// that has not begun.
    pub fn end_of_epoch(
        &self,
        epoch: LeaderEpoch,
    ) -> Result<Option<(LeaderEpoch, Offset)>, Refusal> {
        let current = self.check_epoch(None)?;
        self.log.usable()?;
        Ok(match epoch.cmp(&current) {
            Ordering::Less => Some(self.log.end_of_epoch(epoch)),
            Ordering::Equal => Some((current, self.log.offsets().end)),
            Ordering::Greater => None,
        })
    }
}
