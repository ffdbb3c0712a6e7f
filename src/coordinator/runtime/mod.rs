//! Runs a [`StateMachine`] for each partition of an internal topic that this node leads.
//!
//! An operation runs on the caller's task under its shard's lock, and its records take their place
//! in the log before the lock is released. Its answer then waits until everything in the shard's log
//! up to that point is committed, so no client sees what a crash could take back.
//!
//! One task serves all shards: it follows the image, starts loads and delivers timeouts.

mod load;
mod log;
mod machine;
#[cfg(test)]
pub(crate) mod memory_log;
mod shard;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::sleep_until;

pub use log::{Log, Logs};
pub use machine::{Parked, Records, Reply, StateMachine, Step};
pub use shard::Uncommitted;

use self::shard::{Shard, Term};
use crate::metadata::{Image, Topic};
use crate::types::{ErrorCode, NodeId, PartitionId, index_for};

/// Which partition holds `key`. `None` if there are none.
pub fn partition_for<'a, P>(key: &str, partitions: &'a [P]) -> Option<&'a P> {
    partitions.get(index_for(key, partitions.len())?)
}

/// Where a runtime stands in the node.
pub struct Host {
    pub topic: &'static str,
    pub node: NodeId,
    pub images: watch::Receiver<Arc<Image>>,
    pub logs: Arc<dyn Logs>,
    /// How long an answer waits for its records to be committed.
    pub commit_timeout: Duration,
}

/// What the shards share.
struct Context {
    host: Host,
    /// Tells [`Runtime::run`] that a shard needs it sooner than it had planned.
    attention: Notify,
}

impl Context {
    fn term(&self, image: &Image, index: i32) -> Option<Term> {
        Term::of(image.topic(self.host.topic)?, index, self.host.node)
    }
}

type NewMachine<M> = Box<dyn Fn(&Topic) -> M + Send + Sync>;

pub struct Runtime<M> {
    context: Arc<Context>,
    new_machine: NewMachine<M>,
    /// By partition, once the topic exists. An internal topic neither grows nor goes.
    shards: OnceLock<Vec<Arc<Shard<M>>>>,
}

impl<M: StateMachine> Runtime<M> {
    /// `new_machine` makes the empty state of one partition of the topic that it is shown.
    pub fn new(host: Host, new_machine: impl Fn(&Topic) -> M + Send + Sync + 'static) -> Self {
        let attention = Notify::new();
        Self {
            context: Arc::new(Context { host, attention }),
            new_machine: Box::new(new_machine),
            shards: OnceLock::new(),
        }
    }

    /// Runs `operation` on the shard that holds `key`. On return its records are in the log, in the
    /// order of the calls.
    pub async fn submit<T>(
        &self,
        key: &str,
        operation: impl FnOnce(&mut M, &Image, &mut Step) -> T,
    ) -> Result<Uncommitted<T>, ErrorCode> {
        self.shard_for(key)?.submit(operation).await
    }

    /// Like [`Self::submit`], on the shard of partition `index`.
    pub async fn submit_at<T>(
        &self,
        index: i32,
        operation: impl FnOnce(&mut M, &Image, &mut Step) -> T,
    ) -> Result<Uncommitted<T>, ErrorCode> {
        let shard = self.shards().get(index as usize);
        shard
            .ok_or(ErrorCode::NotCoordinator)?
            .submit(operation)
            .await
    }

    /// Like [`Self::submit`], and waits for the commit.
    pub async fn call<T>(
        &self,
        key: &str,
        operation: impl FnOnce(&mut M, &Image, &mut Step) -> T,
    ) -> Result<T, ErrorCode> {
        self.submit(key, operation).await?.committed().await
    }

    /// Calls `operation` with each key in turn. The calls share their commits.
    pub async fn call_each<T>(
        &self,
        keys: &[&str],
        operation: impl Fn(&mut M, &str, &mut Step) -> Result<T, ErrorCode>,
    ) -> Vec<Result<T, ErrorCode>> {
        let mut submitted = Vec::with_capacity(keys.len());
        for key in keys {
            let one = self.submit(key, |state, _, step| operation(state, key, step));
            submitted.push(one.await);
        }
        let mut outcomes = Vec::with_capacity(keys.len());
        for one in submitted {
            outcomes.push(async { one?.committed().await? }.await);
        }
        outcomes
    }

    /// Runs an operation whose answer may come from a later step. A refusal waits for the commit
    /// as an answer does.
    pub async fn park<T>(
        &self,
        key: &str,
        operation: impl FnOnce(&mut M, &Image, &mut Step) -> Result<Parked<T>, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        let shard = self.shard_for(key)?;
        let (parked, load) = shard.submit(operation).await?.into_parts();
        let answer = match parked {
            // The reply is dropped with the state when the shard is unloaded.
            Ok(parked) => parked.await.or(Err(ErrorCode::NotCoordinator)),
            Err(refusal) => Err(refusal),
        };
        shard.hold(answer, load)?.committed().await?
    }

    /// Reads every shard that this node leads. One that fails does not keep back the others.
    pub async fn read_all<T>(&self, read: impl Fn(&M) -> T) -> Vec<Result<T, ErrorCode>> {
        let mut answers = Vec::new();
        for shard in self.shards() {
            match shard.submit(|state, _, _| read(state)).await {
                Ok(answer) => answers.push(answer.committed().await),
                Err(ErrorCode::NotCoordinator) => {}
                Err(error) => answers.push(Err(error)),
            }
        }
        answers
    }

    /// Shows the loaded shards as they are now, committed or not. For metrics, never for replies.
    pub fn inspect(&self, mut read: impl FnMut(&M)) {
        for shard in self.shards() {
            shard.inspect(&mut read);
        }
    }

    /// Keeps the shards loaded and their timeouts coming, until it is dropped or the images end.
    pub async fn run(&self) {
        let mut images = self.context.host.images.clone();
        let mut loads = JoinSet::new();
        loop {
            images.mark_unchanged();
            let shards = self.shards().iter();
            let deadlines = shards.filter_map(|shard| shard.tend(&self.new_machine, &mut loads));
            let deadline = deadlines.min();
            let timeout = async {
                match deadline {
                    Some(deadline) => sleep_until(deadline.into()).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                changed = images.changed() => if changed.is_err() { return },
                Some(load) = loads.join_next() => load.expect("a load does not panic"),
                () = self.context.attention.notified() => {}
                () = timeout => {}
            }
        }
    }

    fn shard_for(&self, key: &str) -> Result<&Arc<Shard<M>>, ErrorCode> {
        partition_for(key, self.shards()).ok_or(ErrorCode::NotCoordinator)
    }

    fn shards(&self) -> &[Arc<Shard<M>>] {
        if let Some(shards) = self.shards.get() {
            return shards;
        }
        let host = &self.context.host;
        let Some(topic) = host.images.borrow().topic(host.topic).cloned() else {
            return &[];
        };
        let new = |(id, _): (PartitionId, _)| Arc::new(Shard::new(self.context.clone(), id.index));
        (self.shards).get_or_init(|| topic.partitions_by_id().map(new).collect())
    }
}
