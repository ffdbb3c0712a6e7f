//! Real fillers on a lone node over a simulated disk, and the sieve by itself. Failovers are in the
//! simulation of replication.

use std::time::Duration;

use super::inlet::Fill;
use super::sieve::Sieve;
use super::*;
use crate::config::{TopicConfig, VIEW_SOURCE};
use crate::controller::NewTopic;
use crate::env::{Cut, SimDisk, wall_clock};
use crate::record::{Batch, BatchBuilder, Marker, Outcome, RecordHeader};
use crate::replica::lone_node::LoneNode;
use crate::replica::{Acks, Partition, SOURCE_OFFSET_HEADER, Stretch};
use crate::storage::{Bookmark, Compaction, Log, Options};
use crate::types::{Codec, ErrorCode, ProducerId, ProducerIdAndEpoch, Timestamp};

const CODECS: [Codec; 5] = [
    Codec::None,
    Codec::Gzip,
    Codec::Snappy,
    Codec::Lz4,
    Codec::Zstd,
];

/// A record's key, the size of its value, and its tag.
type Given<'a> = (u8, usize, &'a str);

const PAID: Given<'_> = (0, 10, "paid");
const OTHER: Given<'_> = (0, 10, "other");

fn header<'a>(key: &'a str, value: &'a str) -> RecordHeader<'a> {
    let (key, value) = (key.as_bytes(), Some(value.as_bytes()));
    RecordHeader { key, value }
}

fn batch(mut builder: BatchBuilder, records: &[Given<'_>]) -> Batch {
    for &(key, size, tag) in records {
        let headers = [header("tag", tag)];
        builder.push(wall_clock(), Some(&[key]), Some(&vec![7; size]), &headers);
    }
    builder.finish()
}

fn plain(records: &[Given<'_>]) -> Batch {
    batch(BatchBuilder::new(Codec::None), records)
}

/// Each record's offset, and the one that it has in the source.
fn origins(batches: &[Batch]) -> Vec<(u64, u64)> {
    let mut origins = Vec::new();
    for batch in batches {
        assert_ne!(batch.header().record_count(), 0, "a batch is empty");
        for record in batch.records().unwrap().iter().map(Result::unwrap) {
            let digits = record.headers().last().unwrap().value.unwrap();
            origins.push((
                record.offset.0,
                str::from_utf8(digits).unwrap().parse().unwrap(),
            ));
        }
    }
    origins
}

struct Node {
    replicas: Arc<Replicas>,
    views: Views,
    lone: LoneNode,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Node {
    /// Nothing is filled before `fill`.
    async fn start(disk: &SimDisk) -> Self {
        let settings = Arc::new(Settings::default());
        let options = Options {
            journal_bytes: 1 << 20,
            ..Options::default()
        };
        let lone = LoneNode::start(disk, &settings, options).await;
        Self {
            replicas: lone.replicas.clone(),
            views: Views::new(&lone.controller, lone.replicas.clone(), &settings),
            lone,
            tasks: TaskTracker::new(),
            stop: CancellationToken::new(),
        }
    }

    /// With the topics `source` and `view`.
    async fn found(disk: &SimDisk, source_configs: &[(&str, &str)]) -> Self {
        let node = Self::start(disk).await;
        let topic = |name, configs: &[(&str, &str)]| NewTopic {
            configs: configs
                .iter()
                .map(|it| (it.0.into(), it.1.into()))
                .collect(),
            ..NewTopic::named(name)
        };
        let view = topic("view", &[(VIEW_SOURCE, "source"), (VIEW_TAGS, "paid")]);
        let topics = vec![topic("source", source_configs), view];
        for outcome in node
            .lone
            .controller
            .client()
            .create_topics(topics, false)
            .await
        {
            outcome.unwrap();
        }
        node
    }

    fn fill(&self) {
        let run = (self.views.clone()).run(self.tasks.clone(), self.stop.clone());
        (self.tasks).spawn(self.stop.clone().run_until_cancelled_owned(run));
    }

    async fn stop(self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.lone.stop().await;
    }

    fn partition(&self, name: &str) -> Arc<Partition> {
        self.replicas.topic(name).unwrap().partitions[0].clone()
    }

    fn log(&self, name: &str) -> Arc<Log> {
        self.replicas
            .storage()
            .log(self.partition(name).id(), &name.into())
    }

    /// Returns the batch's offset in the source.
    async fn write(&self, batch: &Batch) -> u64 {
        let source = self.partition("source");
        let accepted = source.append(batch, Acks::All, wall_clock()).unwrap();
        self.replicas.storage().start_round();
        source.committed(accepted.goal).await.unwrap();
        accepted.appended.base.0
    }

    /// What the view holds once it has caught up.
    async fn caught_up(&self) -> Vec<(u64, u64)> {
        let source = self.partition("source").offsets();
        let open = source.high_watermark.since(source.last_stable);
        let patience = Duration::from_secs(60);
        let waiting = async {
            while self.views.lags().first().map(|lag| lag.offsets) != Some(open) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::time::timeout(patience, waiting).await.unwrap();
        let (log, mut batches) = (self.log("view"), Vec::new());
        let (start, keep) = (log.offsets().start, |it: &Batch| batches.push(it.clone()));
        (self
            .replicas
            .storage()
            .visit(&log, start, Offset::MAX, keep))
        .unwrap();
        origins(&batches)
    }

    async fn empty_the_view(&self) {
        let view = self.partition("view");
        let end = view.update_bookmark().unwrap().end;
        view.delete_before(Some(end)).unwrap().await.unwrap();
    }
}

/// Writes with and without transactions, and now and then empties the view. Returns the offsets
/// that the view should take.
async fn work(node: &Node, random: &mut fastrand::Rng) -> Vec<u64> {
    let (mut wanted, mut outcomes) = (Vec::new(), [None; 2]);
    for _ in 0..60 {
        let (writer, mut commits) = (random.usize(..3), true);
        let mut builder = BatchBuilder::new(CODECS[random.usize(..CODECS.len())]);
        if let Some(open) = outcomes.get_mut(writer) {
            let producer = ProducerIdAndEpoch {
                id: ProducerId(writer as i64),
                epoch: 0,
            };
            if let Some(outcome) = open.take_if(|_| random.u8(..3) > 0) {
                let marker = Marker {
                    producer,
                    outcome,
                    coordinator_epoch: 0,
                };
                node.write(&marker.to_batch(wall_clock())).await;
                continue;
            }
            let outcome = [Outcome::Abort, Outcome::Commit][random.usize(..2)];
            commits = *open.get_or_insert(outcome) == Outcome::Commit;
            builder = builder.on_behalf_of(producer);
        }
        let records = [(); 3].map(|()| [PAID, OTHER][random.usize(..2)]);
        let base = node.write(&batch(builder, &records)).await;
        let matches = (base..).zip(records).filter(|it| commits && it.1 == PAID);
        wanted.extend(matches.map(|(offset, _)| offset));
        match random.u8(..12) {
            0..3 => drop(node.caught_up().await),
            3..6 => node.empty_the_view().await,
            6 => node.replicas.storage().checkpoint(false).unwrap(),
            _ => {}
        }
    }
    wanted
}

#[tokio::test]
async fn a_writer_can_insist_on_a_sync_in_an_async_topic() {
    let disk = SimDisk::default();
    let node = Node::found(&disk, &[("klamm.durability", "async")]).await;
    let source = node.partition("source");
    for end in 1..=20 {
        let accepted = source.append(&plain(&[PAID]), Acks::Synced, wall_clock());
        // Storage keeps a log only from its first record on.
        let log = node.log("source");
        let committed = source.offsets().high_watermark;
        assert!(committed <= log.offsets().synced);
        node.replicas.storage().start_round();
        source.committed(accepted.unwrap().goal).await.unwrap();
        assert_eq!(log.offsets().synced, Offset(end));
    }
    drop(source);
    node.stop().await;
}

#[tokio::test]
async fn after_any_cut_each_committed_match_is_there_once_at_its_offset() {
    let mut were_empty = 0;
    for (seed, durability) in [(1, "fsync"), (2, "async")] {
        let (disk, mut random) = (SimDisk::default(), fastrand::Rng::with_seed(seed));
        let node = Node::found(&disk, &[("klamm.durability", durability)]).await;
        let first_step = disk.steps();
        node.fill();
        let wanted = work(&node, &mut random).await;
        let last_step = disk.steps();
        node.stop().await;
        assert!(wanted.len() > 20);

        for _ in 0..20 {
            let cuts = [Cut::Kill, Cut::LoseAll, Cut::Scramble(random.u64(..))];
            let (step, cut) = (
                random.usize(first_step..=last_step),
                cuts[random.usize(..3)],
            );
            let node = Node::start(&disk.cut_after(step, cut)).await;
            let before = node.partition("view").offsets();
            were_empty += u32::from(before.start == before.end && before.end > Offset::ZERO);
            node.fill();
            let held = node.caught_up().await;
            let stable = node.partition("source").offsets().last_stable.0;
            let due = Vec::from_iter((0..).zip(wanted.clone()).filter(|it| it.1 < stable));
            let kept = due.get(before.start.0 as usize..);
            assert_eq!(
                Some(&held[..]),
                kept,
                "seed {seed}, {cut:?} after step {step}"
            );
            node.stop().await;
        }
    }
    assert!(were_empty > 0, "no cut met a view without records");
}

#[tokio::test]
async fn a_long_stretch_without_a_match_is_not_read_again() {
    let disk = SimDisk::default();
    let node = Node::found(&disk, &[]).await;
    node.write(&plain(&[PAID])).await;
    for _ in 0..24 {
        node.write(&plain(&[(0, 256 << 10, "other")])).await;
    }
    node.fill();
    assert_eq!(node.caught_up().await, [(0, 0)]);
    node.replicas.storage().synced().await;
    let after_cut = disk.cut_after(disk.steps(), Cut::LoseAll);
    node.stop().await;

    let node = Node::start(&after_cut).await;
    let bookmark = node.partition("view").update_bookmark().unwrap();
    assert_eq!(bookmark.source.offset, Offset(25));
    node.write(&plain(&[PAID])).await;
    node.fill();
    assert_eq!(node.caught_up().await, [(0, 0), (1, 25)]);
    node.stop().await;
}

#[tokio::test]
async fn a_source_is_followed_from_its_start_and_over_the_gaps_of_compaction() {
    let configs = [
        ("cleanup.policy", "compact,delete"),
        ("internal.segment.bytes", "1024"),
    ];
    let node = Node::found(&SimDisk::default(), &configs).await;
    for key in [1, 2, 2, 2, 3] {
        node.write(&plain(&[(key, 300, "paid"), (key + 10, 300, "paid")]))
            .await;
    }
    let storage = node.replicas.storage();
    storage.checkpoint(false).unwrap();
    let policy = Compaction {
        segment_bytes: 1 << 20,
        dirty_ratio: 0.0,
        lag_min: Duration::ZERO,
        lag_max: Duration::MAX,
        tombstone_age: Duration::ZERO,
        keys_bytes: 1 << 16,
        file_delay: Duration::ZERO,
    };
    let pass = storage.compact(
        &node.log("source"),
        &policy,
        Offset(10),
        wall_clock(),
        &|| false,
    );
    assert!(pass.unwrap().is_some());
    let inside_a_batch = node.partition("source").delete_before(Some(Offset(1)));
    inside_a_batch.unwrap().await.unwrap();
    node.fill();
    assert_eq!(
        node.caught_up().await,
        [(0, 1), (1, 6), (2, 7), (3, 8), (4, 9)]
    );
    node.stop().await;
}

#[tokio::test]
async fn offsets_that_a_source_loses_and_uses_again_are_read_again() {
    let disk = SimDisk::default();
    let node = Node::found(&disk, &[]).await;
    node.fill();
    for _ in 0..3 {
        node.write(&plain(&[PAID])).await;
    }
    node.caught_up().await;
    node.stop().await;

    let node = Node::start(&disk).await;
    node.replicas
        .storage()
        .truncate(&node.log("source"), Offset(1))
        .unwrap();
    node.stop().await;

    let node = Node::start(&disk).await;
    node.write(&plain(&[PAID, OTHER, OTHER, PAID])).await;
    node.fill();
    assert_eq!(
        node.caught_up().await,
        [(0, 0), (1, 1), (2, 2), (3, 1), (4, 4)]
    );
    node.stop().await;
}

#[tokio::test]
async fn a_call_that_comes_twice_or_from_a_replaced_leader_adds_nothing() {
    let node = Node::found(&SimDisk::default(), &[]).await;
    let (source, view) = (node.partition("source"), node.partition("view"));
    node.write(&plain(&[PAID])).await;
    let sifted = sieve("paid", TopicConfig::default())
        .read(&source, Offset::ZERO)
        .unwrap();
    let after = view.update_bookmark().unwrap();
    let fill = |source_epoch, epoch| Fill {
        view: view.id(),
        source_epoch: LeaderEpoch(source_epoch),
        after: Bookmark {
            epoch: LeaderEpoch(epoch),
            ..after
        },
        batches: sifted.batches.clone(),
        until: source.position_at(sifted.next),
        is_urgent: false,
    };
    let image = node.lone.controller.images().borrow().clone();
    let are_current = [fill(0, 0), fill(1, 0), fill(0, 1)].map(|it| it.is_current(&image));
    assert_eq!(are_current, [true, false, false]);

    let outcome = async |fill: Fill| fill.carry_out(&node.replicas).await.map_err(|it| it.code);
    assert_eq!(
        outcome(fill(0, 1)).await,
        Err(ErrorCode::NotLeaderOrFollower)
    );
    assert_eq!(outcome(fill(0, 0)).await.unwrap().end, Offset(1));
    assert_eq!(
        outcome(fill(0, 0)).await,
        Err(ErrorCode::OutOfOrderSequenceNumber)
    );
    assert_eq!(view.offsets().end, Offset(1));
    node.stop().await;
}

fn sieve(filter: &str, view: TopicConfig) -> Sieve {
    Sieve::new(Arc::new(Tags::parse(filter).unwrap()), &view)
}

fn stretch(batches: impl IntoIterator<Item = Batch>) -> Stretch {
    let (mut placed, mut next) = (Vec::new(), Offset::ZERO);
    for batch in batches {
        placed.push(batch.placed(next, LeaderEpoch(0)));
        next = next + batch.header().offset_count();
    }
    Stretch {
        batches: placed,
        next,
        bytes: 0,
    }
}

#[test]
fn any_tag_header_can_match_and_a_match_gains_only_its_offset() {
    let (paid, stale) = (header("tag", "paid"), header(SOURCE_OFFSET_HEADER, "99"));
    let null = RecordHeader {
        value: None,
        ..paid
    };
    let cases: [&[RecordHeader<'_>]; 7] = [
        &[],
        &[null],
        &[
            header("tag", "Paid"),
            header("tag", "paid "),
            header("Tag", "paid"),
        ],
        &[header("tag", "paid||on hold")],
        &[header("tag", "other"), header("tag", "on hold"), paid],
        &[stale, null, paid],
        &[header("tag", "")],
    ];
    let mut builder = BatchBuilder::new(Codec::None);
    for (time, headers) in (100..).zip(cases) {
        builder.push(Timestamp(time), Some(b"key"), None, headers);
    }
    let sieve = sieve("paid || on hold", TopicConfig::default());
    let sifted = sieve
        .sift(&stretch([builder.finish()]), Offset::ZERO)
        .unwrap();

    let mut wanted = BatchBuilder::new(Codec::None);
    let added = |offset| header(SOURCE_OFFSET_HEADER, offset);
    wanted.push(
        Timestamp(104),
        Some(b"key"),
        None,
        &[cases[4], &[added("4")]].concat(),
    );
    wanted.push(
        Timestamp(105),
        Some(b"key"),
        None,
        &[null, paid, added("5")],
    );
    assert_eq!(
        (sifted.batches, sifted.next),
        (vec![wanted.finish()], Offset(7))
    );
}

#[test]
fn batches_follow_the_views_codec_and_size_and_no_record_is_too_large() {
    use Codec::{Gzip, Lz4, Zstd};
    let written = [
        (Gzip, 300),
        (Gzip, 300),
        (Gzip, 300),
        (Gzip, 5000),
        (Lz4, 1),
        (Zstd, 1),
    ];
    let source = stretch(written.map(|it| batch(BatchBuilder::new(it.0), &[(0, it.1, "paid")])));
    for (compression, wanted) in [
        (
            None,
            vec![(Gzip, 2), (Gzip, 1), (Gzip, 1), (Lz4, 1), (Zstd, 1)],
        ),
        (Some(Lz4), vec![(Lz4, 2), (Lz4, 1), (Lz4, 1), (Lz4, 2)]),
    ] {
        let view = TopicConfig {
            compression,
            max_message_bytes: 1000,
            ..TopicConfig::default()
        };
        let sifted = sieve("paid", view).sift(&source, Offset::ZERO).unwrap();
        let headers = sifted.batches.iter().map(Batch::header);
        assert_eq!(
            Vec::from_iter(headers.map(|it| (it.codec(), it.record_count()))),
            wanted
        );
    }
}

#[test]
fn a_step_is_bounded_however_far_its_batches_unpack() {
    let large = |tag| batch(BatchBuilder::new(Codec::Zstd), &[(0, 1 << 20, tag); 6]);
    let (matching, other) = (large("paid"), large("other"));
    let view = TopicConfig {
        compression: Some(Codec::None),
        ..TopicConfig::default()
    };
    let sieve = sieve("paid", view);
    let source = stretch([other.clone(), other.clone(), other, matching]);
    assert_eq!(sieve.sift(&source, Offset::ZERO).unwrap().next, Offset(18));

    let rest = Stretch {
        batches: source.batches[3..].to_vec(),
        ..source
    };
    for (from, next) in [(18, 21), (21, 24)] {
        let sifted = sieve.sift(&rest, Offset(from)).unwrap();
        let taken = Vec::from_iter(origins(&sifted.batches).iter().map(|it| it.1));
        assert_eq!(
            (taken, sifted.next),
            (Vec::from_iter(from..next), Offset(next))
        );
    }
}
