//! Interleaved transactions in the workload, and what a reader of committed data is owed.

use std::collections::{BTreeMap, BTreeSet};

use super::{Content, KEYED, Workload, table};
use crate::record::{BatchBuilder, Marker, Outcome};
use crate::storage::layout::Era;
use crate::storage::tests::{Row, rows_of};
use crate::storage::{Log, Storage, Wanted};
use crate::types::{Codec, Offset, ProducerId, ProducerIdAndEpoch};

impl Workload<'_> {
    /// Something that one of three transactional producers does, or a trim.
    pub fn transact(&mut self) {
        let topic = self.random.usize(1..=KEYED);
        if topic != KEYED && self.random.u8(..12) == 0 {
            return self.trim(topic);
        }
        let id = ProducerId(self.random.i64(1..=3));
        let own: Vec<_> = self.content(topic).batches_of(id).collect();
        let epoch = own.iter().filter(|own| own.is_control()).count() as i16;
        let sequence = own.iter().rev().take_while(|own| !own.is_control()).count() as i32;
        let batch = if sequence > 0 && self.random.u8(..3) > 0 {
            let epoch = epoch + 1;
            let marker = Marker {
                producer: ProducerIdAndEpoch { id, epoch },
                outcome: [Outcome::Commit, Outcome::Abort, Outcome::Abort][self.random.usize(..3)],
                coordinator_epoch: 0,
            };
            marker.to_batch(self.now)
        } else {
            let builder = BatchBuilder::new(Codec::None).producer(id, epoch, sequence);
            let mut builder = builder.transactional();
            let value = vec![self.random.u8(..); self.random.usize(..400)];
            builder.push(self.now, Some(&[self.random.u8(..4)]), Some(&value), &[]);
            builder.finish()
        };
        self.write(topic, batch);
    }
}

impl Content {
    pub(super) fn check_transactions(&self, storage: &Storage, log: &Log) -> Result<(), String> {
        let offsets = log.offsets();
        let mut open: BTreeMap<ProducerId, Vec<Row>> = BTreeMap::new();
        let mut committed = Vec::new();
        for batch in &self.batches {
            let id = batch.header().producer().unwrap().id;
            match batch.marker().map(|marker| marker.outcome) {
                None => open.entry(id).or_default().extend(rows_of(batch)),
                Some(Outcome::Commit) => committed.extend(open.remove(&id).unwrap()),
                Some(Outcome::Abort) => drop(open.remove(&id)),
            }
        }
        let firsts = open.values().map(|rows| rows[0].offset);
        let least = firsts.fold(offsets.end, Offset::min).max(offsets.start);
        // What a truncation reopens begins with its first record that the log still holds.
        let held = open.values().flatten().map(|row| row.offset);
        let most = match self.first.era {
            Era(0) => least,
            _ => (held.filter(|at| *at >= offsets.start)).fold(offsets.end, Offset::min),
        };
        let stable = log.offsets_at(offsets.end).1.last_stable;
        let allowed = least..=most;
        require!(
            allowed.contains(&stable),
            "stable up to {stable}, and not {allowed:?}"
        );
        let aborted_end = log.offsets_at(offsets.end).1.aborted_end;
        require!(
            aborted_end <= offsets.end,
            "an abort at {aborted_end} is left"
        );

        let visible = |row: &Row| (offsets.start..stable).contains(&row.offset);
        let mut owed: Vec<Row> = committed.into_iter().filter(visible).collect();
        owed.sort_by_key(|row| row.offset);
        let read = read_committed(storage, log, stable).map_err(|error| error.to_string())?;
        let intact = match self.compacted {
            true => table(&read) == table(&owed) && read.iter().all(|row| owed.contains(row)),
            false => read == owed,
        };
        require!(intact, "{read:?} is not {owed:?}");
        Ok(())
    }
}

/// Filters as a client does, which is told only where each aborted transaction begins.
pub fn read_committed(
    storage: &Storage,
    log: &Log,
    until: Offset,
) -> Result<Vec<Row>, crate::storage::Error> {
    let (mut from, mut rows) = (log.offsets().start, Vec::new());
    loop {
        let wanted = Wanted {
            from,
            until,
            bytes_max: 900,
            at_least_one: true,
        };
        let (records, mut aborted) = match storage.read_committed_from_memory(log, &wanted)? {
            Some(read) => read,
            None => storage.read_committed(log, &wanted)?,
        };
        if records.bytes == 0 {
            return Ok(rows);
        }
        from = records.next;
        let mut dropping = BTreeSet::new();
        for batch in records.into_batches()? {
            let header = batch.header();
            let Some(id) = header.producer().map(|producer| producer.id) else {
                continue;
            };
            let begun = aborted.extract_if(.., |aborted| aborted.first < header.next_offset());
            dropping.extend(begun.map(|aborted| aborted.producer));
            if (batch.marker()).is_some_and(|marker| marker.outcome == Outcome::Abort) {
                dropping.remove(&id);
            } else if !header.is_control() && !dropping.contains(&id) {
                rows.extend(rows_of(&batch));
            }
        }
    }
}
