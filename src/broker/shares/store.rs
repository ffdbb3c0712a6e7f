//! Storing a queue's changes at its group's coordinator.
//!
//! One call is under way at a time, with all that every line has gained since the last. So an
//! acknowledgement costs one commit, which it shares with all that came at the same time. A call is
//! repeated through a failover of the coordinator. If it fails in the end, its lines are closed,
//! since they are ahead of their ledgers, and the next fetch opens them again.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::Shares;
use super::queue::{Gate, Open, Queue, State, line_of};
use crate::client::local::Call;
use crate::config::{ShareConfig, Start};
use crate::controller::SESSION_TIMEOUT;
use crate::coordinator::group::share::{Act, Posted, Posting, Stored};
use crate::coordinator::runtime::partition_for;
use crate::env::{monotonic, wall_clock};
use crate::peer::Service;
use crate::replica::{Isolation, Lookup};
use crate::share::Deliveries;
use crate::types::{ErrorCode, OFFSETS_TOPIC, Offset, Refusal, Timestamp};

/// Enough for the coordinator to fail over, and less than clients wait.
const PATIENCE: Duration = Duration::from_secs(10);

/// The pause before a call is repeated doubles between these.
const RETRY_DELAYS: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(250));

/// From a partition's leader to a group's coordinator.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Post {
    group: Arc<str>,
    number: u64,
    postings: Arc<[Posting]>,
}

impl Call for Post {
    type Reply = Result<Posted, Refusal>;
}

impl Service for Post {
    const NAME: &'static str = "share-post";
}

/// A line whose posting is on its way, with those who wait for that.
type Sent = (Arc<Gate>, Vec<oneshot::Sender<Result<(), Refusal>>>);

impl Shares {
    pub(super) async fn handle_post(self, call: Post) -> Result<Posted, Refusal> {
        let posted = self.0.groups.post(&call.group, call.number, &call.postings);
        Ok(posted.await?)
    }

    pub(super) async fn keep_storing(&self, queue: &Queue) {
        for number in 1.. {
            queue.to_store.notified().await;
            let (mut all_sent, mut postings) = (Vec::new(), Vec::new());
            for (sent, act) in queue.take_unstored() {
                let act = match act {
                    Some(act) => Ok(act),
                    None => opening(&sent.0, &queue.config()).await,
                };
                match act {
                    Ok(act) => {
                        let (partition, holder) = (sent.0.id, sent.0.holder);
                        postings.push(Posting {
                            partition,
                            holder,
                            act,
                        });
                        all_sent.push(sent);
                    }
                    Err(refusal) => queue.conclude(sent, Err(refusal)),
                }
            }
            let mut is_crowded = false;
            if !postings.is_empty() {
                let call = Post {
                    group: queue.group.clone(),
                    number,
                    postings: postings.into(),
                };
                let outcomes = match self.post(call).await {
                    Ok(posted) => {
                        is_crowded = posted.crowded;
                        posted.outcomes
                    }
                    Err(refusal) => all_sent.iter().map(|_| Err(refusal.clone())).collect(),
                };
                for (sent, outcome) in all_sent.into_iter().zip(outcomes) {
                    queue.conclude(sent, outcome);
                }
            }
            let agenda = &mut queue.state.lock().agenda;
            (agenda.is_storing, agenda.is_crowded) = (false, is_crowded);
        }
    }

    async fn post(&self, call: Post) -> Result<Posted, Refusal> {
        let (deadline, mut delay) = (monotonic() + PATIENCE, RETRY_DELAYS.0);
        loop {
            let image = self.0.around.admin.image();
            let home = image
                .topic(OFFSETS_TOPIC)
                .ok_or(ErrorCode::GroupIdNotFound)?;
            let coordinator = partition_for(&call.group, &home.partitions).and_then(|it| it.leader);
            match self
                .0
                .peers
                .call_leader(coordinator, call.clone(), SESSION_TIMEOUT)
                .await
            {
                Ok(posted) => return Ok(posted),
                Err(refusal) if monotonic() >= deadline => {
                    tracing::warn!(group = ?call.group, "cannot store acknowledgements: {refusal}");
                    return Err(ErrorCode::CoordinatorNotAvailable.into());
                }
                Err(_) => sleep(delay).await,
            }
            delay = (delay * 2).min(RETRY_DELAYS.1);
        }
    }
}

/// Opens a ledger, and says where the group begins if it has none.
async fn opening(gate: &Gate, config: &ShareConfig) -> Result<Act, Refusal> {
    let now = wall_clock();
    // A new leader refuses this until it knows its high watermark.
    let latest = find(gate, Lookup::Latest).await?;
    let start = match config.start {
        Start::Latest => None,
        Start::Earliest => find(gate, Lookup::Earliest).await?,
        Start::Ago(age) => {
            let since = now.since(Timestamp(0) + age);
            find(gate, Lookup::Time(Timestamp(0) + since)).await?
        }
    };
    Ok(Act::Open {
        leader_epoch: gate.epoch,
        start: start.or(latest).unwrap_or_default(),
        now,
    })
}

async fn find(gate: &Gate, lookup: Lookup) -> Result<Option<Offset>, Refusal> {
    let found = gate.partition.look_up(lookup, Isolation::ReadUncommitted);
    Ok(found.await?.map(|found| found.offset))
}

impl Queue {
    /// What each line has to write, or `None` for one that must be opened.
    fn take_unstored(&self) -> Vec<(Sent, Option<Act>)> {
        let State { lines, agenda, .. } = &mut *self.state.lock();
        agenda.is_storing = true;
        let take = |id| {
            let line = lines.get_mut(&id)?;
            let act = line.open.as_mut().map(|open| Act::Write {
                changes: open.deliveries.take_changes(),
                redriven: mem::take(&mut open.has_redriven).then(|| open.redriven.clone()),
            });
            Some(((line.gate.clone(), mem::take(&mut line.waiters)), act))
        };
        let unstored = mem::take(&mut agenda.unstored);
        unstored.into_iter().filter_map(take).collect()
    }

    fn conclude(&self, (gate, waiters): Sent, outcome: Result<Option<Stored>, Refusal>) {
        let answer = match outcome {
            Ok(None) => Ok(()),
            Ok(Some(stored)) => self.restore(&gate, stored),
            Err(refusal) => Err(refusal),
        };
        if answer.is_err() {
            let lines = &mut self.state.lock().lines;
            if line_of(lines, &gate).is_some() {
                lines.remove(&gate.id);
            }
        }
        for waiter in waiters {
            // Its client may have hung up.
            let _ = waiter.send(answer.clone());
        }
    }

    fn restore(&self, gate: &Gate, stored: Stored) -> Result<(), Refusal> {
        // A log can lose its end: in a crash if its topic is async, or to an operator's election.
        let earlier = stored.leader_epoch.filter(|&epoch| epoch < gate.epoch);
        let kept = earlier.map(|epoch| gate.partition.end_of_epoch(epoch));
        let (kept, config) = (kept.transpose()?.flatten(), self.config());
        let State { lines, agenda, .. } = &mut *self.state.lock();
        if let Some(line) = line_of(lines, gate) {
            let at = self.moment(&config, agenda);
            let mut deliveries = Deliveries::restore(stored.end, &stored.unfinished, at);
            deliveries.rewind(kept.map_or(Offset::MAX, |(_, end)| end));
            line.open = Some(Open {
                deliveries,
                shelf: None,
                redriven: stored.redriven,
                has_redriven: false,
            });
            self.settle(line, agenda);
        }
        Ok(())
    }
}
