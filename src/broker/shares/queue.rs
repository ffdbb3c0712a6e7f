//! One share group on one node: its members' sessions, and a line for each partition.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::sessions::Session;
use crate::broker::Admin;
use crate::config::{Settings, ShareConfig};
use crate::coordinator::allowance::{Allowance, Charge};
use crate::coordinator::group::share::Bookmarks;
use crate::env::{Lease, monotonic, wall_clock};
use crate::metrics::ShareMetrics;
use crate::replica::Partition;
use crate::share::{Deliveries, Moment, Pressure, Shelf};
use crate::types::{ErrorCode, LeaderEpoch, Offset, PartitionId, Refusal};

/// How often a queue lets go of what it no longer needs.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// About what a line takes in memory, beside its unfinished records.
const LINE_BYTES: usize = 2048;

/// What every queue needs of the node.
pub(super) struct Surroundings {
    pub admin: Admin,
    pub settings: Arc<Settings>,
    pub metrics: ShareMetrics,
    pub delivery_memory: Arc<Allowance>,
    pub session_memory: Arc<Allowance>,
}

pub(super) struct Queue {
    pub group: Arc<str>,
    pub around: Arc<Surroundings>,
    pub state: Mutex<State>,
    /// These wake the three parts of its task.
    pub to_store: Notify,
    pub to_time: Notify,
    pub to_mail: Notify,
    /// Held from when records are picked for dead letters until they are finished, so that none is
    /// redriven in between.
    pub mailing: tokio::sync::Mutex<()>,
}

pub(super) struct State {
    pub sessions: HashMap<Arc<str>, Session>,
    pub lines: BTreeMap<PartitionId, Line>,
    pub agenda: Agenda,
}

/// What the queue's task has to do.
pub(super) struct Agenda {
    /// The lines that have something to post.
    pub unstored: BTreeSet<PartitionId>,
    pub is_storing: bool,
    /// The last attempt at dead letters failed.
    pub is_mail_stuck: bool,
    /// The coordinator last said that it is short of memory.
    pub is_crowded: bool,
    next_timeout: Instant,
    next_sweep: Instant,
}

/// A partition for one leader epoch and one opening of its ledger.
pub(super) struct Line {
    pub gate: Arc<Gate>,
    /// `None` until the ledger is opened.
    pub open: Option<Open>,
    /// They wait for the next posting.
    pub waiters: Vec<oneshot::Sender<Result<(), Refusal>>>,
    unfinished: Charge,
    _own: Charge,
}

pub(super) struct Open {
    pub deliveries: Deliveries,
    /// What is left of the last read, for the next fetch.
    pub shelf: Option<(Shelf, Lease)>,
    pub redriven: Bookmarks,
    pub has_redriven: bool,
}

/// The part of a line that is used without the queue's lock.
pub(super) struct Gate {
    pub partition: Arc<Partition>,
    pub id: PartitionId,
    pub epoch: LeaderEpoch,
    pub holder: u64,
    /// Fetches read and wait one at a time, in the order in which they came. So new records wake
    /// one of them, the log is read in sequence, and every member gets work.
    pub turn: tokio::sync::Mutex<()>,
    /// Wakes the one whose turn it is.
    pub changed: Notify,
}

/// Resolves once all that has happened to a line so far is stored.
pub(super) struct Receipt(oneshot::Receiver<Result<(), Refusal>>);

impl Receipt {
    pub async fn stored(self) -> Result<(), Refusal> {
        self.0.await.unwrap_or_else(|_| Err(closed()))
    }
}

/// What those are told who used a line that is gone.
pub(super) fn closed() -> Refusal {
    ErrorCode::NotLeaderOrFollower.into()
}

impl Line {
    pub fn receipt(&mut self) -> Receipt {
        let (waiter, receipt) = oneshot::channel();
        // Only before it grows, or each acknowledgement would look at all that wait with it.
        if self.waiters.len() == self.waiters.capacity() {
            self.waiters.retain(|waiter| !waiter.is_closed());
        }
        self.waiters.push(waiter);
        Receipt(receipt)
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.gate.changed.notify_one();
    }
}

impl Gate {
    /// Whether this node may still answer for it.
    pub fn check(&self) -> Result<(), Refusal> {
        (self.partition.check_epoch(Some(self.epoch)).map(drop)).map_err(|_| closed())
    }
}

/// The line that `gate` belongs to, unless that has been closed.
pub(super) fn line_of<'a>(
    lines: &'a mut BTreeMap<PartitionId, Line>,
    gate: &Gate,
) -> Option<&'a mut Line> {
    (lines.get_mut(&gate.id)).filter(|line| line.gate.holder == gate.holder)
}

impl Queue {
    pub fn new(group: Arc<str>, around: Arc<Surroundings>) -> Self {
        let next_sweep = monotonic() + SWEEP_INTERVAL;
        let agenda = Agenda {
            unstored: BTreeSet::new(),
            is_storing: false,
            is_mail_stuck: false,
            is_crowded: false,
            next_timeout: next_sweep,
            next_sweep,
        };
        Self {
            group,
            around,
            state: Mutex::new(State {
                sessions: HashMap::new(),
                lines: BTreeMap::new(),
                agenda,
            }),
            to_store: Notify::new(),
            to_time: Notify::new(),
            to_mail: Notify::new(),
            mailing: tokio::sync::Mutex::new(()),
        }
    }

    pub fn config(&self) -> ShareConfig {
        let image = self.around.admin.image();
        (self.around.settings.share_groups).resolve(image.group_overrides(&self.group))
    }

    pub fn moment<'a>(&self, config: &'a ShareConfig, agenda: &Agenda) -> Moment<'a> {
        let memory = &self.around.delivery_memory;
        Moment {
            config,
            now: monotonic(),
            timestamp: wall_clock(),
            pressure: match memory.is_nearly_full() {
                true if !memory.has_room(1) => Pressure::Overdrawn,
                true => Pressure::Crowded,
                false if agenda.is_crowded => Pressure::Crowded,
                false => Pressure::None,
            },
        }
    }

    /// The line for a partition that this node leads. It comes with a receipt if it is not open yet,
    /// or if the caller `doubts` it: an operator may have reset the group since it was last used.
    pub fn attach(
        &self,
        partition: &Arc<Partition>,
        doubts: bool,
    ) -> Result<(Arc<Gate>, Option<Receipt>), Refusal> {
        let (id, epoch) = (partition.id(), partition.check_epoch(None)?);
        let State { lines, agenda, .. } = &mut *self.state.lock();
        if lines.get(&id).is_none_or(|line| line.gate.epoch != epoch) {
            lines.insert(id, self.new_line(partition, epoch)?);
        }
        let line = lines.get_mut(&id).expect("inserted above");
        let receipt = (doubts || line.open.is_none()).then(|| line.receipt());
        if receipt.is_some() {
            self.settle(line, agenda);
        }
        Ok((line.gate.clone(), receipt))
    }

    fn new_line(&self, partition: &Arc<Partition>, epoch: LeaderEpoch) -> Result<Line, Refusal> {
        let memory = &self.around.session_memory;
        if !memory.has_room(LINE_BYTES) {
            let message = "The broker has no memory for more partitions of share groups: raise \
                           klamm.memory.bytes.";
            return Err(Refusal::new(ErrorCode::PolicyViolation, message));
        }
        let mut own = Charge::new(memory.clone());
        own.set(LINE_BYTES);
        Ok(Line {
            gate: Arc::new(Gate {
                partition: partition.clone(),
                id: partition.id(),
                epoch,
                holder: fastrand::u64(..),
                turn: tokio::sync::Mutex::new(()),
                changed: Notify::new(),
            }),
            open: None,
            waiters: Vec::new(),
            unfinished: Charge::new(self.around.delivery_memory.clone()),
            _own: own,
        })
    }

    /// Changes a line that is open.
    pub fn change<T>(
        &self,
        gate: &Gate,
        config: &ShareConfig,
        change: impl FnOnce(&mut Open, Moment) -> T,
    ) -> Result<T, Refusal> {
        self.change_in(&mut self.state.lock(), gate, config, change)
    }

    pub fn change_in<T>(
        &self,
        state: &mut State,
        gate: &Gate,
        config: &ShareConfig,
        change: impl FnOnce(&mut Open, Moment) -> T,
    ) -> Result<T, Refusal> {
        let line = line_of(&mut state.lines, gate).ok_or_else(closed)?;
        let open = line.open.as_mut().ok_or_else(closed)?;
        let answer = change(open, self.moment(config, &state.agenda));
        self.settle(line, &mut state.agenda);
        Ok(answer)
    }

    pub fn receipt(&self, gate: &Gate) -> Result<Receipt, Refusal> {
        let State { lines, agenda, .. } = &mut *self.state.lock();
        let line = line_of(lines, gate).ok_or_else(closed)?;
        let receipt = line.receipt();
        self.settle(line, agenda);
        Ok(receipt)
    }

    /// Tells all whom a change to the line concerns.
    pub fn settle(&self, line: &mut Line, agenda: &mut Agenda) {
        let has_changes = (line.open.as_ref()).is_some_and(|open| open.deliveries.has_changes());
        if (has_changes || !line.waiters.is_empty()) && agenda.unstored.insert(line.gate.id) {
            self.to_store.notify_one();
        }
        let Some(Open { deliveries, .. }) = &mut line.open else {
            return;
        };
        line.unfinished.set(deliveries.bytes());
        self.around.metrics.record(deliveries.take_fates());
        if let Some(deadline) = deliveries.next_deadline()
            && deadline < agenda.next_timeout
        {
            agenda.next_timeout = deadline;
            self.to_time.notify_one();
        }
        if !deliveries.dead().is_empty() {
            self.to_mail.notify_one();
        }
        line.gate.changed.notify_one();
    }

    /// Does what is due. Says when to call again, and whether it has swept.
    pub fn handle_timeout(&self) -> (Instant, bool) {
        let config = self.config();
        let State {
            sessions,
            lines,
            agenda,
        } = &mut *self.state.lock();
        let at = self.moment(&config, agenda);
        let sweeps = agenda.next_sweep <= at.now;
        if sweeps {
            agenda.next_sweep = at.now + SWEEP_INTERVAL;
            lines.retain(|_, line| line.gate.check().is_ok());
            // Only a posting tells whether the coordinator has room again.
            if let Some(&id) = lines
                .keys()
                .next()
                .filter(|_| agenda.is_crowded && !sessions.is_empty())
            {
                agenda.unstored.insert(id);
                self.to_store.notify_one();
            }
        }
        agenda.next_timeout = agenda.next_sweep;
        for line in lines.values_mut() {
            let Some(open) = &mut line.open else { continue };
            if sweeps {
                open.shelf = None;
                (open.deliveries).skip(Offset::ZERO..line.gate.partition.offsets().start);
            }
            let is_due = (open.deliveries.next_deadline()).is_some_and(|it| it <= at.now);
            open.deliveries.handle_timeout(at);
            let deadline = open.deliveries.next_deadline();
            agenda.next_timeout = deadline.into_iter().fold(agenda.next_timeout, Instant::min);
            if is_due || open.deliveries.has_changes() {
                self.settle(line, agenda);
            }
        }
        (agenda.next_timeout, sweeps)
    }

    /// Dead letters that cannot be written wait for the group's next member.
    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        let State { agenda, .. } = &*state;
        state.sessions.is_empty()
            && agenda.unstored.is_empty()
            && !agenda.is_storing
            && (agenda.is_mail_stuck || state.owing_letters().is_empty())
    }
}

impl State {
    pub fn owing_letters(&self) -> Vec<Arc<Gate>> {
        let owes = |line: &&Line| (line.open.iter()).any(|open| !open.deliveries.dead().is_empty());
        let lines = self.lines.values().filter(owes);
        lines.map(|line| line.gate.clone()).collect()
    }
}
