//! Delivering records to share groups, from the partitions that this node leads.
//!
//! A group that has members here has a [`Queue`], with a line for each of its partitions. Requests
//! change it under one lock. Its task stores those changes at the group's coordinator ([`store`]),
//! keeps its time ([`queue`]) and writes its dead letters ([`courier`]).

mod acknowledge;
mod courier;
mod fetch;
mod offsets;
mod queue;
mod redrive;
mod sessions;
mod store;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep_until;

pub use fetch::Ask;
pub use offsets::Position;
pub use sessions::{Tether, Visit};

use self::queue::{Queue, Surroundings};
use super::{Admin, Groups, Records};
use crate::config::Settings;
use crate::coordinator::allowance::Allowance;
use crate::env::Share;
use crate::metrics::ShareMetrics;
use crate::peer::{Peers, Service};
use crate::replica::{Partition, Replicas};
use crate::security::Authorizer;
use crate::share::Haul;
use crate::types::{PartitionId, Refusal};

/// The part of the broker that delivers to share groups. Clones are the same part.
#[derive(Clone)]
pub struct Shares(Arc<Shared>);

struct Shared {
    around: Arc<Surroundings>,
    groups: Groups,
    records: Records,
    replicas: Arc<Replicas>,
    peers: Peers,
    session_slots: Share,
    queues: Mutex<HashMap<Arc<str>, Arc<Queue>>>,
    /// Takes each new queue to [`Shares::run`].
    starting: mpsc::UnboundedSender<Arc<Queue>>,
    started: tokio::sync::Mutex<mpsc::UnboundedReceiver<Arc<Queue>>>,
}

/// The answer to a member's request.
pub struct Served {
    pub lock_duration: Duration,
    /// Those that it named, and any other that has records or an error.
    pub partitions: BTreeMap<PartitionId, Outcome>,
}

pub struct Outcome {
    pub acknowledged: Result<(), Refusal>,
    pub fetched: Result<Haul, Refusal>,
}

impl Default for Outcome {
    fn default() -> Self {
        Self {
            acknowledged: Ok(()),
            fetched: Ok(Haul::default()),
        }
    }
}

impl Served {
    fn of(&mut self, id: PartitionId) -> &mut Outcome {
        self.partitions.entry(id).or_default()
    }
}

impl Shares {
    pub fn new(
        admin: Admin,
        groups: Groups,
        records: Records,
        peers: Peers,
        settings: Arc<Settings>,
        metrics: ShareMetrics,
    ) -> Self {
        let (starting, started) = mpsc::unbounded_channel();
        let session_bytes = settings.memory.share_session_bytes();
        let shares = Self(Arc::new(Shared {
            session_slots: Share::new(settings.share_groups.sessions_max),
            around: Arc::new(Surroundings {
                admin,
                settings,
                metrics,
                delivery_memory: groups.delivery_memory(),
                session_memory: Allowance::new("the sessions of share groups", session_bytes),
            }),
            groups,
            replicas: records.replicas().clone(),
            records,
            peers,
            queues: Mutex::default(),
            starting,
            started: started.into(),
        }));
        shares.serve(Self::handle_post);
        shares.serve(Self::handle_mail);
        shares.serve(Self::handle_read_letters);
        shares.serve(Self::handle_revive);
        shares
    }

    fn serve<C: Service, F>(&self, handler: fn(Self, C) -> F)
    where
        F: Future<Output = C::Reply> + Send + 'static,
    {
        let shares = self.clone();
        (self.0.peers).serve(move |call| handler(shares.clone(), call));
    }

    /// Runs the task of each queue, until it is dropped.
    pub async fn run(&self) {
        let mut started = self.0.started.lock().await;
        let mut tasks = JoinSet::new();
        loop {
            tokio::select! {
                Some(queue) = started.recv() => drop(tasks.spawn(self.clone().drive(queue))),
                Some(ended) = tasks.join_next() => ended.expect("a queue's task does not panic"),
            }
        }
    }

    /// For telling a client who leads it.
    pub fn partition(&self, id: PartitionId) -> Option<Arc<Partition>> {
        self.0.replicas.partition(id).ok()
    }

    fn authorizer(&self) -> &Authorizer {
        self.0.around.admin.authorizer()
    }

    async fn drive(self, queue: Arc<Queue>) {
        let keep_time = async {
            loop {
                let (next, swept) = queue.handle_timeout();
                if swept && self.retire(&queue) {
                    return;
                }
                tokio::select! {
                    () = sleep_until(next.into()) => {}
                    () = queue.to_time.notified() => {}
                }
            }
        };
        tokio::select! {
            () = keep_time => {}
            () = self.keep_storing(&queue) => {}
            () = self.keep_mailing(&queue) => {}
        }
    }

    /// The group's queue, which is made if it has none.
    fn queue(&self, group: &Arc<str>) -> Arc<Queue> {
        let mut queues = self.0.queues.lock();
        let queue = queues.entry(group.clone()).or_insert_with(|| {
            let queue = Arc::new(Queue::new(group.clone(), self.0.around.clone()));
            (self.0.starting.send(queue.clone())).expect("the receiver lives as long");
            queue
        });
        queue.clone()
    }

    /// Forgets a queue that has nothing to do, unless a request has it in hand.
    fn retire(&self, queue: &Arc<Queue>) -> bool {
        let mut queues = self.0.queues.lock();
        let is_spent = Arc::strong_count(queue) == 2 && queue.is_idle();
        is_spent && queues.remove(&queue.group).is_some()
    }
}
