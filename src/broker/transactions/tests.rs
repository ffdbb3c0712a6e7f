//! Whole transactions over a simulated disk, whose power is cut while they run.

use std::collections::BTreeSet;

use super::*;
use crate::broker::{Records, Terms, TopicRef};
use crate::controller::NewTopic;
use crate::coordinator::group::classic::Identity;
use crate::coordinator::group::{self, Commit, PartitionCommit};
use crate::coordinator::transaction::Enlisting;
use crate::env::{Cut, Share, SimDisk, wall_clock};
use crate::metrics::Metrics;
use crate::record::{BatchBuilder, Marker, Outcome};
use crate::replica::lone_node::LoneNode;
use crate::replica::{Acks, Fetch, FetchLimits, Isolation};
use crate::storage::Options;
use crate::types::{Codec, Offset, Principal, ProducerIdAndEpoch};

/// Each is also the name of its group. The first follows the newer protocol.
const IDS: [&str; 2] = ["new", "old"];
const TOPICS: [&str; 2] = ["durable", "async"];

struct Node {
    transactions: Transactions,
    records: Records,
    principal: Principal,
    lone: LoneNode,
    tasks: JoinSet<()>,
}

impl Node {
    async fn start(disk: &SimDisk) -> Self {
        let settings = Settings::from_pairs([
            ("offsets.topic.num.partitions", "1"),
            ("transaction.state.log.num.partitions", "2"),
        ]);
        let settings = Arc::new(settings.unwrap());
        let options = Options {
            journal_bytes: 256 << 10,
            ..Options::default()
        };
        let lone = LoneNode::start(disk, &settings, options).await;
        let (controller, replicas) = (&lone.controller, lone.replicas.clone());
        let admin = Admin::new(controller, settings.clone());
        let logs = replicas.clone();
        let groups = Groups::new(
            controller,
            admin.clone(),
            logs,
            settings.clone(),
            Metrics::new().groups,
        );
        let records = Records::new(
            replicas.clone(),
            admin.authorizer().clone(),
            &settings,
            Share::new(4 << 20),
        );
        let transactions = Transactions::new(controller, admin, groups.clone(), replicas, settings);
        let (mut tasks, running) = (JoinSet::new(), transactions.clone());
        tasks.spawn(async move { groups.run().await });
        tasks.spawn(async move { running.run().await });
        Self {
            transactions,
            records,
            principal: Principal::anonymous(),
            lone,
            tasks,
        }
    }

    async fn stop(mut self) {
        self.tasks.shutdown().await;
        self.lone.stop().await;
    }

    async fn create_topics(&self) {
        let mut topics = TOPICS.map(NewTopic::named);
        (topics[1].configs).insert("klamm.durability".into(), "async".into());
        let admin = &self.transactions.0.admin;
        let created = admin.create_topics(&self.principal, topics.into(), false);
        assert!(created.await.iter().all(Result::is_ok));
        admin.offsets_topic().await.unwrap();
        admin.internal_topic(TRANSACTIONS_TOPIC).await.unwrap();
    }

    async fn initialize(&self, id: &str) -> ProducerIdAndEpoch {
        let timeout = Duration::from_secs(600);
        patiently(|| (self.transactions).initialize(&self.principal, Some(id), timeout, None)).await
    }

    /// Writes the transaction's number to both topics, and commits it as the group's offset.
    async fn write(&self, id: &str, producer: ProducerIdAndEpoch, sequence: i32, number: u8) {
        let (transactions, principal) = (&self.transactions, &self.principal);
        for name in TOPICS {
            let partitions = [(name.into(), 0)].into();
            let enlisted = transactions.enlist(principal, id, producer, partitions, Enlisting::Add);
            let enlisted = Ok(enlisted.await.unwrap());
            let batch = BatchBuilder::new(Codec::None).transactional();
            let mut batch = batch.producer(producer.id, producer.epoch, sequence);
            batch.push(wall_clock(), Some(id.as_bytes()), Some(&[number]), &[]);
            let bytes = Some(batch.finish().bytes().clone());
            let topic = self.records.writable(principal, TopicRef::Name(name));
            let terms = Terms {
                acks: Acks::All,
                zstd_allowed: true,
                now: wall_clock(),
                transaction: Some(&enlisted),
            };
            let written = topic.unwrap().append(0, bytes, &terms).unwrap();
            self.records.start_round();
            written
                .partition
                .committed(written.accepted.goal)
                .await
                .unwrap();
        }
        let enlisted = transactions.enlist_group(principal, id, producer, id, Enlisting::Add);
        let enlisted = enlisted.await.unwrap();
        let commit = || Commit {
            identity: Identity {
                member_id: "",
                instance_id: None,
            },
            generation: -1,
            knows_member_epochs: true,
            retention: None,
            partitions: vec![PartitionCommit {
                topic: group::TopicRef::Name(TOPICS[0]),
                partition: 0,
                offset: number.into(),
                leader_epoch: None,
                metadata: "",
            }],
        };
        let committed =
            patiently(|| transactions.commit_offsets(principal, &enlisted, id, commit()));
        assert_eq!(committed.await, [Ok(())]);
    }

    /// The numbers that `id` has committed to a topic, in which no transaction may be open.
    async fn read(&self, id: &str, topic: &str) -> BTreeSet<u8> {
        let partition = self.transactions.partition(topic, 0).unwrap();
        let offsets = partition.offsets();
        assert_eq!(offsets.last_stable, offsets.end, "a transaction hangs");
        let limits = FetchLimits {
            bytes_min: 0,
            bytes_max: 1 << 20,
            wait_max: Duration::ZERO,
        };
        let mut fetch = [Fetch {
            partition,
            from: Offset::ZERO,
            bytes_max: limits.bytes_max,
            isolation: Isolation::ReadCommitted,
        }];
        let mut numbers = BTreeSet::new();
        while fetch[0].from < offsets.end {
            let read = self.records.fetch(&fetch, limits).await.remove(0).unwrap();
            fetch[0].from = read.records.next;
            for batch in read.records.into_batches().unwrap() {
                let (writer, records) =
                    (batch.header().producer().unwrap(), batch.records().unwrap());
                let record = records.iter().next().unwrap().unwrap();
                let mut aborts = read.aborted.iter().filter(|it| it.producer == writer.id);
                let aborted = aborts.any(|it| (it.first..it.marker).contains(&record.offset));
                if !aborted && record.key == Some(id.as_bytes()) {
                    numbers.insert(record.value.unwrap()[0]);
                }
            }
        }
        numbers
    }
}

/// On a busy machine, a load may outlast a request's patience.
async fn patiently<T, F: Future<Output = Result<T, ErrorCode>>>(ask: impl Fn() -> F) -> T {
    loop {
        match ask().await {
            Err(ErrorCode::CoordinatorLoadInProgress | ErrorCode::ConcurrentTransactions) => {
                tokio::task::yield_now().await;
            }
            answer => return answer.unwrap(),
        }
    }
}

#[tokio::test]
async fn a_marker_from_another_node_ends_only_the_transaction_that_it_was_meant_for() {
    let node = Node::start(&SimDisk::default()).await;
    let (transactions, id) = (&node.transactions, IDS[1]);
    node.create_topics().await;
    let producer = node.initialize(id).await;
    let partition = transactions.partition(TOPICS[0], 0).unwrap();
    let mark = async |epoch, sighting| {
        let marker = Marker {
            producer: ProducerIdAndEpoch { epoch, ..producer },
            outcome: Outcome::Abort,
            coordinator_epoch: 0,
        };
        let targets = vec![(partition.id(), sighting)];
        let marked = transactions
            .mark(markers::Mark { marker, targets }, || false)
            .await;
        let is_open = partition.open_transaction(producer.id).is_some();
        (marked[0].clone().unwrap(), is_open)
    };

    node.write(id, producer, 0, 0).await;
    let (first, _) = mark(producer.epoch, None).await;
    let guard = transactions.0.guards.take(producer.id);
    assert_eq!(mark(producer.epoch, first).await, (None, false));
    assert!(!guard.holds());

    node.write(id, producer, 1, 1).await;
    let (second, is_open) = mark(producer.epoch, first).await;
    assert!(
        is_open && second.is_some() && second != first,
        "a late copy"
    );
    assert_eq!(mark(producer.epoch - 1, None).await, (None, true));
    assert_eq!(mark(producer.epoch + 1, None).await, (None, false));
    node.stop().await;
}

#[tokio::test]
async fn no_cut_leaves_a_transaction_torn_or_hanging_or_takes_back_a_commit() {
    let disk = SimDisk::default();
    let node = Node::start(&disk).await;
    node.create_topics().await;

    let began = disk.steps();
    // Returns each number that it committed, with the disk's step when it heard so.
    let run = async |id: &str| {
        let (mut producer, bumps) = (node.initialize(id).await, id == IDS[0]);
        let mut acknowledged = Vec::new();
        for (number, outcome) in (0..).zip([Outcome::Commit, Outcome::Abort, Outcome::Commit]) {
            let sequence = if bumps { 0 } else { number.into() };
            node.write(id, producer, sequence, number).await;
            let ended = (node.transactions).end(&node.principal, id, producer, outcome, bumps);
            producer = ended.await.unwrap();
            acknowledged.extend((outcome == Outcome::Commit).then(|| (number, disk.steps())));
        }
        acknowledged
    };
    let acknowledged: [_; 2] = tokio::join!(run(IDS[0]), run(IDS[1])).into();
    let ended = disk.steps();
    node.stop().await;

    for step in began..=ended {
        let node = Node::start(&disk.cut_after(step, Cut::Scramble(step as u64))).await;
        for id in IDS {
            node.initialize(id).await;
        }
        for (id, acknowledged) in IDS.into_iter().zip(&acknowledged) {
            let numbers = node.read(id, TOPICS[0]).await;
            let case = format!("{id} after step {step}: {numbers:?}");
            assert_eq!(node.read(id, TOPICS[1]).await, numbers, "{case}");
            let mut owed = acknowledged.iter().filter(|(_, heard)| *heard <= step);
            assert!(owed.all(|(number, _)| numbers.contains(number)), "{case}");
            assert!(!numbers.contains(&1), "{case}");

            let (groups, wanted) = (
                &node.transactions.0.groups,
                [(group::TopicRef::Name(TOPICS[0]), 0)],
            );
            let offsets = patiently(|| groups.offsets(&node.principal, id, &wanted, true)).await;
            let offset = offsets[0].clone().unwrap().map(|it| it.offset as u8);
            assert_eq!(offset, numbers.last().copied(), "{case}");
        }
        node.stop().await;
    }
}
