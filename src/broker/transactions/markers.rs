//! Writing a decided transaction's markers, for as long as that takes.
//!
//! A marker that comes late, from a coordinator that was replaced or in a call that was given up,
//! must not end the producer's next transaction. Where that has the marker's epoch, the partition's
//! leader cannot tell the two apart. So it answers with a [`Sighting`] of what is open, the
//! coordinator proves with a write that its decision still stands, and the marker then ends just
//! what was sighted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{Transactions, home_of};
use crate::client::local::Call;
use crate::controller::SESSION_TIMEOUT;
use crate::coordinator::runtime::Uncommitted;
use crate::coordinator::transaction::{Ending, TransactionShard};
use crate::metadata::Image;
use crate::peer::Service;
use crate::record::Marker;
use crate::replica::{Goal, Partition};
use crate::storage::Open;
use crate::types::{ErrorCode, LeaderEpoch, NodeId, OFFSETS_TOPIC, Offset, PartitionId, Refusal};

/// The pause before markers are tried again doubles between these.
const RETRY_DELAYS: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(1));

/// Names the transaction that a producer has open in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sighting {
    epoch: LeaderEpoch,
    first: Offset,
}

type Target = (PartitionId, Option<Sighting>);

/// `Ok(None)` once the partition needs no marker any more.
type Marked = Result<Option<Sighting>, Refusal>;

/// From a transaction's coordinator to the leader of some of its partitions.
#[derive(Serialize, Deserialize)]
pub(super) struct Mark {
    pub marker: Marker,
    pub targets: Vec<Target>,
}

impl Call for Mark {
    type Reply = Vec<Marked>;
}

impl Service for Mark {
    const NAME: &'static str = "mark";
}

/// A marker that has its place in a log.
pub(super) enum Placed {
    InPartition(Arc<Partition>, Goal),
    AmongOffsets(Uncommitted<Result<(), Refusal>>),
    /// It is not due.
    Nowhere,
}

impl Placed {
    pub async fn committed(self) -> Result<(), Refusal> {
        match self {
            Self::InPartition(partition, goal) => partition.committed(goal).await,
            Self::AmongOffsets(uncommitted) => uncommitted.committed().await?,
            Self::Nowhere => Ok(()),
        }
    }
}

impl Transactions {
    /// Gives up only if the id's shard unloads, since whoever loads it next starts over.
    pub(super) async fn finish(self, id: Arc<str>) {
        let runtime = &self.0.runtime;
        let (ending, is_sole) = loop {
            let decided = runtime.submit(&id, |shard, image, _| ending(shard, &id, image));
            let Ok(decided) = decided.await else { return };
            // This waits until the decision is durable.
            match decided.committed().await {
                Ok(Some(ending)) => break ending,
                Ok(None) => return,
                Err(_) => sleep(RETRY_DELAYS.0).await,
            }
        };
        let image = self.0.admin.image();
        let target = |(name, index): &(Arc<str>, i32)| {
            let (topic, index) = (image.topic(name)?.id, *index);
            Some((PartitionId { topic, index }, None))
        };
        let mut targets = ending.partitions.iter().filter_map(target).collect();
        let (mut delay, mut warned) = (RETRY_DELAYS.0, false);
        while ending.permit.is_valid() {
            let refusal = self
                .write_markers(&id, &ending, is_sole, &mut targets)
                .await;
            if targets.is_empty() {
                break;
            }
            let Some(refusal) = refusal else { continue };
            if delay == RETRY_DELAYS.1 && !std::mem::replace(&mut warned, true) {
                let partitions = targets.len();
                tracing::warn!(transactional_id = ?id, partitions, "markers must wait: {refusal}");
            }
            sleep(delay).await;
            delay = (delay * 2).min(RETRY_DELAYS.1);
        }
        let completed = runtime.submit(&id, |shard, _, step| shard.complete(&id, &ending, step));
        drop(completed.await);
    }

    /// Leaves in `targets` those that still lack a durable marker, and says why one was refused.
    async fn write_markers(
        &self,
        id: &str,
        ending: &Ending,
        is_sole: bool,
        targets: &mut Vec<Target>,
    ) -> Option<Refusal> {
        let (image, mut by_leader) = (self.0.admin.image(), BTreeMap::<_, Vec<_>>::new());
        for target in targets.drain(..) {
            // A topic that has been deleted needs none.
            if let Some(partition) = image.partition(target.0) {
                by_leader.entry(partition.leader).or_default().push(target);
            }
        }
        let send = async |(leader, targets): (&Option<NodeId>, &Vec<Target>)| {
            let (marker, count, targets) = (ending.marker, targets.len(), targets.clone());
            let refusal = match *leader {
                Some(node) if node == self.0.admin.node() => {
                    let is_current = || is_sole && ending.permit.is_valid();
                    return self.mark(Mark { marker, targets }, is_current).await;
                }
                Some(node) => {
                    let mark = Mark { marker, targets };
                    match self.0.peers.call(node, mark, SESSION_TIMEOUT).await {
                        Ok(marked) if marked.len() == count => return marked,
                        Ok(_) => ErrorCode::UnknownServerError.into(),
                        Err(error) => Refusal::new(ErrorCode::NetworkException, error.to_string()),
                    }
                }
                None => ErrorCode::LeaderNotAvailable.into(),
            };
            vec![Err(refusal); count]
        };
        let mut calls = Vec::new();
        for leader in &by_leader {
            calls.push(send(leader));
        }
        let marked = join_all(calls).await.into_iter().flatten();

        let (mut sighted, mut reason) = (Vec::new(), None);
        for (target, marked) in by_leader.values().flatten().zip(marked) {
            match marked {
                Ok(None) => {}
                Ok(sighting) => sighted.push((target.0, sighting)),
                Err(refusal) => {
                    targets.push(*target);
                    reason = Some(refusal);
                }
            }
        }
        if !sighted.is_empty() {
            let reaffirmed = self.0.runtime.call(id, |shard, image, step| {
                let stands = ending
                    .permit
                    .is_valid()
                    .then(|| shard.reaffirm(id, image, step));
                stands.ok_or(ErrorCode::NotCoordinator)
            });
            if let Err(code) = reaffirmed.await.flatten() {
                sighted.iter_mut().for_each(|target| target.1 = None);
                reason = Some(code.into());
            }
            targets.extend(sighted);
        }
        reason
    }

    /// The part of a partition's leader. No sighting is needed while the decision `is_current`.
    pub(super) async fn mark(&self, call: Mark, is_current: impl Fn() -> bool) -> Vec<Marked> {
        let Mark { marker, targets } = call;
        let mut placed = Vec::with_capacity(targets.len());
        for (partition, confirmed) in targets {
            let mut sighted = None;
            let is_due = |epoch, open: Option<Open>| match open {
                Some(open) if open.epoch == marker.producer.epoch && !is_current() => {
                    let first = open.first;
                    sighted = Some(Sighting { epoch, first }).filter(|it| Some(*it) != confirmed);
                    sighted.is_none()
                }
                open => open.is_none_or(|open| open.epoch <= marker.producer.epoch),
            };
            let outcome = self.place(partition, marker, is_due).await;
            placed.push((outcome, sighted));
        }
        self.0.replicas.storage().start_round();
        let mut marked = Vec::with_capacity(placed.len());
        for (outcome, sighted) in placed {
            marked.push(async { outcome?.committed().await.map(|()| sighted) }.await);
        }
        marked
    }

    /// Appends a marker if it `is_due`, given the leader epoch and what its producer has open. The
    /// caller starts a round.
    pub(super) async fn place(
        &self,
        id: PartitionId,
        marker: Marker,
        is_due: impl FnOnce(LeaderEpoch, Option<Open>) -> bool,
    ) -> Result<Placed, Refusal> {
        let topic = self.0.replicas.topic_by_id(id.topic)?;
        let (partition, producer) = (topic.partition(id.index)?, marker.producer.id);
        let epoch = partition.leader_epoch()?;
        let is_due = || {
            let is_due = is_due(epoch, partition.open_transaction(producer));
            is_due.then(|| self.0.guards.revoke(producer)).is_some()
        };
        if &*topic.name == OFFSETS_TOPIC {
            let is_due = || partition.check_epoch(Some(epoch)).map(|_| is_due());
            let placed = self.0.groups.end_transaction(id.index, marker, is_due);
            return Ok(Placed::AmongOffsets(placed.await?));
        }
        let goal = partition.append_marker(epoch, marker, is_due)?;
        Ok(goal.map_or(Placed::Nowhere, |goal| {
            Placed::InPartition(partition.clone(), goal)
        }))
    }

    pub(super) fn partition(&self, topic: &str, index: i32) -> Result<Arc<Partition>, Refusal> {
        self.0.replicas.topic(topic)?.partition(index).cloned()
    }
}

/// With whether no other node can become the coordinator.
fn ending(shard: &mut TransactionShard, id: &str, image: &Image) -> Option<(Ending, bool)> {
    let home = home_of(image, id)?;
    Some((
        shard.ending(id, home.leader_epoch)?,
        home.replicas.len() == 1,
    ))
}
