//! Acknowledgements, which take effect at once and are answered when they are stored.

use std::collections::BTreeMap;

use super::queue::{Receipt, State};
use super::sessions::{Seat, Visit};
use super::{Served, Shares};
use crate::broker::TopicRef;
use crate::config::ShareConfig;
use crate::share::Run;
use crate::types::{ErrorCode, PartitionId, Principal, Refusal};

/// An answer that must wait for what its request changed.
pub(super) struct Unstored {
    pub served: Served,
    receipts: Vec<(PartitionId, Receipt)>,
}

impl Unstored {
    pub async fn stored(mut self) -> Served {
        for (id, receipt) in self.receipts {
            self.served.of(id).acknowledged = receipt.stored().await;
        }
        self.served
    }
}

impl Shares {
    pub async fn acknowledge(
        &self,
        principal: &Principal,
        visit: Visit,
    ) -> Result<Served, Refusal> {
        let seat = self.enter_to_acknowledge(&visit)?;
        let unstored = self.apply(principal, &seat, visit, &seat.queue.config());
        Ok(unstored.stored().await)
    }

    /// Applies a request's acknowledgements, and ends its session if it says so.
    pub(super) fn apply(
        &self,
        principal: &Principal,
        seat: &Seat,
        visit: Visit,
        config: &ShareConfig,
    ) -> Unstored {
        let closes = visit.closes();
        let mut served = Served {
            lock_duration: config.lock_duration,
            partitions: BTreeMap::new(),
        };
        let mut receipts = Vec::new();
        for (id, runs) in visit.partitions {
            let outcome = served.of(id);
            if runs.as_ref().is_ok_and(Vec::is_empty) {
                continue;
            }
            match self.apply_in(principal, seat, id, runs, config) {
                Ok(receipt) => receipts.push((id, receipt)),
                Err(refusal) => outcome.acknowledged = Err(refusal),
            }
        }
        if closes {
            seat.leave();
        }
        Unstored { served, receipts }
    }

    fn apply_in(
        &self,
        principal: &Principal,
        seat: &Seat,
        id: PartitionId,
        runs: Result<Vec<Run>, Refusal>,
        config: &ShareConfig,
    ) -> Result<Receipt, Refusal> {
        let topic = self.0.records.readable(principal, TopicRef::Id(id.topic))?;
        let (runs, epoch) = (runs?, topic.partition(id.index)?.check_epoch(None)?);
        let State { lines, agenda, .. } = &mut *seat.queue.state.lock();
        let message = "The member has acquired nothing in this partition from this node.";
        let unknown = || Refusal::new(ErrorCode::UnknownTopicOrPartition, message);
        let line = (lines.get_mut(&id)).filter(|line| line.gate.epoch == epoch);
        let line = line.ok_or_else(unknown)?;
        let deliveries = &mut line.open.as_mut().ok_or_else(unknown)?.deliveries;
        deliveries.acknowledge(&seat.member, &runs, seat.queue.moment(config, agenda))?;
        // Even one that changes nothing waits, since it may repeat one that is not stored yet.
        let receipt = line.receipt();
        seat.queue.settle(line, agenda);
        Ok(receipt)
    }
}
