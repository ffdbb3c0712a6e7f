//! What replication adds to the workload: copied batches, truncations and resets.

use super::{Content, Extent, KEYED, Workload};
use crate::record::Batch;
use crate::types::{LeaderEpoch, Offset, ProducerId};

impl Workload<'_> {
    /// Something that a follower does.
    pub fn follow(&mut self) {
        let topic = self.random.usize(..=KEYED);
        match self.random.u8(..12) {
            0 => self.reset(topic),
            1..=4 => self.truncate(topic),
            _ => self.copy(topic),
        }
    }

    /// Cuts a few batches off one of the logs that transactions are written to.
    pub fn truncate_transactions(&mut self) {
        let topic = self.random.usize(1..=KEYED);
        self.truncate(topic);
    }

    /// Checks the running node against all that it has been asked.
    pub fn check(&mut self) -> Result<(), String> {
        for topic in 0..=KEYED {
            let (storage, log) = (self.storage, self.logs[topic].clone());
            let (offsets, content) = (log.offsets(), self.content(topic));
            let Extent { start, end, .. } = content.last;
            require!((offsets.start, offsets.end) == (start, end), "{offsets:?}");
            require!(offsets.synced <= end, "{offsets:?}");
            content.check(storage, &log)?;
        }
        Ok(())
    }

    /// Appends a batch as a leader gives it that may have compacted its log.
    fn copy(&mut self, topic: usize) {
        let producer = ProducerId(self.random.i64(7..=8));
        let mut batch = self.next_batch(topic, producer);
        if self.random.u8(..5) == 0 {
            batch = batch.retain(|_| false, None).unwrap();
        }
        let end = self.content(topic).last.end;
        let base = end + self.random.u64(..6).saturating_sub(3);
        self.epoch.0 += i32::from(self.random.u8(..4) == 0);
        let gap_epoch = self.logs[topic].last_epoch().unwrap_or(self.epoch);
        let batch = batch.placed(base, self.epoch);
        for batch in Batch::blanks(end..base, gap_epoch).chain([batch.clone()]) {
            self.expect(topic, batch);
        }
        let (log, terms) = (&self.logs[topic], self.terms(topic));
        (self.storage.append_copies(log, &[batch], &terms, self.now)).unwrap();
    }

    fn truncate(&mut self, topic: usize) {
        let Extent { start, end, .. } = self.content(topic).last;
        let to = Offset(end.0.saturating_sub(self.random.u64(1..10)));
        let to = if topic == KEYED {
            to.max(self.high_watermark)
        } else {
            to
        };
        if to >= end {
            return;
        }
        let content = self.content(topic).before(to);
        let (content, start, end) = if to < start {
            (content.before(Offset::ZERO), to, to)
        } else {
            let kept = content
                .batches
                .last()
                .map(|last| last.header().next_offset());
            (content, start, kept.unwrap_or_default().max(start))
        };
        self.begin_era(topic, content, start, end);
        assert_eq!(self.storage.truncate(&self.logs[topic], to).unwrap(), end);
    }

    fn reset(&mut self, topic: usize) {
        let content = self.content(topic).before(Offset::ZERO);
        let start = Offset(self.random.u64(..content.last.end.0 + 20));
        if topic == KEYED {
            self.high_watermark = start;
        }
        self.begin_era(topic, content, start, start);
        self.storage.reset(&self.logs[topic], start).unwrap();
    }

    fn begin_era(&mut self, topic: usize, content: Content, start: Offset, end: Offset) {
        let first = Extent {
            era: content.last.era.next(),
            start,
            end,
            deleted: false,
        };
        let key = (self.logs[topic].partition(), first.era);
        (self.history.contents).insert(key, Content { first, ..content });
        self.ask(topic, |extent| *extent = first);
        self.epoch = LeaderEpoch(self.epoch.0 + 1);
    }
}
