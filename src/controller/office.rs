//! A node's work as the active controller. Every node has this, and all but one turn callers away.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::consensus::{Applied, Unagreed};
use super::messages::{Decided, Elsewhere, Heartbeat, Pulse, Submit};
use super::raft::Raft;
use super::request::{Batch, Request};
use super::steward::Steward;
use super::{HEARTBEAT_INTERVAL, survey, voters};
use crate::client::local::Caller;
use crate::config::Settings;
use crate::env::monotonic;
use crate::metadata::{Broker, Image, Standing};
use crate::peer::Peers;
use crate::quota::Divider;
use crate::types::ErrorCode;

const TICK: Duration = Duration::from_millis(50);
const SURVEY_INTERVAL: Duration = Duration::from_millis(500);

pub struct Office {
    pub raft: Raft,
    pub peers: Peers,
    pub driver: Caller<Batch>,
    pub settings: Arc<Settings>,
    pub images: watch::Receiver<Arc<Image>>,
    /// With the term that it serves.
    pub steward: Mutex<Option<(u64, Steward)>>,
    pub divider: Mutex<Divider>,
}

impl Office {
    /// Takes calls from now on. The future does the rest, and never ends.
    pub fn open(self) -> impl Future<Output = ()> {
        let office = Arc::new(self);
        let (deciding, hearing) = (office.clone(), office.clone());
        (office.peers).serve(move |Submit(batch)| deciding.clone().decide(batch));
        (office.peers).serve(move |heartbeat| hearing.clone().hear(heartbeat));
        async move {
            // Apart, so that none of them waits for a node that another is waiting for.
            tokio::join!(
                office.every(TICK, |_| office.tend()),
                office.every(TICK, |term| office.knock(term)),
                office.every(2 * TICK, |_| office.seat_members()),
                office.plan(),
                office.every(SURVEY_INTERVAL, |_| office.survey()),
            );
        }
    }

    async fn decide(self: Arc<Self>, batch: Batch) -> Result<Decided, Elsewhere> {
        self.raft.lease().await.map_err(|_| self.elsewhere())?;
        let count = batch.requests.len();
        let outcomes = self.driver.call(batch).await;
        let outcomes = outcomes.unwrap_or_else(|_| vec![Err(Unagreed::Interrupted.into()); count]);
        let codes = outcomes
            .iter()
            .map(|it| it.as_ref().err().map(|it| it.code));
        if count > 0 && codes.eq(vec![Some(ErrorCode::NotController); count]) {
            return Err(self.elsewhere());
        }
        let version = self.raft.latest().version;
        Ok(Decided { outcomes, version })
    }

    async fn hear(self: Arc<Self>, heartbeat: Heartbeat) -> Result<Pulse, Elsewhere> {
        let Heartbeat { node, epoch, .. } = heartbeat;
        let term = self.raft.lease().await.map_err(|_| self.elsewhere())?;
        // In this order, a fencing is either still known to the steward or already in the image.
        let mut steward = self.steward(term);
        let Applied { version, image } = self.raft.latest();
        if (image.run_of(node, epoch)).is_none_or(|it| it.standing == Standing::Stopped) {
            return Ok(Pulse::Expelled);
        }
        let is_active = heartbeat.keeps_up && steward.heard(node, epoch, &image, monotonic());
        let grants = heartbeat.demands.map(|demands| {
            let active = image.active_brokers().map(|it| it.id());
            (self.divider.lock()).divide(node, demands, active, monotonic())
        });
        Ok(Pulse::Noted {
            is_active,
            version,
            grants,
        })
    }

    /// Does `chore` again and again while this node leads. A lone node has none, and sets no timer.
    async fn every<F: Future>(&self, interval: Duration, chore: impl Fn(u64) -> F) {
        let mut images = self.images.clone();
        loop {
            let image = images.borrow_and_update().clone();
            let is_at_rest = image.brokers().all(|it| image.is_lone() && it.is_active());
            drop(image);
            if is_at_rest && self.raft.is_alone() {
                let _ = images.changed().await;
                continue;
            }
            sleep(interval).await;
            if let Some(term) = self.raft.term_led() {
                chore(term).await;
            }
        }
    }

    async fn tend(&self) {
        // Without a quorum it takes no heartbeats, so silence means nothing.
        let Ok(term) = self.raft.lease().await else {
            return;
        };
        let image = self.raft.latest().image;
        let due = (self.steward(term)).due(&image, &self.settings, monotonic());
        self.carry_out(due).await;
    }

    /// Finds the nodes whose process has gone, without waiting for their sessions to run out.
    async fn knock(&self, term: u64) {
        let image = self.raft.latest().image;
        let knock = async |broker: &Arc<Broker>| {
            let knocking = self.peers.is_refused_by(broker.member());
            if timeout(2 * HEARTBEAT_INTERVAL, knocking).await == Ok(true) {
                self.steward(term).refused(broker.id(), broker.epoch);
            }
        };
        let mut knocks = Vec::new();
        for broker in image.active_brokers() {
            if broker.member() != self.raft.me() {
                knocks.push(knock(broker));
            }
        }
        join_all(knocks).await;
    }

    async fn seat_members(&self) {
        let (me, members) = (self.raft.me(), self.raft.members());
        if !members.voters.iter().any(|voters| voters.contains(&me.0)) {
            return self.raft.resign().await;
        }
        if let Some(step) = voters::next_step(&self.raft.latest().image, &members, me.0) {
            // One that fails is worked out again, by whoever leads then.
            let _ = self.raft.take_step(step).await;
        }
    }

    async fn survey(&self) {
        let mut surveys = survey::surveys_due(&self.raft.latest().image);
        survey::conduct(&self.peers, &mut surveys).await;
        let elections = surveys.into_iter().map(Request::ElectSurveyed);
        self.carry_out(elections.collect()).await;
    }

    /// What is refused was overtaken, or is due again next time.
    pub(super) async fn carry_out(&self, requests: Vec<Request>) {
        if !requests.is_empty() {
            let _ = self.driver.call(Batch::of(requests)).await;
        }
    }

    fn steward(&self, term: u64) -> MappedMutexGuard<'_, Steward> {
        MutexGuard::map(self.steward.lock(), |steward| {
            steward.take_if(|(its_term, _)| *its_term < term);
            let fresh = || (term, Steward::new(monotonic()));
            &mut steward.get_or_insert_with(fresh).1
        })
    }

    fn elsewhere(&self) -> Elsewhere {
        let leader = self.raft.leader().filter(|it| *it != self.raft.me());
        Elsewhere(leader.and_then(|leader| self.peers.address_of(leader)))
    }
}
