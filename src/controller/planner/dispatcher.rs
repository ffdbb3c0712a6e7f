//! Which moves of a plan begin now, and when a node that is down counts as lost.
//!
//! This is a pure core. A new controller starts the wait for each node afresh.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Effort, Planned, copying, plan};
use crate::config::Settings;
use crate::controller::request::Request;
use crate::metadata::{BrokerEpoch, Image, Syncing, TopicChange};

/// The most moves that begin at once, and the most partitions that are copied at once.
const MOVES_MAX: usize = 1000;

/// Moves that repair nothing begin a few at a time, so that the rest can still be planned anew if
/// another node joins. Where partitions are many they are small, and more go at once.
const RELOCATIONS_PER_NODE: usize = 16;
const PARTITIONS_PER_RELOCATION: usize = 100;

/// A plan looks at every partition. After topics have only come and gone, it waits a second for
/// each so many, and so takes a small part of a core however long that goes on.
const PARTITIONS_PER_SECOND: usize = 5000;

#[derive(Default)]
pub struct Dispatcher {
    /// For the last run of each node that is down and not yet lost.
    down_since: BTreeMap<BrokerEpoch, Instant>,
    /// The last image that called for nothing.
    settled: Option<Image>,
    /// When to plan for the topics that have come and gone.
    review_at: Option<Instant>,
}

impl Dispatcher {
    /// What to decide now. The next call comes once that has been committed or has failed.
    pub fn due(&mut self, image: &Image, settings: &Settings, now: Instant) -> Vec<Request> {
        let mut requests = self.give_up(image, settings, now);
        if requests.is_empty() && self.needs_plan(image, now) {
            requests = begin(plan(image, settings), image);
            self.settled = requests.is_empty().then(|| image.clone());
            self.review_at = None;
        }
        requests
    }

    /// A new topic is placed where a plan would leave it, and a deletion can only upset the balance.
    fn needs_plan(&mut self, image: &Image, now: Instant) -> bool {
        let Some(old) = self.settled.replace(image.clone()) else {
            return true;
        };
        for change in image.changed_topics(&old) {
            match change {
                TopicChange::Changed { .. } => return true,
                TopicChange::Created(_) | TopicChange::Deleted(_) if image.is_lone() => {}
                TopicChange::Created(_) | TopicChange::Deleted(_) => {
                    let seconds = image.partition_count() / PARTITIONS_PER_SECOND;
                    (self.review_at).get_or_insert(now + Duration::from_secs(seconds as u64));
                }
            }
        }
        !image.brokers().eq(old.brokers())
            || image.policies() != old.policies()
            || image.broker_configs_changed(&old)
            || self.review_at.is_some_and(|at| at <= now)
    }

    fn give_up(&mut self, image: &Image, settings: &Settings, now: Instant) -> Vec<Request> {
        let known = std::mem::take(&mut self.down_since);
        let mut lost = Vec::new();
        for broker in image.brokers().filter(|it| !it.is_active() && !it.is_lost) {
            let since = known.get(&broker.epoch).copied().unwrap_or(now);
            self.down_since.insert(broker.epoch, since);
            if now - since >= image.defaults(settings).move_config().lost_after {
                lost.push(Request::GiveUp(broker.id(), broker.epoch));
            }
        }
        lost
    }
}

fn begin(mut plan: Vec<Planned<'_>>, image: &Image) -> Vec<Request> {
    let mut requests = Vec::new();
    for policy in image.policies() {
        let needs_it = |it: &Planned<'_>| {
            it.effort != Effort::NoCopy && it.policy.is_some_and(|it| it.name == policy.name)
        };
        if let Syncing::Released(release) = policy.sync
            && !plan.iter().any(needs_it)
        {
            requests.push(Request::EndSync(policy.name.clone(), release));
        }
    }

    let relocations_max = (RELOCATIONS_PER_NODE * image.brokers().count().max(2))
        .max(image.partition_count() / PARTITIONS_PER_RELOCATION)
        .min(MOVES_MAX);
    let mut copies = copying(image).count();
    plan.retain(|it| !it.is_held());
    plan.sort_by_key(|it| it.effort);
    for Planned { to, effort, .. } in plan.into_iter().take(MOVES_MAX) {
        match effort {
            Effort::NoCopy => {}
            Effort::Repair if copies < MOVES_MAX => copies += 1,
            Effort::Relocation if copies < relocations_max => copies += 1,
            Effort::Repair | Effort::Relocation => break,
        }
        requests.push(Request::Move(to));
    }
    requests
}
