//! Operations on transactions, and the driver of their coordinator.

mod enlisting;
mod guards;
mod inventory;
mod markers;
mod producer;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;

pub use enlisting::Enlisted;

use super::{Admin, Groups};
use crate::config::Settings;
use crate::controller::Controller;
use crate::coordinator::runtime::{Host, Runtime, Step};
use crate::coordinator::transaction::{Halt, Rules, TransactionShard, home_of};
use crate::metadata::Topic;
use crate::peer::Peers;
use crate::replica::Replicas;
use crate::security::{Action, Authorizer};
use crate::types::{ErrorCode, Principal, TRANSACTIONS_TOPIC};
use guards::Guards;

/// How long a request waits for its record, and again for the last transaction's markers.
const WAIT_MAX: Duration = Duration::from_secs(5);

/// The part of the broker that coordinates transactions. Clones are the same part.
#[derive(Clone)]
pub struct Transactions(Arc<Shared>);

struct Shared {
    admin: Admin,
    groups: Groups,
    replicas: Arc<Replicas>,
    peers: Peers,
    runtime: Runtime<TransactionShard>,
    guards: Guards,
    /// The ids that are owed markers. None comes again before its markers are written.
    decided: Mutex<mpsc::UnboundedReceiver<Arc<str>>>,
}

impl Transactions {
    pub fn new(
        controller: &Controller,
        admin: Admin,
        groups: Groups,
        replicas: Arc<Replicas>,
        settings: Arc<Settings>,
    ) -> Self {
        let host = Host {
            topic: TRANSACTIONS_TOPIC,
            node: settings.node_id,
            images: controller.images(),
            logs: replicas.clone(),
            commit_timeout: WAIT_MAX,
        };
        let (deciding, decided) = mpsc::unbounded_channel();
        let allocator = admin.clone();
        let rules = Rules::new(&settings);
        let runtime = Runtime::new(host, move |_: &Topic| {
            let admin = allocator.clone();
            let new_id = move || admin.next_producer_id().map_err(|refusal| refusal.code);
            TransactionShard::new(rules.clone(), Box::new(new_id), deciding.clone())
        });
        let transactions = Self(Arc::new(Shared {
            admin,
            groups,
            replicas,
            peers: controller.peers(),
            runtime,
            guards: Guards::default(),
            decided: Mutex::new(decided),
        }));
        transactions.serve_peers();
        transactions
    }

    /// Whether the principal may act as the producer of this transactional id.
    pub fn check_producer(&self, principal: &Principal, id: &str) -> Result<(), ErrorCode> {
        self.authorizer().check(principal, Action::Transact, id)
    }

    fn authorizer(&self) -> &Authorizer {
        self.0.admin.authorizer()
    }

    fn serve_peers(&self) {
        let [enlisting, marking, aborting] = std::array::from_fn(|_| self.clone());
        let peers = &self.0.peers;
        peers.serve(move |call| enlisting.clone().handle_enlist(call));
        peers.serve(move |call| {
            let marking = marking.clone();
            async move { marking.mark(call, || false).await }
        });
        peers.serve(move |call| {
            let aborting = aborting.clone();
            async move { aborting.abort_whole(call, || true).await }
        });
    }

    /// Loads the ids that this node coordinates, times their transactions out and writes their
    /// markers, until it is dropped.
    pub async fn run(&self) {
        let finish_all = async {
            let mut decided = self.0.decided.lock().await;
            let mut endings = JoinSet::new();
            while let Some(id) = decided.recv().await {
                endings.spawn(self.clone().finish(id));
                while let Some(ended) = endings.try_join_next() {
                    ended.expect("an ending does not panic");
                }
            }
        };
        tokio::select! {
            () = self.0.runtime.run() => {}
            () = finish_all => {}
        }
    }

    /// Runs `operation` once no markers are in its way, and waits for the commit. Kafka refuses
    /// instead, and its clients back off for longer than the markers take.
    async fn call<T>(
        &self,
        id: &str,
        operation: impl Fn(&mut TransactionShard, &mut Step) -> Result<T, Halt>,
    ) -> Result<T, ErrorCode> {
        loop {
            let called = (self.0.runtime).call(id, |shard, _, step| operation(shard, step));
            if let Some(answer) = settled(called.await?).await? {
                return Ok(answer);
            }
        }
    }
}

/// `None` if markers were in the way, once they no longer are.
async fn settled<T>(outcome: Result<T, Halt>) -> Result<Option<T>, ErrorCode> {
    match outcome {
        Ok(answer) => Ok(Some(answer)),
        Err(Halt::Refused(code)) => Err(code),
        Err(Halt::Ending(permit)) => match timeout(WAIT_MAX, permit.lapsed()).await {
            Ok(()) => Ok(None),
            Err(_) => Err(ErrorCode::ConcurrentTransactions),
        },
    }
}
