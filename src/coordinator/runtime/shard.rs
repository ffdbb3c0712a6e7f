//! One partition's state machine, from loading to unloading.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::timeout_at;

use super::{Context, Log, NewMachine, Records, StateMachine, Step, load};
use crate::env;
use crate::metadata::{Image, Topic};
use crate::record::BatchBuilder;
use crate::types::{Codec, ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId, Refusal};

/// For this long after a load begins, requests wait for it. Most loads take less time than a client
/// would back off for.
pub(super) const LOAD_PATIENCE: Duration = Duration::from_millis(500);

/// The pause after a failed load or append, so that a lasting fault does not keep a core replaying.
pub(super) const RETRY_DELAY: Duration = Duration::from_secs(1);

/// A step's records start another batch past this size.
const BATCH_BYTES: usize = 1 << 20;

/// One spell of this node as a partition's leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Term {
    partition: PartitionId,
    epoch: LeaderEpoch,
}

impl Term {
    pub fn of(topic: &Topic, index: i32, node: NodeId) -> Option<Self> {
        let partition = topic.partition(index)?;
        (partition.leader == Some(node)).then_some(Self {
            partition: PartitionId {
                topic: topic.id,
                index,
            },
            epoch: partition.leader_epoch,
        })
    }
}

/// Tells one load of a shard from the next, which may belong to the same term.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct LoadNumber(u64);

/// An answer that may not leave until the log has caught up with it.
#[must_use]
pub struct Uncommitted<T> {
    answer: T,
    load: LoadNumber,
    log: Arc<dyn Log>,
    end: Offset,
    deadline: Instant,
}

impl<T> Uncommitted<T> {
    pub async fn committed(self) -> Result<T, ErrorCode> {
        match timeout_at(self.deadline.into(), self.log.committed(self.end)).await {
            Ok(Ok(())) => Ok(self.answer),
            Ok(Err(refusal)) => Err(coordinator_error(&refusal)),
            Err(_) => Err(ErrorCode::CoordinatorNotAvailable),
        }
    }

    pub(super) fn into_parts(self) -> (T, LoadNumber) {
        (self.answer, self.load)
    }
}

/// A partition's error in the terms that a coordinator's clients act on.
fn coordinator_error(refusal: &Refusal) -> ErrorCode {
    match refusal.code {
        ErrorCode::NotLeaderOrFollower | ErrorCode::KafkaStorageError => ErrorCode::NotCoordinator,
        _ => ErrorCode::CoordinatorNotAvailable,
    }
}

pub(super) struct Shard<M> {
    context: Arc<Context>,
    index: i32,
    slot: Mutex<Slot<M>>,
    load_ended: Notify,
}

struct Slot<M> {
    /// The newest image that the shard has seen, and what that makes of this node.
    image: Arc<Image>,
    term: Option<Term>,
    load: LoadNumber,
    state: State<M>,
}

enum State<M> {
    Unloaded,
    Loading { since: Instant },
    Failed { retry_at: Instant },
    Active(Active<M>),
}

struct Active<M> {
    machine: M,
    log: Arc<dyn Log>,
    /// The machine reflects the log up to here.
    end: Offset,
    records: Records,
    /// The deadline that the runtime's task knows of.
    armed: Option<Instant>,
}

impl<M: StateMachine> Shard<M> {
    pub fn new(context: Arc<Context>, index: i32) -> Self {
        Self {
            context,
            index,
            slot: Mutex::new(Slot {
                image: Arc::default(),
                term: None,
                load: LoadNumber::default(),
                state: State::Unloaded,
            }),
            load_ended: Notify::new(),
        }
    }

    pub async fn submit<T>(
        &self,
        operation: impl FnOnce(&mut M, &Image, &mut Step) -> T,
    ) -> Result<Uncommitted<T>, ErrorCode> {
        let now = env::monotonic();
        loop {
            let (load_ended, began) = {
                let mut slot = self.slot.lock();
                self.catch_up(&mut slot);
                let began = match slot.state {
                    _ if slot.term.is_none() => return Err(ErrorCode::NotCoordinator),
                    State::Failed { .. } => return Err(ErrorCode::CoordinatorLoadInProgress),
                    State::Unloaded => now,
                    State::Loading { since } => since,
                    State::Active(_) => {
                        let answer = self.step(&mut slot, operation)?;
                        return self.stamp(&slot, answer, now);
                    }
                };
                (self.load_ended.notified(), began)
            };
            let waited = timeout_at((began + LOAD_PATIENCE).into(), load_ended).await;
            waited.or(Err(ErrorCode::CoordinatorLoadInProgress))?;
        }
    }

    /// Ties a parked request's answer to the log. The step that sent it holds the lock until its
    /// records are appended, and if that failed, the load that the answer came from is over.
    pub fn hold<T>(&self, answer: T, load: LoadNumber) -> Result<Uncommitted<T>, ErrorCode> {
        let slot = self.slot.lock();
        if slot.load != load {
            return Err(ErrorCode::NotCoordinator);
        }
        self.stamp(&slot, answer, env::monotonic())
    }

    pub fn inspect(&self, read: impl FnOnce(&M)) {
        if let State::Active(active) = &self.slot.lock().state {
            read(&active.machine);
        }
    }

    /// Does whatever is due, and says when to call again.
    pub fn tend(
        self: &Arc<Self>,
        new_machine: &NewMachine<M>,
        loads: &mut JoinSet<()>,
    ) -> Option<Instant> {
        let now = env::monotonic();
        let slot = &mut *self.slot.lock();
        self.catch_up(slot);
        let term = slot.term?;
        let due = slot.state.next_deadline().is_some_and(|at| at <= now);
        match slot.state {
            State::Active(_) if due => self.run(slot, |state, _, step| state.handle_timeout(step)),
            State::Active(_) | State::Loading { .. } => {}
            State::Failed { .. } if !due => {}
            State::Failed { .. } | State::Unloaded => {
                let machine = new_machine(slot.image.topic_by_id(term.partition.topic)?);
                slot.load.0 += 1;
                slot.state = State::Loading { since: now };
                loads.spawn(self.clone().load(term.partition, slot.load, machine));
            }
        }
        let deadline = slot.state.next_deadline();
        if let State::Active(active) = &mut slot.state {
            active.armed = deadline;
        }
        deadline
    }

    async fn load(self: Arc<Self>, partition: PartitionId, load: LoadNumber, mut machine: M) {
        let replayed = async {
            let log = self.context.host.logs.open(partition)?;
            let end = load::replay(&*log, &mut machine).await?;
            anyhow::Ok((log, end))
        };
        let replayed = replayed.await;
        let slot = &mut *self.slot.lock();
        self.catch_up(slot);
        if slot.load != load {
            return;
        }
        match replayed {
            Ok((log, end)) => {
                slot.state = State::Active(Active {
                    machine,
                    log,
                    end,
                    records: Records::default(),
                    armed: None,
                });
                self.run(slot, M::handle_loaded);
            }
            Err(error) => self.fail(slot, format_args!("cannot load: {error}")),
        }
        self.load_ended.notify_waiters();
    }

    /// Brings the shard to the newest image, so that an operation sees a topic that was just
    /// created, and never one that the machine has already been told is gone.
    fn catch_up(&self, slot: &mut Slot<M>) {
        let old = {
            let newest = self.context.host.images.borrow();
            if Arc::ptr_eq(&newest, &slot.image) {
                return;
            }
            std::mem::replace(&mut slot.image, newest.clone())
        };
        let term = self.context.term(&slot.image, self.index);
        if term != slot.term {
            slot.term = term;
            slot.load.0 += 1;
            slot.state = State::Unloaded;
            self.load_ended.notify_waiters();
        }
        self.run(slot, |state, new, step| state.handle_image(&old, new, step));
    }

    /// A step that nobody waits for. It does nothing to a shard that is not loaded.
    fn run(&self, slot: &mut Slot<M>, operation: impl FnOnce(&mut M, &Image, &mut Step)) {
        // A failure has been logged, and the next load will come to the same decision.
        let _ = self.step(slot, operation);
    }

    fn step<T>(
        &self,
        slot: &mut Slot<M>,
        operation: impl FnOnce(&mut M, &Image, &mut Step) -> T,
    ) -> Result<T, ErrorCode> {
        let State::Active(active) = &mut slot.state else {
            return Err(ErrorCode::NotCoordinator);
        };
        let mut step = Step {
            now: env::monotonic(),
            timestamp: env::wall_clock(),
            records: &mut active.records,
        };
        let answer = operation(&mut active.machine, &slot.image, &mut step);
        match append(&*active.log, &step) {
            Ok(end) => active.end = end.unwrap_or(active.end),
            Err(refusal) => {
                self.fail(slot, format_args!("cannot append: {refusal}"));
                return Err(coordinator_error(&refusal));
            }
        }
        active.records.clear();
        if let Some(deadline) = active.machine.next_deadline()
            && active.armed.is_none_or(|armed| deadline < armed)
        {
            active.armed = Some(deadline);
            self.context.attention.notify_one();
        }
        Ok(answer)
    }

    fn stamp<T>(
        &self,
        slot: &Slot<M>,
        answer: T,
        now: Instant,
    ) -> Result<Uncommitted<T>, ErrorCode> {
        let State::Active(active) = &slot.state else {
            return Err(ErrorCode::NotCoordinator);
        };
        Ok(Uncommitted {
            answer,
            load: slot.load,
            log: active.log.clone(),
            end: active.end,
            deadline: now + self.context.host.commit_timeout,
        })
    }

    /// Drops the state, which may be ahead of the log, and with it every parked reply.
    fn fail(&self, slot: &mut Slot<M>, reason: std::fmt::Arguments) {
        let (topic, partition) = (self.context.host.topic, self.index);
        tracing::error!(
            topic,
            partition,
            "the coordinator will reload, since it {reason}"
        );
        slot.state = State::Failed {
            retry_at: env::monotonic() + RETRY_DELAY,
        };
        self.context.attention.notify_one();
    }
}

impl<M: StateMachine> State<M> {
    fn next_deadline(&self) -> Option<Instant> {
        match self {
            Self::Unloaded | Self::Loading { .. } => None,
            Self::Failed { retry_at } => Some(*retry_at),
            Self::Active(active) => active.machine.next_deadline(),
        }
    }
}

/// Returns the offset after the step's records, if it has any.
fn append(log: &dyn Log, step: &Step) -> Result<Option<Offset>, Refusal> {
    let mut records = step.records.iter().peekable();
    let mut end = None;
    while records.peek().is_some() {
        let mut batch = BatchBuilder::new(Codec::None);
        if let Some(producer) = step.records.transaction {
            batch = batch.on_behalf_of(producer);
        }
        while let Some((key, value)) = records.next_if(|_| batch.size() < BATCH_BYTES) {
            batch.push(step.timestamp, Some(key), value, &[]);
        }
        end = Some(log.append(&batch.finish())?);
    }
    if let Some(marker) = step.records.marker {
        end = Some(log.append(&marker.to_batch(step.timestamp))?);
    }
    Ok(end)
}
