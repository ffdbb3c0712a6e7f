//! From batches to hauls, and to dead letters.

use bytes::Bytes;

use super::*;
use crate::record::{self, Batch, BatchBuilder, Marker, Outcome};
use crate::share::letters::{self, Bundle, Origin};
use crate::storage::Aborts;
use crate::types::{Codec, LeaderEpoch, ProducerId, ProducerIdAndEpoch};

/// Records of 100 bytes, whose keys are their offsets.
fn batch(range: Range<u64>) -> Batch {
    let mut builder = BatchBuilder::new(Codec::None);
    for at in range.clone() {
        builder.push(Timestamp(1), Some(&[at as u8]), Some(&[7; 100]), &[]);
    }
    builder.finish().placed(Offset(range.start), LeaderEpoch(0))
}

/// In pieces so short that every header is split.
fn shelf(batches: &[Batch]) -> Shelf {
    let bytes = Vec::from_iter(batches.iter().flat_map(|it| it.bytes().iter().copied()));
    let pieces = bytes.chunks(50).map(Bytes::copy_from_slice).collect();
    Shelf::new(Offset::ZERO, pieces, &Aborts::new(Vec::new())).unwrap()
}

fn appetite(records_max: u64) -> Appetite {
    Appetite {
        member: "a".into(),
        records_max,
        bytes_max: u64::MAX,
        whole_batches: true,
        records: 0,
        bytes: 0,
    }
}

impl World {
    /// As `0..5x1 in 0 5`: what is acquired, and the batches that come with it.
    fn fetch(&mut self, shelf: &Shelf, mut appetite: Appetite) -> String {
        let mut haul = Haul::default();
        let wanted =
            self.step(|it, at| haul.fill(it, &[Some(shelf)], shelf.end(), &mut appetite, at));
        assert_eq!(wanted, None);
        let acquired = haul.acquired.iter();
        let acquired = acquired.map(|it| {
            format!(
                "{}..{}x{} ",
                it.offsets.start, it.offsets.end, it.deliveries
            )
        });
        let bytes = Bytes::from(haul.pieces.concat());
        assert_eq!(bytes.len() as u64, appetite.bytes);
        let batches =
            record::batches(bytes).map(|it| format!(" {}", it.unwrap().header().base_offset()));
        acquired.chain(["in".into()]).chain(batches).collect()
    }
}

#[test]
fn a_fetch_gets_whole_batches_within_its_limits() {
    let (mut world, shelf) = (
        World::new(&[]),
        shelf(&[0, 5, 10, 15, 20].map(|at| batch(at..at + 5))),
    );
    let strict = |records| Appetite {
        whole_batches: false,
        ..appetite(records)
    };
    let small = |bytes_max| Appetite {
        bytes_max,
        ..appetite(500)
    };
    assert_eq!(world.fetch(&shelf, appetite(6)), "0..10x1 in 0 5");
    assert_eq!(world.fetch(&shelf, strict(2)), "10..12x1 in 10");
    assert_eq!(world.fetch(&shelf, small(1)), "12..15x1 in 10");
    world
        .ack("a", &[(1..2, Release), (3..4, Release), (14..15, Release)])
        .unwrap();
    assert_eq!(
        world.fetch(&shelf, small(2000)),
        "1..2x2 3..4x2 14..15x2 15..20x1 in 0 10 15"
    );
}

#[test]
fn markers_and_gaps_are_finished_without_a_member() {
    let marker = Marker {
        producer: ProducerIdAndEpoch {
            id: ProducerId(1),
            epoch: 0,
        },
        outcome: Outcome::Commit,
        coordinator_epoch: 0,
    };
    let marker = marker
        .to_batch(Timestamp(1))
        .placed(Offset(5), LeaderEpoch(0));
    let blank = Batch::blanks(offsets(6..9), LeaderEpoch(0)).next().unwrap();
    let (mut world, shelf) = (
        World::new(&[]),
        shelf(&[batch(3..5), marker, blank, batch(9..10)]),
    );
    assert_eq!(world.fetch(&shelf, appetite(500)), "3..5x1 9..10x1 in 3 9");
    world.ack("a", &[(3..5, Accept), (9..10, Accept)]).unwrap();
    assert_eq!(world.stored, Progress::starting_at(Offset(10)));
}

#[test]
fn records_that_keep_failing_come_with_ever_fewer_others() {
    let (mut world, shelf) = (World::new(&[]), shelf(&[batch(0..8)]));
    for want in ["0..8x1", "0..8x2", "0..8x3", "0..4x4", "0..1x5", "1..2x5"] {
        assert_eq!(world.fetch(&shelf, appetite(8)), format!("{want} in 0"));
        world.step(|deliveries, at| deliveries.release("a", at));
    }
    assert_eq!(world.stored.start(), Offset(2));
}

#[test]
fn letters_name_their_records_and_copy_those_that_fit() {
    let dead = Dead {
        deliveries: 2,
        cause: Cause::Rejected,
    };
    let dead = [1, 4, 5, 30].map(|at| (Offset(at), dead));
    let originals = [batch(3..10)];
    for (case, bytes_max, originals, keys) in [
        ("no copies", 10_000, &[][..], &[None, None, None, None][..]),
        (
            "one is gone, one not read",
            10_000,
            &originals,
            &[None, Some(4), Some(5)],
        ),
        ("the batch is full", 750, &originals, &[None, Some(4)]),
    ] {
        let origin = Origin {
            group: "g".into(),
            topic: "t".into(),
            partition: 3,
        };
        let mut bundle = Bundle::new(origin, bytes_max, Timestamp(9));
        bundle.fill(&dead, originals).unwrap();
        let (batch, covered) = bundle.finish();
        assert!(batch.bytes().len() <= bytes_max, "{case}");
        let records = batch.records().unwrap();
        let copied = records.iter().map(|it| it.unwrap().key.map(|key| key[0]));
        assert_eq!(Vec::from_iter(copied), keys, "{case}");

        let read =
            |group| letters::read(group, std::slice::from_ref(&batch), offsets(0..9)).unwrap();
        let named = read("g")
            .into_iter()
            .map(|it| (it.topic, it.partition, it.offset.0));
        let covered = covered.iter().flat_map(|it| it.start.0..it.end.0);
        assert!(
            named.eq(covered.map(|at| ("t".to_owned(), 3, at))),
            "{case}"
        );
        assert_eq!(read("other"), []);
    }
}
