//! Thins a batch for compaction.

use super::codec::UNPACKED_BYTES_MAX;
use super::{Batch, Corrupt, Record, records};
use crate::types::{Codec, Timestamp};

impl Batch {
    /// The batch with only the records that `keep` accepts; it sees each once, in order.
    ///
    /// The offsets that the batch spans and its producer fields stay, even if no record does, since
    /// producer state and consumers' positions are rebuilt from them. If a tombstone or a marker
    /// stays and the batch has no delete horizon yet, it gets `delete_horizon`. When nothing
    /// changes, the result shares this batch's bytes.
    pub fn retain(
        &self,
        mut keep: impl FnMut(&Record<'_>) -> bool,
        delete_horizon: Option<Timestamp>,
    ) -> Result<Self, Corrupt> {
        let header = self.header();
        let records = self.records()?;
        let mut verdicts = Vec::new();
        let mut kept_count = 0;
        let mut keeps_tombstone = false;
        for record in records.iter() {
            let record = record?;
            let kept = keep(&record);
            verdicts.push(kept);
            kept_count += u32::from(kept);
            keeps_tombstone |= kept && (record.value.is_none() || header.is_control());
        }
        let new_horizon =
            delete_horizon.filter(|_| keeps_tombstone && header.delete_horizon().is_none());
        if kept_count == header.record_count() && new_horizon.is_none() {
            return Ok(self.clone());
        }

        let mut draft = header.to_draft();
        draft.set_record_count(kept_count);
        if kept_count == 0 {
            // As in Kafka, the max timestamp stays: producers expire by it.
            draft.set_codec(Codec::None);
            draft.set_base_timestamp(Timestamp::NONE);
            draft.mark_delete_horizon(false);
            return Ok(Self::pack(draft, &[]));
        }
        if let Some(horizon) = new_horizon {
            draft.set_base_timestamp(horizon);
            draft.mark_delete_horizon(true);
        }

        let base_timestamp = draft.header().base_timestamp();
        let mut max_timestamp = Timestamp::NONE;
        let mut survivors = Vec::new();
        for (record, _) in records.iter().zip(verdicts).filter(|&(_, kept)| kept) {
            let record = record?;
            max_timestamp = max_timestamp.max(record.timestamp);
            let timestamp_delta = record.timestamp.0.wrapping_sub(base_timestamp.0);
            let offset_delta = record.offset.since(header.base_offset()) as u32;
            records::write_copy(
                &mut survivors,
                timestamp_delta,
                offset_delta,
                record.content,
            );
        }
        // Deltas from a new horizon are wider, and could push the records past what can be read.
        if survivors.len() > UNPACKED_BYTES_MAX {
            draft.set_codec(Codec::None);
        }
        draft.set_max_timestamp(max_timestamp);
        Ok(Self::pack(draft, &survivors))
    }
}
