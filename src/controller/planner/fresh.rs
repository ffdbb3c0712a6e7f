//! Places new partitions where a plan would leave them.

use super::layout::{Layout, Lot, Reach};
use super::sites::{Sites, State, scatter};
use super::{Goal, leaders};
use crate::metadata::{Image, Partition, Placement};

/// The most replicas in a pattern, which keeps it within an entry of the log. A larger topic
/// repeats it, and is left with a few moves to make.
const PATTERN_REPLICAS_MAX: usize = 1 << 14;

/// For `partitions` more of a topic that has `present`. `None` if no node that stays is up.
pub fn place(
    image: &Image,
    goal: &Goal<'_>,
    present: &[Partition],
    partitions: usize,
) -> Option<Placement> {
    let sites = &Sites::registered(image);
    let open = sites.open().count();
    let copies = goal.count.min(sites.count());
    let rounds = match sites.count() {
        1 => 1,
        _ => PATTERN_REPLICAS_MAX.checked_div(open * copies)?.max(1),
    };
    let turns = partitions.min(open * rounds);
    let fixed = |first: usize| {
        let lot = move |it: &Partition| {
            let target = it.target();
            Lot::new(sites.of(&target[..first.min(target.len())]), Reach::Fixed)
        };
        present.iter().map(lot)
    };

    let leads = sites.loads(|load| load.leaders);
    let mut replicas = Layout::new(sites, sites.loads(|load| load.replicas));
    let reach = || goal.nodes.map_or(Reach::Anywhere, |_| Reach::Fixed);
    let new = (0..turns).map(|_| Lot::new(Vec::new(), reach()));
    replicas.add(new.chain(fixed(usize::MAX)).collect(), |turn, _, weigh| {
        let rank = |site, chosen: &[_]| {
            let state = sites.state(site);
            let misfit = (!goal.allows(sites.node(site)), state == State::Lost);
            let crowding = sites.crowding(site, chosen);
            // One of them should be short of leaders.
            let leads = if chosen.is_empty() { leads[site] } else { 0 };
            let luck = scatter(image.partition_count() + turn, site);
            let rank = (
                misfit,
                crowding,
                state != State::Open,
                weigh(site),
                leads,
                luck,
            );
            (state != State::Draining).then_some(rank)
        };
        (turn < turns).then(|| sites.pick(copies, rank))
    });
    replicas.even_out();
    let lists = &replicas.topics[0][..turns];

    let mut firsts = Layout::new(sites, leads);
    let new = (lists.iter()).map(|lot| Lot::new(Vec::new(), Reach::Among(lot.now.clone())));
    firsts.add(new.chain(fixed(1)).collect(), |_, lot, weigh| {
        leaders::fill(lot, sites, weigh)
    });
    firsts.even_out();

    let pattern = lists.iter().zip(&firsts.topics[0]).map(|(lot, first)| {
        let mut order = lot.now.clone();
        order.sort_by_key(|site| !first.now.contains(site));
        sites.nodes(&order)
    });
    (turns > 0).then(|| Placement {
        partitions,
        pattern: pattern.collect(),
    })
}
