//! The image as openraft's state machine. It lives in memory, and restarts from a snapshot.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftSnapshotBuilder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use parking_lot::Mutex;

use super::Types;
use super::backlog::Backlog;
use crate::controller::consensus::{Applied, Observer};
use crate::controller::store::{Entry, Payload, Snapshot, Store};

pub struct Machine {
    store: Store,
    /// What a snapshot taken now would hold.
    state: Snapshot,
    backlog: Backlog,
    latest: Arc<Mutex<Applied>>,
    observer: Observer,
}

impl Machine {
    pub fn new(store: Store, observer: Observer) -> Self {
        let state = store.read(|contents| contents.snapshot.clone().unwrap_or_default());
        observer(&state.applied, true);
        Self {
            store,
            latest: Arc::new(Mutex::new(state.applied.clone())),
            state,
            backlog: Backlog::default(),
            observer,
        }
    }

    /// Follows what has been applied and shown to the observer.
    pub fn latest(&self) -> Arc<Mutex<Applied>> {
        self.latest.clone()
    }

    fn apply_entry(&mut self, entry: Entry) -> io::Result<bool> {
        self.backlog.add(&entry, &self.state.applied.image);
        self.state.last = Some(entry.id);
        match entry.payload {
            Payload::Blank => {}
            Payload::Proposal(proposal) => {
                return self
                    .state
                    .applied
                    .apply(&proposal)
                    .map_err(io::Error::other);
            }
            Payload::Members(members) => {
                self.state.members_since = Some(entry.id);
                self.state.members = members;
            }
        }
        Ok(true)
    }

    fn publish(&self) {
        let applied = &self.state.applied;
        if self.latest.lock().version != applied.version {
            let me = self.store.read(|contents| contents.identity.member().0);
            let mut voters = self.state.members.voters.iter().flatten();
            (self.observer)(applied, voters.all(|voter| *voter == me));
            *self.latest.lock() = applied.clone();
        }
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Applied;
    type SnapshotBuilder = Builder;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let meta = self.state.clone().into_raft().meta;
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut replies = Vec::new();
        while let Some((entry, responder)) = entries.try_next().await? {
            let took_effect = self.apply_entry(entry.into())?;
            replies.extend(responder.map(|responder| (responder, took_effect)));
        }
        self.publish();
        for (responder, took_effect) in replies {
            responder.send(took_effect);
        }
        Ok(())
    }

    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<Builder> {
        if force || self.backlog.calls_for_snapshot(&self.state.applied.image) {
            return Some(self.get_snapshot_builder().await);
        }
        None
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        self.backlog = Backlog::default();
        Builder {
            store: self.store.clone(),
            snapshot: self.state.clone(),
        }
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        applied: Applied,
    ) -> io::Result<()> {
        let snapshot = Snapshot::from_raft(meta, applied);
        self.store.install_snapshot(snapshot.clone()).await?;
        self.state = snapshot;
        self.backlog = Backlog::default();
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Applied>>> {
        let snapshot = self.store.read(|contents| contents.snapshot.clone());
        Ok(snapshot.map(Snapshot::into_raft))
    }
}

pub struct Builder {
    store: Store,
    snapshot: Snapshot,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Applied;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Applied>> {
        if !self.store.save_snapshot(self.snapshot.clone()).await? {
            tracing::warn!("the disk has no room for a snapshot, so the metadata log stays long");
        }
        Ok(self.snapshot.clone().into_raft())
    }
}
