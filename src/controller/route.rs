//! Finds the active controller, and waits out an election.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::consensus::Unagreed;
use super::messages::{Decided, Elsewhere, Submit};
use super::publisher::Publisher;
use super::raft::Raft;
use super::request::{Batch, Outcome};
use crate::config::Address;
use crate::env::monotonic;
use crate::metadata::MemberId;
use crate::peer::{self, Callee, Peers, Service};

/// How long a call looks for a controller: several elections, and less than clients wait.
const SEARCH_PATIENCE: Duration = Duration::from_secs(5);

/// How long a controller that has a call may take over it.
const CALL_PATIENCE: Duration = Duration::from_secs(20);

/// The same for a call that can simply be made again.
const CANVASS_PATIENCE: Duration = Duration::from_secs(1);

const RETRY_PAUSE: Duration = Duration::from_millis(20);

pub struct Router {
    pub raft: Raft,
    pub peers: Peers,
    pub publisher: Arc<Publisher>,
    /// The addresses that this node was told to join.
    pub seeds: Vec<Address>,
    pub stop: CancellationToken,
    /// Whose turn it is to be asked by `canvass`.
    pub turn: AtomicUsize,
}

impl Router {
    /// Returns once the outcomes are in this node's image. A batch that a controller may have
    /// taken is not sent again.
    pub async fn submit(&self, batch: Batch) -> Result<Vec<Outcome>, Unagreed> {
        let call = Submit(batch);
        let deadline = monotonic() + SEARCH_PATIENCE;
        while !self.stop.is_cancelled() {
            if let Some(leader) = self.raft.leader() {
                let callee = Callee::Member(leader);
                match self.ask(&callee, &call, Some(leader), CALL_PATIENCE).await {
                    Ok(Ok(decided)) => return self.once_applied(decided).await,
                    Err(peer::Error::Unanswered(_)) => break,
                    Ok(Err(Elsewhere(_))) | Err(peer::Error::Unreachable(_)) => {}
                }
            }
            if monotonic() >= deadline {
                return Err(Unagreed::NoQuorum);
            }
            sleep(RETRY_PAUSE).await;
        }
        Err(Unagreed::Interrupted)
    }

    /// Repeats a call until a controller answers it. Raft tells only its members who leads, and
    /// this node may be none yet, or no longer, so every other attempt goes to some other address.
    pub async fn canvass<T, C>(&self, call: &C) -> T
    where
        C: Service<Reply = Result<T, Elsewhere>> + Clone,
    {
        let (mut hint, mut tried_leader) = (None, false);
        loop {
            let leader = self.raft.leader();
            let known = leader.filter(|_| !tried_leader).map(Callee::Member);
            tried_leader = known.is_some();
            let other = || hint.take().or_else(|| self.next_address()).map(Callee::At);
            if let Some(callee) = known.or_else(other) {
                match self.ask(&callee, call, leader, CANVASS_PATIENCE).await {
                    Ok(Ok(reply)) => return reply,
                    Ok(Err(Elsewhere(address))) => hint = address,
                    Err(_) => {}
                }
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Every address at which a node of this cluster may be.
    pub fn addresses(&self) -> Vec<Address> {
        let mut addresses = self.peers.addresses();
        addresses.retain(|address| !self.seeds.contains(address));
        [self.seeds.clone(), addresses].concat()
    }

    fn next_address(&self) -> Option<Address> {
        let addresses = self.addresses();
        let turn = self.turn.fetch_add(1, Ordering::Relaxed);
        addresses.get(turn.checked_rem(addresses.len())?).cloned()
    }

    /// Gives up early on a controller that has been replaced, since a frozen one never answers.
    async fn ask<C: Service + Clone>(
        &self,
        callee: &Callee,
        call: &C,
        leader: Option<MemberId>,
        patience: Duration,
    ) -> Result<C::Reply, peer::Error> {
        if *callee == Callee::Member(self.raft.me()) {
            return self.peers.ask(callee, call.clone()).await;
        }
        let replaced = async {
            self.raft.leader_changes(leader).await;
            // One that resigned is still there to answer.
            sleep(5 * RETRY_PAUSE).await;
        };
        tokio::select! {
            reply = self.peers.ask_within(callee, call.clone(), patience) => reply,
            () = replaced => Err(peer::Error::Unanswered("the controller changed".into())),
        }
    }

    async fn once_applied(&self, decided: Decided) -> Result<Vec<Outcome>, Unagreed> {
        let applied = self.publisher.reached(decided.version);
        let applied = tokio::time::timeout(SEARCH_PATIENCE, applied).await;
        (applied.map(|()| decided.outcomes)).map_err(|_| Unagreed::Interrupted)
    }
}
