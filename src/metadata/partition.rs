//! A partition's replicas, and the rules by which its leader and its in-sync set change.
//!
//! Every change ends in [`Partition::settle`], so these hold in every image:
//!
//! - The leader is in the in-sync set, which has only active nodes, and is empty without a leader.
//! - A replica that is in sync or eligible holds every committed record.
//! - Only such a replica is elected, except by [`Change::LeadUncleanly`].

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::types::{LeaderEpoch, NodeId};

/// Partitions with equal lists mostly share one allocation.
pub type Nodes = Arc<[NodeId]>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub leader: Option<NodeId>,
    /// Rises when the leader changes, and whenever what it knows of its followers may be wrong.
    pub leader_epoch: LeaderEpoch,
    /// Rises with every change to this partition, so that a stale proposal can be refused.
    pub partition_epoch: i32,
    /// The preferred leader comes first. Includes `adding` and `removing`.
    pub replicas: Nodes,
    pub isr: Nodes,
    /// Out of the in-sync set, yet complete: the high watermark has stood still since they left it,
    /// because fewer than `min_isr` remained (KIP-966).
    pub eligible: Nodes,
    /// Were complete until they crashed with records that had not been synced.
    pub crashed: Nodes,
    /// While it moves, the replicas that are new, and those that will go once the new are in sync.
    pub adding: Nodes,
    pub removing: Nodes,
    /// The `min.insync.replicas` in effect. It is kept here because `eligible` is only right if the
    /// leader and the controller agree on it.
    pub min_isr: u16,
    /// Whether it is meant to have three replicas or more, and three have been in sync.
    pub had_three: bool,
    /// Its replicas were assigned explicitly, so the planner leaves them alone.
    pub is_pinned: bool,
}

/// What a record can do to one partition. The controller has checked that it applies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// The leader's word on who is in sync.
    InSync(Nodes),
    /// A replica from the in-sync set is to lead.
    Lead(NodeId),
    /// Whatever this replica holds becomes the truth.
    LeadUncleanly(NodeId),
    /// These are to be the replicas.
    Move(Nodes),
    /// This replica's log is damaged.
    Damage(NodeId),
}

/// What the rest of the image means for a topic's partitions.
pub(super) struct Terms {
    pub registered: Vec<NodeId>,
    /// The nodes that are registered but not active.
    pub down: Vec<NodeId>,
    /// `None` unless `min.insync.replicas` is set.
    pub min_isr: Option<u16>,
    pub is_async: bool,
}

impl Partition {
    pub(super) fn new(replicas: &Nodes, terms: &Terms) -> Self {
        let mut partition = Self {
            leader: None,
            leader_epoch: LeaderEpoch(0),
            partition_epoch: 0,
            replicas: replicas.clone(),
            isr: replicas.clone(),
            eligible: Nodes::default(),
            crashed: Nodes::default(),
            adding: Nodes::default(),
            removing: Nodes::default(),
            min_isr: 1,
            had_three: false,
            is_pinned: false,
        };
        partition.settle(terms);
        partition
    }

    pub fn is_moving(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// Whether it has no leader, or another than its preferred one.
    pub fn is_displaced(&self) -> bool {
        (self.leader).is_none_or(|leader| self.replicas.first() != Some(&leader))
    }

    /// The replicas that it will have once it has moved.
    pub fn target(&self) -> Nodes {
        without(&self.replicas, &self.removing)
    }

    /// Whether the replica holds every committed record.
    pub fn is_complete_on(&self, node: NodeId) -> bool {
        self.isr.contains(&node) || self.eligible.contains(&node)
    }

    /// The partition after `edit`, settled, and with its epochs raised as far as that calls for.
    pub(super) fn edited(&self, terms: &Terms, edit: impl FnOnce(&mut Self)) -> Self {
        let mut new = self.clone();
        edit(&mut new);
        new.settle(terms);
        let lost_replica = self.replicas.iter().any(|it| !new.replicas.contains(it));
        if new.leader != self.leader || lost_replica {
            new.leader_epoch = self.leader_epoch;
            new.renew_leader_epoch();
        }
        if new != *self {
            new.partition_epoch = self.partition_epoch.saturating_add(1);
        }
        new
    }

    pub(super) fn apply(&mut self, change: &Change) {
        match change {
            Change::InSync(isr) => {
                // Even one that changes nothing puts an end to the leader's proposal.
                self.partition_epoch = self.partition_epoch.saturating_add(1);
                self.set_isr(only(&self.replicas, |node| isr.contains(&node)));
                if self.isr.len() >= self.min_isr.into() {
                    self.crashed = Nodes::default();
                }
            }
            Change::Lead(node) => self.leader = Some(*node),
            Change::LeadUncleanly(node) => {
                self.isr = only(&self.replicas, |replica| replica == *node);
                (self.eligible, self.crashed) = Default::default();
            }
            Change::Move(target) => self.start_move(target),
            // With no copy to repair it from, it stays offline until `klamm check` has mended it.
            Change::Damage(_) if self.replicas.len() == 1 => {}
            Change::Damage(node) => self.distrust(*node),
        }
    }

    pub(super) fn renew_leader_epoch(&mut self) {
        self.leader_epoch.0 = self.leader_epoch.0.saturating_add(1);
    }

    /// The replica may lack committed records, whatever the leader has heard from it.
    pub(super) fn distrust(&mut self, node: NodeId) {
        if self.replicas.contains(&node) {
            for list in [&mut self.isr, &mut self.eligible, &mut self.crashed] {
                *list = without(list, &[node]);
            }
            self.renew_leader_epoch();
        }
    }

    /// The replica may lack the last of the records that were committed from memory.
    pub(super) fn crash(&mut self, node: NodeId) {
        if self.replicas.len() > 1 {
            let was_complete = self.is_complete_on(node) || self.crashed.contains(&node);
            self.distrust(node);
            if was_complete {
                self.crashed = joined(&self.crashed, &[node]);
            }
        }
    }

    fn start_move(&mut self, target: &Nodes) {
        // An earlier move's copy that is unfinished, and no longer wanted, can go at once.
        let abandoned = only(&self.adding, |node| {
            !target.contains(&node) && !self.is_complete_on(node) && !self.crashed.contains(&node)
        });
        self.removing = without(&without(&self.replicas, &abandoned), target);
        self.adding = without(target, &without(&self.replicas, &self.adding));
        self.replicas = joined(target, &self.removing);
    }

    /// A move ends once it leaves as many copies in sync as there are, or as there are to be. It
    /// never leaves one of several: a replica that is down may be all that backs that one up.
    fn finish_move(&mut self, terms: &Terms) {
        let (target, staying) = (self.target(), without(&self.isr, &self.removing));
        let copied = self.adding.iter().all(|node| self.isr.contains(node));
        let drops_a_copy = self.removing.iter().any(|it| terms.registered.contains(it));
        let least = if drops_a_copy { 2 } else { 1 };
        if copied && staying.len() >= self.isr.len().max(least).min(target.len()).max(1) {
            (self.replicas, self.isr) = (target, staying);
            (self.adding, self.removing) = Default::default();
        }
    }

    /// Those who leave are complete for now. `settle` says whether they stay so.
    fn set_isr(&mut self, isr: Nodes) {
        self.eligible = joined(&self.eligible, &without(&self.isr, &isr));
        self.isr = isr;
    }

    fn settle(&mut self, terms: &Terms) {
        self.set_isr(without(&self.isr, &terms.down));
        if self.is_moving() {
            self.finish_move(terms);
        }
        if self.isr.is_empty() {
            let can_lead = |node: &_| self.eligible.contains(node) && !terms.down.contains(node);
            let elected = self.replicas.iter().copied().find(can_lead);
            self.isr = only(&self.replicas, |node| Some(node) == elected);
        }
        let candidates = self.leader.iter().chain(&*self.replicas);
        self.leader = candidates.copied().find(|node| self.isr.contains(node));

        let intended = self.replicas.len().saturating_sub(self.removing.len());
        self.had_three = intended >= 3 && (self.had_three || self.isr.len() >= 3);
        let wanted = terms.min_isr.unwrap_or(if self.had_three { 2 } else { 1 });
        // As in Kafka, it never asks for more than all. Copies that are being made do not count.
        let made = self.replicas.len().saturating_sub(self.adding.len());
        self.min_isr = usize::from(wanted).min(made).max(1) as u16;

        let stands_still = self.isr.len() < self.min_isr.into();
        let is_out = |node| self.replicas.contains(&node) && !self.isr.contains(&node);
        self.eligible = only(&self.eligible, |node| stands_still && is_out(node));
        self.crashed = only(&self.crashed, is_out);
    }
}

/// Allocates only for a list that is new.
fn only(list: &Nodes, keep: impl Fn(NodeId) -> bool) -> Nodes {
    match list.iter().filter(|node| keep(**node)).count() {
        kept if kept == list.len() => list.clone(),
        0 => Nodes::default(),
        _ => list.iter().copied().filter(|node| keep(*node)).collect(),
    }
}

fn without(list: &Nodes, unwanted: &[NodeId]) -> Nodes {
    only(list, |node| !unwanted.contains(&node))
}

fn joined(list: &Nodes, more: &[NodeId]) -> Nodes {
    let mut new = more.iter().filter(|node| !list.contains(node)).peekable();
    match new.peek() {
        None => list.clone(),
        Some(_) => list.iter().chain(new).copied().collect(),
    }
}
