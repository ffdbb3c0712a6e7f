use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use uuid::Uuid;

use super::backlog::Backlog;
use super::*;
use crate::controller::store::{Entry, LogId, Payload};
use crate::env::SimDisk;
use crate::metadata::{Image, Placement, Record, Standing};
use crate::types::{NodeId, TopicId};

fn store() -> Store {
    let opened = Store::open(Arc::new(SimDisk::default()), NodeId(1));
    // The thread ends with the last handle.
    opened.unwrap().0
}

struct OnSimDisk;

impl StoreBuilder<Types, Store, Machine> for OnSimDisk {
    async fn build(&self) -> Result<((), Store, Machine), StorageError<Types>> {
        let store = store();
        Ok(((), store.clone(), Machine::new(store, Arc::new(|_, _| ()))))
    }
}

/// The suite sleeps after each purge, which takes no time on a paused clock.
#[tokio::test(start_paused = true)]
async fn the_store_passes_the_suite_of_openraft() {
    Suite::test_all(OnSimDisk).await.unwrap();
}

#[tokio::test]
async fn a_proposal_that_was_overtaken_has_no_effect() {
    let peers = Peers::start(MemberId(0), None, &Default::default());
    let raft = Raft::start(store(), &peers, Arc::new(|_, _| ()))
        .await
        .unwrap();
    assert_eq!(raft.lead().await.err(), Some(Unagreed::NotLeader));
    raft.lead_alone().await.unwrap();
    let basis = raft.lead().await.unwrap().applied.version;
    let found = |id: &str| Proposal {
        basis,
        records: [Record::FoundCluster { id: id.into() }].into(),
    };
    assert_eq!(raft.propose(found("first")).await, Ok(()));
    assert_eq!(raft.propose(found("late")).await, Err(Unagreed::NotLeader));
    let image = raft.lead().await.unwrap().applied.image;
    assert_eq!(image.cluster_id(), Some("first"));
    raft.stop().await;
}

fn entry(record: Record) -> Entry {
    let (term, leader, index, basis) = Default::default();
    let records = [record].into();
    Entry {
        id: LogId {
            term,
            leader,
            index,
        },
        payload: Payload::Proposal(Proposal { basis, records }),
    }
}

fn creation(number: u128, partitions: usize) -> Record {
    let pattern = vec![[NodeId(1)].into()];
    Record::CreateTopic {
        name: format!("t{number}").into(),
        id: TopicId(Uuid::from_u128(number)),
        placement: Placement {
            partitions,
            pattern,
        },
        configs: Default::default(),
        default_replicas: true,
    }
}

#[test]
fn snapshots_cost_each_change_the_same_in_a_large_cluster() {
    let (mut image, mut backlog, mut written) = (Image::default(), Backlog::default(), 0);
    for number in 0..20_000 {
        backlog.add(&entry(creation(number, 1)), &image);
        image.replay(&creation(number, 1));
        if backlog.calls_for_snapshot(&image) {
            (backlog, written) = (Backlog::default(), written + image.topic_count());
        }
    }
    assert!((10..20).contains(&(written / 20_000)), "{written} topics");
}

#[test]
fn a_start_replays_few_changes_to_nodes() {
    let fencing = entry(Record::SetStanding {
        nodes: vec![NodeId(1)],
        standing: Standing::Fenced,
    });
    for (partitions, want) in [(1, 4), (5000, 2), (20_000, 1)] {
        let (mut image, mut backlog) = (Image::default(), Backlog::default());
        image.replay(&creation(0, partitions));
        let due_after = (1..10).find(|_| {
            backlog.add(&fencing, &image);
            backlog.calls_for_snapshot(&image)
        });
        assert_eq!(due_after, Some(want), "{partitions} partitions");
    }
}
