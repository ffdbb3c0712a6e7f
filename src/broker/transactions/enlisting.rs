//! Making sure that a write belongs to a transaction that a marker will end.
//!
//! Where the coordinator is on this node and can be on no other, its [`Permit`] says so. Otherwise
//! the writer takes a [`Guard`] and then asks. The coordinator proves with a write of its own that
//! it had not been replaced, so the transaction's marker comes after the guard was taken: either
//! after the write, or in time to stop it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::guards::Guard;
use super::{Transactions, WAIT_MAX, home_of, settled};
use crate::client::local::Call;
use crate::coordinator::transaction::{Enlisting, Halt, Partitions, Permit};
use crate::peer::Service;
use crate::record::Batch;
use crate::replica::{Accepted, Topic};
use crate::types::{
    ErrorCode, LeaderEpoch, PartitionId, Principal, ProducerIdAndEpoch, Refusal, Timestamp,
};

/// Partitions that are durably part of a producer's transaction.
pub struct Enlisted {
    pub(super) producer: ProducerIdAndEpoch,
    pub(super) partitions: Partitions,
    enlisting: Enlisting,
    leave: Leave,
}

enum Leave {
    Permit(Permit),
    /// With the epoch in which each partition was led here. Under another leader it may have had
    /// a marker that this node did not notice.
    Guard(Guard, BTreeMap<(Arc<str>, i32), LeaderEpoch>),
}

/// From a partition's leader to a transaction's coordinator.
#[derive(Serialize, Deserialize)]
pub(super) struct Enlist {
    id: String,
    producer: ProducerIdAndEpoch,
    partitions: Vec<PartitionId>,
    enlisting: Enlisting,
}

impl Call for Enlist {
    /// `false` if the last transaction's markers came first. They have revoked the guard.
    type Reply = Result<bool, Refusal>;
}

impl Service for Enlist {
    const NAME: &'static str = "enlist";
}

impl Enlisted {
    /// Appends a transactional batch to partition `index` of `topic`, while the transaction lasts.
    pub(in crate::broker) fn append(
        &self,
        topic: &Topic,
        index: i32,
        batch: &Batch,
        now: Timestamp,
    ) -> Result<Accepted, Refusal> {
        let writer = batch.header().producer();
        if writer.map(|writer| writer.id_and_epoch()) != Some(self.producer) {
            let reason = "the transactional batches of one request must have one producer";
            return Err(Refusal::new(ErrorCode::InvalidTxnState, reason));
        }
        let place = (topic.name.clone(), index);
        // It was created since the others were enlisted.
        if !self.partitions.contains(&place) {
            return Err(ErrorCode::UnknownTopicOrPartition.into());
        }
        let (partition, epoch) = (topic.partition(index)?, self.epoch_of(&place)?);
        let restarts_sequence = self.enlisting == Enlisting::Add;
        partition.append_in_transaction(batch, now, epoch, restarts_sequence, || self.is_open())
    }

    /// The only epoch in which the partition may take the write, if that matters.
    pub(super) fn epoch_of(&self, place: &(Arc<str>, i32)) -> Result<Option<LeaderEpoch>, Refusal> {
        match &self.leave {
            Leave::Permit(_) => Ok(None),
            Leave::Guard(_, epochs) => match epochs.get(place) {
                Some(epoch) => Ok(Some(*epoch)),
                None => Err(ErrorCode::NotLeaderOrFollower.into()),
            },
        }
    }

    pub(super) fn is_open(&self) -> bool {
        match &self.leave {
            Leave::Permit(permit) => permit.is_valid(),
            Leave::Guard(guard, _) => guard.holds(),
        }
    }
}

impl Transactions {
    /// For a write to `partitions` on this node: returns once they are durably part of the
    /// producer's transaction.
    pub async fn enlist(
        &self,
        principal: &Principal,
        id: &str,
        producer: ProducerIdAndEpoch,
        partitions: Partitions,
        enlisting: Enlisting,
    ) -> Result<Enlisted, ErrorCode> {
        self.check_producer(principal, id)?;
        let is_here = home_of(&self.0.admin.image(), id)
            .is_none_or(|home| *home.replicas == [self.0.admin.node()]);
        let leave = match is_here {
            true => {
                let permit = self.call(id, |shard, step| {
                    shard.enlist(id, producer, &partitions, enlisting, step)
                });
                Leave::Permit(permit.await?)
            }
            false => self.guard(id, producer, &partitions, enlisting).await?,
        };
        Ok(Enlisted {
            producer,
            partitions,
            enlisting,
            leave,
        })
    }

    async fn guard(
        &self,
        id: &str,
        producer: ProducerIdAndEpoch,
        partitions: &Partitions,
        enlisting: Enlisting,
    ) -> Result<Leave, ErrorCode> {
        loop {
            let guard = self.0.guards.take(producer.id);
            let (mut epochs, mut unopened) = (BTreeMap::new(), Vec::new());
            for place in partitions {
                if let Ok(partition) = self.partition(&place.0, place.1)
                    && let Ok(epoch) = partition.check_epoch(None)
                {
                    epochs.insert(place.clone(), epoch);
                    // Where the transaction has records already, it is owed a marker already.
                    let open = partition.open_transaction(producer.id);
                    if open.is_none_or(|open| open.epoch != producer.epoch) {
                        unopened.push(partition.id());
                    }
                }
            }
            let is_enlisted = unopened.is_empty() || {
                let home = home_of(&self.0.admin.image(), id).and_then(|home| home.leader);
                let call = Enlist {
                    id: id.to_owned(),
                    producer,
                    partitions: unopened,
                    enlisting,
                };
                let coordinator = home.ok_or(ErrorCode::CoordinatorNotAvailable)?;
                let reply = self.0.peers.call(coordinator, call, WAIT_MAX).await;
                (reply.or(Err(ErrorCode::CoordinatorNotAvailable))?).map_err(|it| it.code)?
            };
            if is_enlisted && guard.holds() {
                return Ok(Leave::Guard(guard, epochs));
            }
        }
    }

    pub(super) async fn handle_enlist(self, call: Enlist) -> Result<bool, Refusal> {
        let Enlist { id, producer, .. } = &call;
        let enlisted = self.0.runtime.call(id, |shard, image, step| {
            // A topic that this node has yet to hear of would get no marker.
            let name = |it: &PartitionId| {
                image.partition(*it)?;
                Some((image.topic_by_id(it.topic)?.name.clone(), it.index))
            };
            let partitions: Option<Partitions> = call.partitions.iter().map(name).collect();
            let partitions = partitions.ok_or(ErrorCode::CoordinatorNotAvailable)?;
            let enlisted = shard.enlist(id, *producer, &partitions, call.enlisting, step);
            if !matches!(enlisted, Err(Halt::Ending(_))) {
                shard.reaffirm(id, image, step);
            }
            enlisted
        });
        Ok(settled(enlisted.await?).await?.is_some())
    }
}
