//! `controller_mutation_rate`: partitions created and deleted (KIP-599).

use super::account::Limited;
use super::clients::Quota;
use super::meter::Meter;
use crate::env::monotonic;
use crate::metadata::QuotaKey;

/// The changes that one request asks for.
pub struct Mutations<'a> {
    limited: &'a Limited,
    quota: &'a Quota,
    /// The meter as it would be if all that was admitted succeeded. Only what does is charged.
    trial: Meter,
}

impl<'a> Mutations<'a> {
    pub(super) fn new(limited: &'a Limited, quota: &'a Quota) -> Self {
        Self {
            limited,
            quota,
            trial: quota.at(monotonic()).clone(),
        }
    }

    /// A change of any size is admitted while nothing is owed.
    pub fn admits(&mut self, partitions: u64) -> bool {
        let is_admitted = partitions == 0 || self.trial.backlog().is_zero();
        if is_admitted {
            self.trial.charge(partitions);
        }
        is_admitted
    }

    pub fn charge(&self, partitions: u64) {
        self.quota.at(monotonic()).charge(partitions);
    }

    /// Holds the connection back until the next change would be admitted.
    pub fn throttle(&self) {
        let now = monotonic();
        let wait = self.quota.at(now).backlog();
        (self.limited).mute(QuotaKey::ControllerMutationRate, wait, now);
    }
}
