use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};

use super::*;
use crate::env::SimDisk;
use crate::metadata::Record;
use crate::types::NodeId;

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
