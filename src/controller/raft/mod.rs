//! [`Consensus`] on openraft. No other module names that library.

mod backlog;
mod convert;
mod log;
mod machine;
mod network;
mod progress;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::raft::linearizable_read::LinearizerOption;
use openraft::{ChangeMembers, Config, EmptyNode, RaftMetrics, ReadPolicy, SnapshotPolicy};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::Quorum;
use super::consensus::{Applied, Consensus, Lead, Observer, Proposal, Unagreed};
use super::store::{Members, RaftId, Store};
use super::voters::Step;
use crate::metadata::MemberId;
use crate::peer::Peers;
use machine::Machine;

openraft::declare_raft_types!(
    /// A proposal is answered with whether it took effect. Addresses live in registrations.
    pub Types: D = Proposal, R = bool, NodeId = RaftId, Node = EmptyNode
);

/// How long a leader that a quorum has not answered goes on waiting for a commit.
const QUORUM_PATIENCE: Duration = Duration::from_secs(1);

/// The least and the most time that an election is given before this node may begin another.
const ELECTION_PATIENCE_MIN: Duration = Duration::from_millis(200);
const ELECTION_PATIENCE_MAX: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Raft {
    raft: openraft::Raft<Types, Machine>,
    store: Store,
    latest: Arc<Mutex<Applied>>,
}

impl Raft {
    pub async fn start(store: Store, peers: &Peers, observer: Observer) -> anyhow::Result<Self> {
        let config = Config {
            // A follower waits out the leader's lease, which is the longest of these time-outs, and
            // then one of its own: an election begins within a second.
            heartbeat_interval: 100,
            election_timeout_min: 200,
            election_timeout_max: 450,
            enable_pre_vote: Some(true),
            // A member that nobody can join needs no timer, so an idle node is never woken.
            enable_tick: peers.has_port(),
            enable_elect: peers.has_port(),
            enable_leader_restore: Some(false),
            // A leader that is heard but cannot hear goes quiet, so that another can be elected.
            quorum_loss_probe_interval: Some(1000),
            // A member that returns must hear from the leader well within its session.
            backoff: Some("50ms 100ms 100ms 100ms".into()),
            // A directory restored from a copy would otherwise stop the leader.
            allow_log_reversion: Some(true),
            max_payload_entries: 32,
            install_snapshot_timeout: network::SNAPSHOT_PATIENCE.as_millis() as u64,
            // The state machine is asked after each commit, and declines until a snapshot is due.
            snapshot_policy: SnapshotPolicy::LogsSinceLast(1),
            max_in_snapshot_log_to_keep: 16,
            ..Config::default()
        };
        let id = store.read(|contents| contents.identity.member().0);
        let machine = Machine::new(store.clone(), observer);
        let latest = machine.latest();
        let network = network::Network(peers.clone());
        let config = Arc::new(config.validate()?);
        let raft = openraft::Raft::new(id, config, network, store.clone(), machine).await?;
        network::serve(&raft, peers);
        Ok(Self {
            raft,
            store,
            latest,
        })
    }

    /// Founds a group of one unless that is done, and takes the lead as its only voter.
    pub async fn lead_alone(&self) -> anyhow::Result<()> {
        if self.store.read(|contents| contents.last().is_none()) {
            let members = BTreeMap::from([(self.me().0, EmptyNode {})]);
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

    pub fn me(&self) -> MemberId {
        MemberId(*self.raft.node_id())
    }

    /// What this node has applied.
    pub fn latest(&self) -> Applied {
        self.latest.lock().clone()
    }

    /// Who leads, for all that this node knows.
    pub fn leader(&self) -> Option<MemberId> {
        self.read(|metrics| metrics.current_leader.map(MemberId))
    }

    /// The term in which this node believes that it leads.
    pub fn term_led(&self) -> Option<u64> {
        self.read(|it| (it.current_leader == Some(it.id)).then_some(it.current_term))
    }

    pub fn members(&self) -> Members {
        self.read(|metrics| metrics.membership_config.membership().into())
    }

    /// Whether the group has no other member.
    pub fn is_alone(&self) -> bool {
        self.read(|metrics| {
            let members = metrics.membership_config.membership().nodes();
            members.map(|(id, _)| *id).eq([metrics.id])
        })
    }

    /// Resolves once the leader is no longer `known`.
    pub async fn leader_changes(&self, known: Option<MemberId>) {
        (self.until(|metrics| metrics.current_leader.map(MemberId) != known)).await;
    }

    /// Resolves with the reason if Raft ends.
    pub async fn failed(&self) -> String {
        self.until(|metrics| metrics.running_state.is_err()).await;
        let fatal = self.read(|metrics| metrics.running_state.clone().err());
        fatal.map_or_else(String::new, |fatal| fatal.to_string())
    }

    /// Gives each election longer than the last that failed. One takes two syncs, and on slow
    /// disks each would otherwise be overtaken by the next. Terms rise only with a quorum in reach,
    /// so an outage adds no delay.
    pub async fn pace_elections(self) {
        let mut patience = ELECTION_PATIENCE_MIN;
        let mut term = self.read(|it| it.current_term);
        while self.until(|it| it.current_term > term).await {
            term = self.read(|it| it.current_term);
            self.raft.runtime_config().elect(false);
            let won = timeout(patience, self.until(|it| it.current_leader.is_some())).await;
            self.raft.runtime_config().elect(true);
            patience = match won {
                Ok(_) => ELECTION_PATIENCE_MIN,
                Err(_) => (2 * patience).min(ELECTION_PATIENCE_MAX),
            };
        }
    }

    /// The term in which this node leads, if a quorum has answered it too lately to elect another.
    pub async fn lease(&self) -> Result<u64, Unagreed> {
        self.confirm(LinearizerOption::new(None, true)).await
    }

    pub async fn take_step(&self, step: Step) -> Result<(), Unagreed> {
        let change = match step {
            Step::AddLearners(ids) => {
                ChangeMembers::AddNodes(ids.into_iter().map(|id| (id, EmptyNode {})).collect())
            }
            Step::SetVoters(ids) => ChangeMembers::ReplaceAllVoters(ids),
            Step::DropLearners(ids) => ChangeMembers::RemoveNodes(ids),
        };
        let changed = self.while_leading(self.raft.change_membership(change, true));
        changed.await.map(drop)
    }

    /// If this node leads, has the active voter that is furthest along take over.
    pub async fn resign(&self) {
        let (me, image) = (self.me(), self.latest().image);
        let successor = self.read(|metrics| {
            let matched = metrics.replication.as_ref()?;
            let voters = metrics.membership_config.membership().voter_ids();
            let able = voters.filter(|id| *id != me.0 && image.is_active(MemberId(*id).node()));
            able.max_by_key(|id| matched.get(id).copied().flatten())
        });
        if let Some(successor) = successor
            && self.raft.trigger().transfer_leader(successor).await.is_ok()
        {
            let succeeded = self.until(|it| it.current_leader.is_some_and(|id| id != me.0));
            let _ = timeout(QUORUM_PATIENCE, succeeded).await;
        }
    }

    async fn confirm(&self, how: impl Into<LinearizerOption>) -> Result<u64, Unagreed> {
        let confirmed = self.raft.ensure_linearizable(how).await;
        confirmed.map_err(|_| Unagreed::NotLeader)?;
        Ok(self.read(|metrics| metrics.current_term))
    }

    /// A leader that is cut off would wait for its write until it is back. One that is deposed
    /// cannot tell whether its entry had already been copied.
    async fn while_leading<T, E>(
        &self,
        write: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Unagreed> {
        let cut_off = async {
            sleep(QUORUM_PATIENCE).await;
            while self.lease().await.is_ok() {
                sleep(QUORUM_PATIENCE).await;
            }
        };
        tokio::select! {
            written = write => written.map_err(|_| Unagreed::Interrupted),
            () = cut_off, if !self.is_alone() => Err(Unagreed::Interrupted),
        }
    }

    fn read<T>(&self, read: impl FnOnce(&RaftMetrics<Types>) -> T) -> T {
        read(&self.raft.metrics().borrow_watched())
    }

    /// Returns `false` if Raft ends first.
    async fn until(&self, holds: impl Fn(&RaftMetrics<Types>) -> bool + Send) -> bool {
        self.raft.wait(None).metrics(holds, "").await.is_ok()
    }
}

impl Consensus for Raft {
    async fn lead(&self) -> Result<Lead, Unagreed> {
        if self.leader() == Some(self.me()) && self.store.wants_relief() {
            self.resign().await;
        }
        self.confirm(ReadPolicy::ReadIndex).await?;
        let room_bytes = self.store.room_bytes().await;
        Ok(Lead {
            applied: self.latest(),
            room_bytes: room_bytes.map_err(|_| Unagreed::NotLeader)?,
        })
    }

    async fn quorum(&self) -> Result<Quorum, Unagreed> {
        let image = self.lead().await?.applied.image;
        progress::quorum(&self.raft, &image).ok_or(Unagreed::NotLeader)
    }

    async fn propose(&self, proposal: Proposal) -> Result<(), Unagreed> {
        let written = self.while_leading(self.raft.client_write(proposal)).await?;
        written.data.then_some(()).ok_or(Unagreed::NotLeader)
    }
}
