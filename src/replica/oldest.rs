//! What a group's lag is measured by: the offsets that can be read, and when one was written.

use std::ops::Range;

use super::Partition;
use crate::storage::{self, Wanted};
use crate::types::{Offset, Refusal, Timestamp};

/// Past this many batches without a record, the next batch's own time has to do.
const SKIPS_MAX: usize = 64;

impl Partition {
    /// What consumers can read, as its leader would tell them.
    pub fn readable(&self) -> Result<Range<Offset>, Refusal> {
        let role = &mut *self.role.lock();
        self.check_leads(role, None)?;
        self.check_high_watermark(role)?;
        let offsets = self.offsets();
        Ok(offsets.start..offsets.high_watermark)
    }

    /// The timestamp of the first record in `offsets`. `None` if they hold only transaction markers
    /// and the gaps that compaction leaves. May wait for the disk.
    pub fn first_timestamp(&self, offsets: Range<Offset>) -> Result<Option<Timestamp>, Refusal> {
        let mut wanted = Wanted {
            from: offsets.start,
            until: offsets.end,
            bytes_max: 1,
            at_least_one: true,
        };
        let mut skips = 0;
        while let Some(batch) = self.storage.read(&self.log, &wanted)?.into_batches()?.pop() {
            let header = batch.header();
            if skips == SKIPS_MAX {
                return Ok(Some(header.max_timestamp()));
            }
            if !header.is_control() {
                for record in batch.records().map_err(storage::Error::from)?.iter() {
                    let record = record.map_err(storage::Error::from)?;
                    if record.offset >= wanted.from {
                        return Ok(Some(record.timestamp));
                    }
                }
            }
            wanted.from = header.next_offset();
            skips += 1;
        }
        Ok(None)
    }
}
