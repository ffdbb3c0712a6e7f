//! `uniform`: shares that are as even as the subscriptions allow, reached by moving little.
//!
//! Members keep what they have, and free partitions go to their lightest subscriber. Then the
//! heaviest members shed one partition at a time, to a member that has at least two fewer. If no
//! subscriber of theirs is that light, the partition goes to one who can pass another on, and so
//! forth. Once no such chain is left, no assignment is more even.
//!
//! With equal subscriptions a chain is one move, and the moves are the fewest possible.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::{Audience, Demand, Partition, Shares};

/// How many partitions a member has, and the member.
type Load = (usize, usize);

pub(super) fn assign(demand: &Demand, mut audience: Audience) -> Shares {
    // Topics with few subscribers go first, while those still have room.
    let Audience { pools, members } = &mut audience;
    pools.sort_by_cached_key(|pool| -> usize {
        let subscriptions = pool.subscriptions.iter();
        subscriptions.map(|&it| members[it].len()).sum()
    });

    let mut kept = Vec::from_iter(demand.topics.iter().map(|&count| vec![false; count]));
    let mut table = Table::new(demand, &audience, &mut kept);
    for (place, pool) in audience.pools.iter().enumerate() {
        for partition in (pool.partitions(demand)).filter(|&(topic, index)| !kept[topic][index]) {
            let (_, member) = table.lightest_subscriber(place);
            table.give(member, place, partition);
        }
    }
    let mut search = Search::new(&audience);
    while !table.donors.is_empty() {
        search.relieve_heaviest(&mut table);
    }
    let hands = table.hands.into_iter();
    (hands.map(|hand| hand.into_values().flatten().collect())).collect()
}

/// Who holds what, with the members in order of their loads.
struct Table<'a> {
    demand: &'a Demand,
    audience: &'a Audience,
    /// Each member's partitions by pool. The last of a pool is the first to go.
    hands: Vec<BTreeMap<usize, Vec<Partition>>>,
    loads: Vec<usize>,
    by_subscription: Vec<BTreeSet<Load>>,
    /// The first of each of those, side by side, since every move scans them.
    lightest: Vec<Load>,
    /// Those that may yet be relieved.
    donors: BTreeSet<Load>,
}

impl<'a> Table<'a> {
    /// Leaves each member what it may keep, and marks that in `kept`.
    fn new(demand: &'a Demand, audience: &'a Audience, kept: &mut [Vec<bool>]) -> Self {
        let mut hands = vec![BTreeMap::<_, Vec<_>>::new(); demand.members.len()];
        let mut loads = vec![0; demand.members.len()];
        let mut pools = vec![None; demand.topics.len()];
        for (place, pool) in audience.pools.iter().enumerate() {
            pool.topics.iter().for_each(|&it| pools[it] = Some(place));
        }
        for (member, claims) in demand.members.iter().enumerate() {
            // Across topics, so that what it sheds is not all of one topic.
            let mut previous = claims.previous.clone();
            previous.sort_unstable_by_key(|&(topic, index)| (index, topic));
            for (topic, index) in previous {
                if let (Some(pool), Some(kept)) = (pools[topic], kept[topic].get_mut(index))
                    && let subscriptions = &audience.pools[pool].subscriptions
                    && subscriptions.binary_search(&claims.subscription).is_ok()
                    && !mem::replace(kept, true)
                {
                    hands[member].entry(pool).or_default().push((topic, index));
                    loads[member] += 1;
                }
            }
        }
        let rank =
            |members: &Vec<usize>| BTreeSet::from_iter(members.iter().map(|&it| (loads[it], it)));
        let by_subscription = Vec::from_iter(audience.members.iter().map(rank));
        let lightest = by_subscription.iter().map(|peers| peers.first().copied());
        Self {
            demand,
            audience,
            hands,
            lightest: lightest
                .map(|it| it.expect("a subscription has a member"))
                .collect(),
            donors: loads.iter().copied().zip(0..).collect(),
            loads,
            by_subscription,
        }
    }

    fn lightest_subscriber(&self, pool: usize) -> Load {
        let subscriptions = self.audience.pools[pool].subscriptions.iter();
        let lightest = subscriptions.map(|&it| self.lightest[it]).min();
        lightest.expect("a pool has subscribers")
    }

    fn give(&mut self, member: usize, pool: usize, partition: Partition) {
        self.hands[member].entry(pool).or_default().push(partition);
        self.set_load(member, self.loads[member] + 1);
    }

    fn take(&mut self, member: usize, pool: usize) -> Partition {
        let held = self.hands[member].get_mut(&pool).expect("found by search");
        let partition = held.pop().expect("no pool of a hand is empty");
        if held.is_empty() {
            self.hands[member].remove(&pool);
        }
        self.set_load(member, self.loads[member] - 1);
        partition
    }

    fn set_load(&mut self, member: usize, load: usize) {
        let old = (mem::replace(&mut self.loads[member], load), member);
        let subscription = self.demand.members[member].subscription;
        let peers = &mut self.by_subscription[subscription];
        peers.remove(&old);
        peers.insert((load, member));
        self.lightest[subscription] = *peers.first().expect("inserted above");
        if self.donors.remove(&old) {
            self.donors.insert((load, member));
        }
    }
}

/// A member that could give up a partition.
#[derive(Clone, Copy)]
struct Link {
    giver: usize,
    /// The pool from which it would get one in return. A chain starts with a member that gets none.
    repaid_from: Option<usize>,
}

/// A breadth-first search for the shortest chain.
///
/// What a failed search reached has no way out and no member that is light enough, for this load or
/// a lower one. It stays marked, so all failures together visit the group once.
struct Search {
    /// By pool.
    links: Vec<Option<Link>>,
    /// By subscription.
    asked: Vec<bool>,
    /// What the current search has marked.
    pools: Vec<usize>,
    subscriptions: Vec<usize>,
}

impl Search {
    fn new(audience: &Audience) -> Self {
        Self {
            links: vec![None; audience.pools.len()],
            asked: vec![false; audience.members.len()],
            pools: Vec::new(),
            subscriptions: Vec::new(),
        }
    }

    /// Takes a partition off one of the heaviest donors, or strikes them all from the list.
    fn relieve_heaviest(&mut self, table: &mut Table) {
        let (heaviest, _) = *table.donors.last().expect("there are donors");
        let Some((mut taker, last_pool)) = self.find_chain(table, heaviest) else {
            table.donors.split_off(&(heaviest, 0));
            for subscription in self.subscriptions.drain(..) {
                for member in &table.by_subscription[subscription] {
                    table.donors.remove(member);
                }
            }
            return self.pools.clear();
        };
        let mut next = Some(last_pool);
        while let Some(pool) = next {
            let link = self.links[pool].expect("part of the chain");
            let partition = table.take(link.giver, pool);
            table.give(taker, pool, partition);
            (taker, next) = (link.giver, link.repaid_from);
        }
        self.pools.drain(..).for_each(|it| self.links[it] = None);
        (self.subscriptions.drain(..)).for_each(|it| self.asked[it] = false);
    }

    /// The member at the end of a chain, and the pool that it takes from.
    fn find_chain(&mut self, table: &Table, heaviest: usize) -> Option<(usize, usize)> {
        let light = heaviest.checked_sub(2)?;
        for &(_, giver) in table.donors.range((heaviest, 0)..) {
            if let Some(end) = self.offer(table, giver, None, light) {
                return Some(end);
            }
        }
        for next in 0.. {
            let pool = *self.pools.get(next)?;
            for &subscription in &table.audience.pools[pool].subscriptions {
                if mem::replace(&mut self.asked[subscription], true) {
                    continue;
                }
                self.subscriptions.push(subscription);
                for &giver in &table.audience.members[subscription] {
                    if let Some(end) = self.offer(table, giver, Some(pool), light) {
                        return Some(end);
                    }
                }
            }
        }
        None
    }

    /// Offers each of a member's pools that nobody has offered yet to its lightest subscriber.
    fn offer(
        &mut self,
        table: &Table,
        giver: usize,
        repaid_from: Option<usize>,
        light: usize,
    ) -> Option<(usize, usize)> {
        table.hands[giver].keys().find_map(|&pool| {
            if self.links[pool].is_some() {
                return None;
            }
            self.links[pool] = Some(Link { giver, repaid_from });
            self.pools.push(pool);
            let (load, taker) = table.lightest_subscriber(pool);
            (load <= light).then_some((taker, pool))
        })
    }
}
