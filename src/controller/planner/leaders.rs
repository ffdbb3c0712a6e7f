//! The last stage of a plan: which replica of each partition comes first, and so leads.

use super::Subject;
use super::layout::{Layout, Lot, Reach, Weigh, count};
use super::mend::is_free;
use super::sites::{Site, Sites};
use crate::metadata::{Partition, Syncing};

/// Few enough that both halves of each begin together.
const TRADES_MAX: usize = 16;

pub fn choose<'a>(subjects: &[Subject<'_>], sites: &'a Sites, balances: bool) -> Layout<'a> {
    let mut layout = Layout::new(sites, sites.loads(|load| load.leaders));
    let lot = |partition: &Partition| {
        let replicas = sites.of(&partition.target());
        let first = Vec::from_iter(replicas.first().copied());
        match is_free(partition) {
            true => Lot::new(first, Reach::Among(replicas)),
            false => Lot::new(first, Reach::Fixed),
        }
    };
    for Subject { topic, .. } in subjects {
        let lots = topic.partitions.iter().map(lot).collect();
        layout.add(lots, |_, lot, weigh| fill(lot, sites, weigh));
    }
    if balances {
        layout.even_out();
    }
    layout
}

/// The least busy replica, for a partition whose first is missing or should not lead.
pub fn fill(lot: &Lot, sites: &Sites, weigh: Weigh<'_>) -> Option<Vec<Site>> {
    match &lot.reach {
        Reach::Among(replicas) if !lot.now.iter().any(|site| sites.keeps(*site)) => {
            let open = replicas.iter().filter(|site| sites.is_open(**site));
            open.min_by_key(|site| weigh(**site))
                .map(|site| vec![*site])
        }
        _ => None,
    }
}

/// A node with more than its share of the partitions that have few replicas can lead too much, in
/// whatever order they stand. It then hands one that it leads to a node that leads too little, and
/// takes in return one that the other only follows. Replicas stay as even as they were.
pub fn trade(subjects: &[Subject<'_>], leaders: &Layout<'_>, replicas: &mut Layout<'_>) {
    let (sites, mut leads) = (leaders.sites, leaders.loads.clone());
    let is_automatic = |at: &usize| {
        let policy = subjects[*at].goal.policy;
        policy.is_none_or(|it| it.sync == Syncing::Automatic)
    };
    // Each takes part once, so that what is known of it stays true.
    let mut topics = Vec::from_iter((0..subjects.len()).filter(is_automatic));
    let mut trades = 0;
    for (from, to) in sites.open().flat_map(|a| sites.open().map(move |b| (a, b))) {
        while trades < TRADES_MAX && leads[from] > leads[to] + 1 {
            let find = |from, to, with_lead, but| {
                let mut others = topics.iter().filter(|at| Some(**at) != but);
                others.find_map(|&at| {
                    let (lots, firsts) = (&replicas.topics[at], &leaders.topics[at]);
                    Some((at, spare(lots, firsts, sites, (from, to), with_lead)?))
                })
            };
            let Some(given) = find(from, to, true, None) else {
                break;
            };
            let mut shifts = vec![(given, from, to)];
            if replicas.loads[from] <= replicas.loads[to] {
                let Some(taken) = find(to, from, false, Some(given.0)) else {
                    break;
                };
                shifts.push((taken, to, from));
            }
            for ((topic, index), from, to) in shifts {
                replicas.topics[topic][index].shift(from, to);
                replicas.loads[from] -= 1;
                replicas.loads[to] += 1;
                topics.retain(|at| *at != topic);
            }
            (leads[from], leads[to], trades) = (leads[from] - 1, leads[to] + 1, trades + 1);
        }
    }
}

/// A partition whose replica can move, with the lead or without, and leave its topic as even.
fn spare(
    lots: &[Lot],
    firsts: &[Lot],
    sites: &Sites,
    (from, to): (Site, Site),
    with_lead: bool,
) -> Option<usize> {
    let index = (0..lots.len()).position(|at| {
        firsts[at].now.contains(&from) == with_lead && lots[at].cost(from, to, sites).is_some()
    })?;
    let has_more = |lots| {
        let counts = count(lots, sites);
        counts[from] > counts[to]
    };
    (has_more(lots) && (!with_lead || has_more(firsts))).then_some(index)
}
