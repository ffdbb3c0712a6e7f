//! The first stage of a plan: each partition gets what it must have, and keeps all else.

use super::layout::{Layout, Lot, Reach, Weigh};
use super::sites::{Site, Sites, State, scatter};
use super::{Goal, Subject};
use crate::metadata::Partition;

/// If it `balances`, a partition that could be in more racks is given those.
pub fn mend<'a>(subjects: &[Subject<'_>], sites: &'a Sites, balances: bool) -> Layout<'a> {
    let mut layout = Layout::new(sites, sites.loads(|load| load.replicas));
    let spreads = balances && sites.has_racks();
    for Subject { topic, goal } in subjects {
        let lot = |partition: &Partition| {
            let reach = match is_free(partition) && goal.nodes.is_none() {
                true => Reach::Anywhere,
                false => Reach::Fixed,
            };
            Lot::new(sites.of(&partition.target()), reach)
        };
        let lots = topic.partitions.iter().map(lot).collect();
        layout.add(lots, |index, lot, weigh| {
            let case = Case {
                partition: &topic.partitions[index],
                target: &lot.was,
                spreads: spreads && lot.reach == Reach::Anywhere,
                goal,
                sites,
            };
            // Without a leader there is nothing to copy from, but an election needs a replica.
            let can_move = case.partition.leader.is_some() || case.has_no_node();
            let is_due = can_move && !case.is_sound();
            is_due.then(|| case.choose(index, weigh))
        });
    }
    layout
}

/// Whether the partition may be moved for the sake of balance.
pub fn is_free(partition: &Partition) -> bool {
    !partition.is_pinned && !partition.is_moving() && partition.leader.is_some()
}

struct Case<'a> {
    partition: &'a Partition,
    target: &'a [Site],
    spreads: bool,
    goal: &'a Goal<'a>,
    sites: &'a Sites,
}

/// What speaks for a site, the best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    InSync,
    Behind,
    /// A move under way would take its replica away.
    Leaving,
    New,
}

impl Case<'_> {
    fn count(&self) -> usize {
        match self.partition.is_pinned {
            true => self.target.len(),
            false => self.goal.count,
        }
    }

    fn fits(&self, site: Site) -> bool {
        match self.partition.is_pinned {
            true => self.sites.state(site) != State::Removed,
            false => self.sites.keeps(site) && self.goal.allows(self.sites.node(site)),
        }
    }

    fn has_no_node(&self) -> bool {
        let held = self.sites.of(&self.partition.replicas);
        (held.iter()).all(|site| self.sites.state(*site) == State::Removed)
    }

    fn is_sound(&self) -> bool {
        let shares_rack = |site: &Site| self.sites.crowding(*site, self.target) > 1;
        self.target.len() == self.count()
            && self.target.iter().all(|site| self.fits(*site))
            && !(self.spreads && self.target.iter().any(shares_rack))
    }

    /// With no node to spare, a replica that does not fit keeps its place.
    fn choose(&self, turn: usize, weigh: Weigh<'_>) -> Vec<Site> {
        let Partition {
            replicas,
            isr,
            adding,
            ..
        } = self.partition;
        self.sites.pick(self.count(), |site, chosen| {
            let node = self.sites.node(site);
            let (fits, is_in_sync) = (self.fits(site), isr.contains(&node));
            // It would keep its move from ever ending.
            let is_abandoned = adding.contains(&node) && self.sites.is_gone(site);
            if is_abandoned && isr.len() > 1 && !self.partition.is_pinned {
                return None;
            }
            let claim = match self.target.contains(&site) {
                true if is_in_sync => Claim::InSync,
                true => Claim::Behind,
                false if replicas.contains(&node) => Claim::Leaving,
                false if fits && self.sites.is_open(site) => Claim::New,
                false => return None,
            };
            // Of those that do not fit, the ones that have the most of the records.
            let misfit = (!fits).then(|| {
                let is_removed = self.sites.state(site) == State::Removed;
                (
                    !is_in_sync,
                    is_removed,
                    !is_in_sync && adding.contains(&node),
                )
            });
            let crowding = self.sites.crowding(site, chosen);
            let first = if self.spreads && fits { crowding } else { 0 };
            Some((
                misfit,
                first,
                claim,
                crowding,
                weigh(site),
                scatter(turn, site),
            ))
        })
    }
}
