//! A view under the same faults, while its records are deleted as soon as they may be. Two fillers
//! race for it, as an old leader of its source and a new one can. The source is not there: every
//! third of its offsets is taken to match.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

use super::{World, simulate_all};
use crate::config::{VIEW_SOURCE, VIEW_TAGS};
use crate::controller::core::{NewTopic, Request};
use crate::env::wall_clock;
use crate::record::{Batch, BatchBuilder, RecordHeader};
use crate::replica::{Goal, Partition, SOURCE_OFFSET_HEADER};
use crate::storage::{Bookmark, Position, Retention};
use crate::types::{Codec, Offset, PartitionId};

pub const STRIDE: u64 = 3;

const KEEP_NOTHING: Retention = Retention {
    age: None,
    bytes: Some(0),
    file_delay: Duration::ZERO,
    producer_age: Duration::MAX,
};

pub struct View {
    id: PartitionId,
    fillers: [Filler; 2],
}

#[derive(Default)]
struct Filler {
    bookmark: Option<Bookmark>,
    attempt: Option<Attempt>,
}

struct Attempt {
    machine: usize,
    partition: Arc<Partition>,
    goal: Goal,
    batch: Option<Batch>,
    next: Bookmark,
}

impl World {
    fn add_view(&mut self) {
        let mut topic = NewTopic::named("view");
        topic.assignment = vec![(0, self.choose_replicas())];
        let configs = [(VIEW_SOURCE, "plain"), (VIEW_TAGS, "paid")];
        topic.configs = configs
            .map(|(key, value)| (key.into(), value.into()))
            .into();
        assert!(self.commit(&Request::CreateTopic(topic)));
        let topic = self.quorum.image().topic("view").unwrap().id;
        let (id, fillers) = (PartitionId { topic, index: 0 }, Default::default());
        self.history.handle_deleting(id, Offset::MAX);
        self.view = Some(View { id, fillers });
    }

    pub fn run_view(&mut self) {
        let Some(mut view) = self.view.take() else {
            return;
        };
        for filler in &mut view.fillers {
            self.await_fill(view.id, filler);
            if filler.attempt.is_none() && self.takes_writes && self.random.bool() {
                self.fill(view.id, filler);
            }
        }
        if let Some((_, partition, _)) = self.leaders(view.id).pop() {
            match self.random.u8(..8) {
                0 => partition.expire(&KEEP_NOTHING, wall_clock()),
                1 => drop(partition.delete_before(None)),
                2 => {
                    let end = partition.update_bookmark().map(|it| it.end);
                    drop(partition.delete_before(end.ok()));
                }
                _ => {}
            }
        }
        for partition in self.machines.iter().filter_map(|it| it.partition(view.id)) {
            let (start, bookmark) = (partition.log.offsets().start, partition.log.bookmark());
            let covered = bookmark.map_or(Offset::ZERO, |it| it.end);
            assert!(
                start <= covered,
                "records before {start} are gone, past {bookmark:?}"
            );
        }
        self.view = Some(view);
    }

    fn fill(&mut self, id: PartitionId, filler: &mut Filler) {
        let Some((machine, partition, _)) = self.leaders(id).pop() else {
            return;
        };
        let Some(after) = filler.bookmark.take() else {
            filler.bookmark = partition.update_bookmark().ok();
            let log = partition.log.offsets();
            let is_emptied = filler
                .bookmark
                .is_some_and(|it| it.epoch.0 > 0 && it.end == log.start);
            let is_emptied = is_emptied && log.start > Offset::ZERO;
            return self
                .history
                .count("view resumed without records", is_emptied.into());
        };
        let from = after.source.offset.0;
        let until = from + self.random.u64(1..8);
        let mut batch = BatchBuilder::new(Codec::None);
        for offset in (from..until).filter(|offset| offset % STRIDE == 0) {
            let digits = offset.to_string();
            let origin = RecordHeader {
                key: SOURCE_OFFSET_HEADER.as_bytes(),
                value: Some(digits.as_bytes()),
            };
            batch.push(
                wall_clock(),
                Some(&[0]),
                Some(&offset.to_be_bytes()),
                &[origin],
            );
        }
        let batch = (!batch.is_empty()).then(|| batch.finish());
        let Ok((end, goal)) = partition.append_matches(after, batch.as_slice()) else {
            return;
        };
        assert_eq!(
            end.0,
            until.div_ceil(STRIDE),
            "a match is missing or doubled: {after:?}"
        );
        let source = Position {
            epoch: None,
            offset: Offset(until),
        };
        filler.attempt = Some(Attempt {
            machine,
            partition,
            goal,
            batch: batch.map(|it| it.placed(after.end, after.epoch)),
            next: Bookmark {
                end,
                source,
                ..after
            },
        });
    }

    /// A call can be given up at any time, and its bookmark then stays as it was.
    fn await_fill(&mut self, id: PartitionId, filler: &mut Filler) {
        let Some(attempt) = filler.attempt.take().filter(|_| self.random.u8(..10) > 0) else {
            return;
        };
        let machine = &self.machines[attempt.machine];
        let present = machine.awake(self.now).and(machine.partition(id));
        let Some(partition) = present.filter(|it| Arc::ptr_eq(it, &attempt.partition)) else {
            return;
        };
        match partition.committed(attempt.goal).now_or_never() {
            None => filler.attempt = Some(attempt),
            Some(Err(_)) => {}
            Some(Ok(())) => {
                if let Some(batch) = &attempt.batch {
                    (self.history).handle_acknowledged(id, machine.id, batch, self.now);
                }
                partition.move_bookmark(attempt.next, self.random.u8(..8) == 0);
                filler.bookmark = Some(attempt.next);
            }
        }
    }
}

#[test]
fn no_faults_make_a_view_miss_or_repeat_a_match() {
    let tally = simulate_all(0..40, World::add_view);
    assert!(
        tally.contains_key("view resumed without records"),
        "{tally:?}"
    );
}

#[test]
#[ignore = "a long campaign, over the range of seeds in SEEDS"]
fn long_run() {
    println!(
        "{:#?}",
        simulate_all(super::chosen_seeds(), World::add_view)
    );
}
