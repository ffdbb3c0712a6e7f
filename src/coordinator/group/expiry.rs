//! Offsets that go by themselves: with age, and with their topic.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::membership::Membership;
use super::offset_map::Selection;
use super::{Group, GroupShard, GroupState};
use crate::coordinator::runtime::Step;
use crate::metadata::{Image, Topic};
use crate::types::Timestamp;

impl Group {
    fn expired_offsets(&self, retention: Duration, now: Timestamp) -> Selection {
        let membership = &self.membership;
        let (unused_since, subscribed) = match membership.state() {
            GroupState::Empty => (membership.emptied_at(), membership.subscribed_topics()),
            GroupState::Stable | GroupState::Assigning | GroupState::Reconciling => {
                (Timestamp::NONE, membership.subscribed_topics())
            }
            // Subscriptions are in flux.
            GroupState::PreparingRebalance | GroupState::CompletingRebalance => {
                (Timestamp::NONE, None)
            }
        };
        let Some(subscribed) = subscribed else {
            return Selection::new();
        };
        self.offsets.select(|topic, committed| {
            // Kafka ignores commits made after a group became empty, and so drops an offset that an
            // operator has just reset.
            let by_default = committed.committed_at.max(unused_since) + retention;
            committed.expires_at.unwrap_or(by_default) <= now && !subscribed.contains(topic)
        })
    }
}

impl GroupShard {
    pub(super) fn plan_expiry(&mut self, now: Instant) {
        if !self.groups.is_empty() {
            let interval = self.rules.offsets_retention_check_interval;
            self.next_expiry.get_or_insert(now + interval);
        }
    }

    /// Deletes expired offsets, and then the groups that have nothing left.
    pub(super) fn expire(&mut self, step: &mut Step) {
        let (retention, now) = (self.rules.offsets_retention, step.timestamp);
        self.forget_everywhere(|group| group.expired_offsets(retention, now), step);
        let spent: Vec<_> = (self.groups.iter())
            .filter(|(_, group)| group.offsets.is_empty() && group.membership.is_deserted())
            .filter(|(id, _)| !self.ledgers.has_any(id))
            .map(|(id, _)| id.clone())
            .collect();
        for id in spent {
            self.erase(&id, step);
        }
    }

    /// No commit has seen the image that lacks them, so even if a name is back, its offsets are
    /// the old.
    pub(super) fn forget_topics(&mut self, deleted: &[&Topic], step: &mut Step) {
        let names = BTreeSet::from_iter(deleted.iter().map(|topic| &*topic.name));
        self.forget_everywhere(|group| group.offsets.select_topics(&names), step);
        let ids = BTreeSet::from_iter(deleted.iter().map(|topic| topic.id));
        (self.ledgers).erase(None, |_, it| ids.contains(&it.topic), step.records);
    }

    /// Catches up on deletions that no coordinator saw. The image that makes this node the leader
    /// is newer than any that the last leader took commits under, so it lacks no live topic.
    pub(super) fn forget_missing_topics(&mut self, image: &Image, step: &mut Step) {
        let doomed = |group: &Group| {
            (group.offsets).select(|_, committed| image.topic_by_id(committed.topic_id).is_none())
        };
        self.forget_everywhere(doomed, step);
    }

    /// The same for share groups, and for those that a crash left half deleted.
    pub(super) fn forget_stray_ledgers(&mut self, image: &Image, step: &mut Step) {
        let is_stray = |group: &str, id| {
            let membership = self.groups.get(group).map(|group| &group.membership);
            !matches!(membership, Some(Membership::Share(_))) || image.partition(id).is_none()
        };
        self.ledgers.erase(None, is_stray, step.records);
    }

    fn forget_everywhere(&mut self, doomed: impl Fn(&Group) -> Selection, step: &mut Step) {
        let by_group: Vec<_> = (self.groups.iter())
            .map(|(id, group)| (id, doomed(group)))
            .filter(|(_, doomed)| !doomed.is_empty())
            .map(|(id, doomed)| (id.clone(), doomed))
            .collect();
        for (id, doomed) in by_group {
            self.forget_offsets(&id, doomed, step);
        }
    }
}
