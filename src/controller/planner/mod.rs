//! Where replicas should go: a pure function from an image to the moves that it calls for.
//!
//! A plan is made in stages, of which each keeps what the one before has settled:
//!
//! 1. `mend` gives each partition what its [`Goal`] demands: an explicit assignment, else a policy,
//!    else its topic's count. It takes replicas off nodes that are draining, lost or removed.
//! 2. A `layout` evens the replicas out, within each topic and then over all, in the fewest copies.
//! 3. Once nothing is being copied, `leaders` evens out the first replicas in the same way.
//!
//! A move that is under way counts as made. So what remains of a plan is still a best plan, and
//! planning afresh after every step comes to an end. While a node is down and not yet lost, only
//! the first stage runs, and that finds nothing wrong with it.

mod dispatcher;
mod fresh;
mod goal;
mod layout;
mod leaders;
mod market;
mod mend;
mod outlook;
mod sites;

use std::sync::Arc;

pub use dispatcher::Dispatcher;
pub use fresh::place;
pub use goal::{Goal, default_replicas, staying_nodes};
pub use outlook::{Copying, Draining, Outlook, PolicyOutlook, TopicRule};

use super::request::Move;
use crate::config::Settings;
use crate::metadata::{Image, Partition, Policy, Syncing, Topic};
use crate::types::{NodeId, PartitionId};
use layout::{Layout, Lot};
use sites::{Site, Sites};

/// One partition's move.
#[derive(Debug)]
pub struct Planned<'a> {
    pub to: Move,
    pub effort: Effort,
    pub policy: Option<&'a Policy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// It only drops replicas, or changes their order.
    NoCopy,
    /// The partition has fewer copies than it should.
    Repair,
    Relocation,
}

impl Planned<'_> {
    /// Whether it waits for `klamm policy sync`.
    pub fn is_held(&self) -> bool {
        self.effort != Effort::NoCopy && self.policy.is_some_and(|it| it.sync == Syncing::Manual)
    }
}

/// A topic, and what it should have.
struct Subject<'a> {
    topic: &'a Arc<Topic>,
    goal: Goal<'a>,
}

/// Every move that is due, or held, and has not begun.
pub fn plan<'a>(image: &'a Image, settings: &Settings) -> Vec<Planned<'a>> {
    let sites = Sites::with_removed(image);
    let balances = image.defaults(settings).move_config().balances && !sites.is_any_down();
    let subject = |topic: &'a Arc<Topic>| Subject {
        goal: Goal::of(topic, image, settings),
        topic,
    };
    let mut subjects = Vec::from_iter(image.topics().map(subject));
    // Ids are random, so a node does not get all of one family of topics.
    subjects.sort_unstable_by_key(|it| it.topic.id);

    let mut replicas = mend::mend(&subjects, &sites, balances);
    if balances {
        replicas.even_out();
    }
    let mut moves = replica_moves(&subjects, &replicas);
    if !moves.iter().all(Planned::is_held) || copying(image).next().is_some() {
        return moves;
    }
    let leaders = leaders::choose(&subjects, &sites, balances);
    moves.extend(leader_moves(&subjects, &leaders));
    if moves.is_empty() && balances {
        leaders::trade(&subjects, &leaders, &mut replicas);
        moves = replica_moves(&subjects, &replicas);
    }
    moves
}

/// The partitions that are being copied. One that waits for a node that is down copies nothing.
fn copying(image: &Image) -> impl Iterator<Item = &Partition> {
    let is_copying = |it: &&Partition| {
        let is_behind = |node: &NodeId| image.is_active(*node) && !it.isr.contains(node);
        it.leader.is_some() && it.adding.iter().any(is_behind)
    };
    image.partitions().map(|(_, it)| it).filter(is_copying)
}

/// A newcomer takes the place of a replica that leaves, so the others keep theirs.
fn replica_moves<'a>(subjects: &[Subject<'a>], layout: &Layout<'_>) -> Vec<Planned<'a>> {
    moves(subjects, layout, |lot, _| {
        let mut newcomers = lot.now.iter().filter(|site| !lot.was.contains(site));
        let places = lot
            .was
            .iter()
            .filter_map(|site| match lot.now.contains(site) {
                true => Some(site),
                false => newcomers.next(),
            });
        let mut order = Vec::from_iter(places.copied());
        order.extend(newcomers);
        order
    })
}

fn leader_moves<'a>(subjects: &[Subject<'a>], layout: &Layout<'_>) -> Vec<Planned<'a>> {
    moves(subjects, layout, |lot, partition| {
        let mut order = layout.sites.of(&partition.replicas);
        order.sort_by_key(|site| !lot.now.contains(site));
        order
    })
}

/// A move for each lot that has changed, to the replicas that `order` makes of it.
fn moves<'a>(
    subjects: &[Subject<'a>],
    layout: &Layout<'_>,
    order: impl Fn(&Lot, &Partition) -> Vec<Site>,
) -> Vec<Planned<'a>> {
    let sites = layout.sites;
    let planned = |id: PartitionId, partition: &Partition, lot: &Lot, goal: &Goal<'a>| {
        let replicas = sites.nodes(&order(lot, partition));
        let is_short = lot.was.iter().filter(|it| !sites.is_gone(**it)).count() < replicas.len();
        Planned {
            effort: match replicas.iter().all(|it| partition.replicas.contains(it)) {
                true => Effort::NoCopy,
                false if is_short => Effort::Repair,
                false => Effort::Relocation,
            },
            policy: goal.policy.filter(|_| !partition.is_pinned),
            to: Move {
                partition: id,
                partition_epoch: partition.partition_epoch,
                replicas,
            },
        }
    };
    let mut moves = Vec::new();
    for (Subject { topic, goal }, lots) in subjects.iter().zip(&layout.topics) {
        let changed = (topic.partitions_by_id().zip(lots)).filter(|(_, lot)| lot.has_changed());
        moves.extend(changed.map(|((id, partition), lot)| planned(id, partition, lot, goal)));
    }
    moves
}
