//! Producer ids that need neither a write nor a quorum.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::metadata::BrokerEpoch;
use crate::types::{ErrorCode, ProducerId, Refusal};

/// Allows 68 billion ids in one run, and leaves bits for 134 million runs.
const COUNTER_BITS: u32 = 36;

/// An id is a broker epoch followed by a count. No other run of any node has that epoch, and it
/// was durable before this run served anybody, so not even a crash repeats an id.
pub struct ProducerIds {
    epoch: BrokerEpoch,
    count: AtomicU64,
}

impl ProducerIds {
    pub fn new(epoch: BrokerEpoch) -> Self {
        let count = AtomicU64::new(0);
        Self { epoch, count }
    }

    pub fn next(&self) -> Result<ProducerId, Refusal> {
        let count = self.count.fetch_add(1, Ordering::Relaxed);
        let id = (u128::from(self.epoch.0) << COUNTER_BITS) | u128::from(count);
        match i64::try_from(id) {
            Ok(id) if count >> COUNTER_BITS == 0 => Ok(ProducerId(id)),
            _ => Err(Refusal::new(
                ErrorCode::UnknownServerError,
                "This node has used up its producer ids.",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_run_out_before_they_reach_those_of_the_next_epoch() {
        let first_of_next = ProducerIds::new(BrokerEpoch(2)).next().unwrap();
        let ids = ProducerIds::new(BrokerEpoch(1));
        ids.count.store((1 << COUNTER_BITS) - 1, Ordering::Relaxed);
        assert_eq!(ids.next(), Ok(ProducerId(first_of_next.0 - 1)));
        assert!(ids.next().is_err());
        assert!(ProducerIds::new(BrokerEpoch(1 << 27)).next().is_err());
    }
}
