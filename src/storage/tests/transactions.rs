//! Open and aborted transactions in one log.

use std::path::Path;

use super::model::transactions::read_committed;
use super::*;
use crate::env::{Cut, Disk, Mode};
use crate::record::{Marker, Outcome};
use crate::storage::{Error, Retention};
use crate::types::{ProducerId, ProducerIdAndEpoch};

pub struct World {
    pub disk: SimDisk,
    pub storage: Storage,
    pub log: Arc<Log>,
}

impl World {
    pub fn on(disk: SimDisk) -> Self {
        let storage = open(&disk).unwrap();
        let log = storage.log(partition(1), &"t".into());
        Self { disk, storage, log }
    }

    /// Every batch gets a segment of its own.
    pub fn append(&self, batch: &Batch) -> Result<Offset, Error> {
        let terms = AppendTerms {
            segment_bytes: 1,
            ..TERMS
        };
        Ok(self.storage.append(&self.log, batch, &terms, NOW)?.base)
    }

    pub fn write(&self, id: i64, epoch: i16, sequence: i32, key: u8) -> Result<Offset, Error> {
        let builder = BatchBuilder::new(Codec::None).producer(ProducerId(id), epoch, sequence);
        let mut builder = builder.transactional();
        builder.push(NOW, Some(&[key]), Some(b"v"), &[]);
        self.append(&builder.finish())
    }

    pub fn end(&self, id: i64, epoch: i16, outcome: Outcome) {
        let id = ProducerId(id);
        let marker = Marker {
            producer: ProducerIdAndEpoch { id, epoch },
            outcome,
            coordinator_epoch: 0,
        };
        self.append(&marker.to_batch(NOW)).unwrap();
    }

    pub fn stable(&self, high_watermark: u64) -> u64 {
        self.log.offsets_at(Offset(high_watermark)).1.last_stable.0
    }

    pub fn committed(&self) -> Result<Vec<u64>, Error> {
        let until = Offset(self.stable(self.log.offsets().end.0));
        let rows = read_committed(&self.storage, &self.log, until)?;
        Ok(rows.iter().map(|row| row.offset.0).collect())
    }

    pub fn checkpoint(&self) {
        self.storage.commit_all().unwrap();
        self.storage.checkpoint(false).unwrap();
    }

    pub fn abort_files(&self) -> Vec<String> {
        let mut names = self.disk.list(Path::new("t-0")).unwrap();
        names.retain(|name| name.ends_with(".aborts"));
        names
    }
}

#[test]
fn a_transaction_holds_readers_back_until_its_marker_is_below_the_high_watermark() {
    let world = World::on(SimDisk::default());
    world.write(1, 0, 0, 0).unwrap();
    world.write(2, 0, 0, 0).unwrap();
    world.end(1, 0, Outcome::Commit);
    world.end(2, 0, Outcome::Abort);
    assert_eq!([0, 1, 2, 3, 4].map(|at| world.stable(at)), [0, 0, 0, 1, 4]);
}

#[test]
fn a_marker_keeps_the_sequence_unless_it_has_a_new_epoch() {
    let world = World::on(SimDisk::default());
    world.write(1, 0, 0, 0).unwrap();
    let mut plain = BatchBuilder::new(Codec::None).producer(ProducerId(1), 0, 1);
    plain.push(NOW, None, None, &[]);
    let plain = world.append(&plain.finish());
    assert!(matches!(plain, Err(Error::OutsideTransaction)));

    let forgetful = Retention {
        age: None,
        bytes: None,
        file_delay: Duration::ZERO,
        producer_age: Duration::ZERO,
    };
    (world.storage).expire(&world.log, &forgetful, Offset::ZERO, NOW);
    assert!(world.log.knows_producer(ProducerId(1)), "it is still open");

    world.end(1, 0, Outcome::Commit);
    assert_eq!(world.write(1, 0, 1, 0).unwrap(), Offset(2));
    world.end(1, 1, Outcome::Commit);
    let (old, skipping) = (world.write(1, 0, 2, 0), world.write(1, 1, 2, 0));
    assert!(matches!(old, Err(Error::OldProducerEpoch { .. })));
    assert!(matches!(skipping, Err(Error::OutOfSequence { .. })));
    assert_eq!(world.write(1, 1, 0, 0).unwrap(), Offset(4));

    // An operator's abort quotes it.
    world.write(1, 2, 0, 0).unwrap();
    assert_eq!(world.log.producers()[0].coordinator_epoch, 0);
}

#[test]
fn older_aborts_live_in_files_that_are_checked_and_go_with_their_records() {
    let world = World::on(SimDisk::default());
    for epoch in 0..8 {
        world.write(1, epoch, 0, 0).unwrap();
        let outcome = [Outcome::Abort, Outcome::Commit][usize::from(epoch == 4)];
        world.end(1, epoch + 1, outcome);
    }
    world.checkpoint();
    let world = World::on(world.disk.cut_after(world.disk.steps(), Cut::LoseAll));
    assert_eq!(world.abort_files().len(), 2);
    assert_eq!(world.committed().unwrap(), [8]);

    (world.storage.trim(&world.log, Offset(6), Duration::ZERO)).unwrap();
    world.checkpoint();
    let [last] = world.abort_files().try_into().unwrap();
    assert_eq!(world.committed().unwrap(), [8]);

    let file = world.disk.open(&Path::new("t-0").join(last), Mode::Write);
    file.unwrap().write_at(b"\xff", 1).unwrap();
    assert!(matches!(world.committed(), Err(Error::Damaged(_))));
}

#[test]
fn compaction_drops_aborted_records_at_once_and_markers_after_their_records() {
    let world = World::on(SimDisk::default());
    for (epoch, key, outcome) in [
        (0, b'a', Outcome::Commit),
        (1, b'b', Outcome::Commit),
        (2, b'a', Outcome::Abort),
        (3, b'b', Outcome::Commit),
    ] {
        world.write(1, epoch, 0, key).unwrap();
        world.end(1, epoch + 1, outcome);
    }
    world.write(1, 4, 0, b'b').unwrap();
    world.write(1, 4, 1, b'b').unwrap();
    let compact = |after_ms| {
        world.checkpoint();
        let (now, until) = (NOW + Duration::from_millis(after_ms), world.stable(10));
        let pass = (world.storage).compact(&world.log, &COMPACTION, Offset(until), now, &|| false);
        pass.unwrap();
        assert_eq!(world.committed().unwrap(), [0, 6]);
        let rows = rows(&world.storage, &world.log).unwrap();
        Vec::from_iter(rows.iter().map(|row| row.offset.0))
    };
    assert_eq!(compact(0), [0, 1, 3, 5, 6, 7, 8, 9]);
    assert_eq!(compact(999), [0, 1, 3, 5, 6, 7, 8, 9]);
    assert_eq!(compact(1000), [0, 1, 6, 7, 8, 9]);
}
