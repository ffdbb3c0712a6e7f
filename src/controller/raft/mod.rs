//! [`Consensus`] on openraft. No other module names that library.

mod convert;
mod log;
mod machine;
mod network;
mod progress;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use openraft::{Config, EmptyNode, ReadPolicy, SnapshotPolicy};
use parking_lot::Mutex;

use super::Quorum;
use super::consensus::{Applied, Consensus, Lead, Observer, Proposal, Unagreed};
use super::store::{RaftId, Store};
use machine::Machine;

openraft::declare_raft_types!(
    /// A proposal is answered with whether it took effect. Addresses live in registrations.
    pub Types: D = Proposal, R = bool, NodeId = RaftId, Node = EmptyNode
);

#[derive(Clone)]
pub struct Raft {
    raft: openraft::Raft<Types, Machine>,
    store: Store,
    latest: Arc<Mutex<Applied>>,
}

impl Raft {
    pub async fn start(store: Store, observer: Observer) -> anyhow::Result<Self> {
        let config = Config {
            // The state machine is asked after each commit, and declines until a snapshot is due.
            snapshot_policy: SnapshotPolicy::LogsSinceLast(1),
            max_in_snapshot_log_to_keep: 16,
            // A lone member needs no timer, so an idle node is never woken.
            enable_tick: false,
            enable_elect: false,
            enable_leader_restore: Some(false),
            ..Config::default()
        };
        let id = store.read(|contents| contents.identity.raft_id());
        let machine = Machine::new(store.clone(), observer);
        let latest = machine.latest();
        let network = network::NoPeers;
        let raft = openraft::Raft::new(id, Arc::new(config), network, store.clone(), machine);
        Ok(Self {
            raft: raft.await?,
            store,
            latest,
        })
    }

    /// Founds a group of one unless that is done, and takes the lead of it.
    pub async fn lead_alone(&self) -> anyhow::Result<()> {
        if self.store.read(|contents| contents.last().is_none()) {
            let members = BTreeMap::from([(*self.raft.node_id(), EmptyNode {})]);
            self.raft.initialize(members).await?;
        } else {
            self.raft.trigger().elect(false).await?;
        }
        self.raft.wait_for_recovery(None).await?;
        Ok(())
    }

    pub async fn stop(&self) {
        if let Err(error) = self.raft.try_shutdown().await {
            tracing::error!("the metadata log did not stop cleanly: {error}");
        }
    }
}

impl Consensus for Raft {
    async fn lead(&self) -> Result<Lead, Unagreed> {
        let caught_up = self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await;
        caught_up.map_err(|_| Unagreed::NotLeader)?;
        let room_bytes = self.store.room_bytes().await;
        Ok(Lead {
            applied: self.latest.lock().clone(),
            room_bytes: room_bytes.map_err(|_| Unagreed::NotLeader)?,
        })
    }

    async fn quorum(&self) -> Result<Quorum, Unagreed> {
        let image = self.lead().await?.applied.image;
        progress::quorum(&self.raft, &image).ok_or(Unagreed::NotLeader)
    }

    async fn propose(&self, proposal: Proposal) -> Result<(), Unagreed> {
        match self.raft.client_write(proposal).await {
            Ok(written) if written.data => Ok(()),
            Ok(_) => Err(Unagreed::NotLeader),
            // A leader that is deposed cannot tell whether its entry had already been copied.
            Err(_) => Err(Unagreed::Interrupted),
        }
    }
}
