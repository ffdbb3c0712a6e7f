//! Evens out loads in the fewest moves: a minimum-cost flow, by successive shortest paths.
//!
//! Each item offers to shift one unit of load from one site to another, for some number of moves.
//! That is zero or less where it takes back a move that was planned earlier. Load always goes
//! along a cheapest path, so no other choice of items ever comes to the same loads in fewer moves.
//! It ends when no path makes the loads more even, or as even for less.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::sites::{Site, Sites};

/// The cost of what nobody offers. Two of it can be added.
const NEVER: i32 = i32::MAX / 4;

/// What a path is judged by: the loads at its ends, then its moves, then its length, and last the
/// ranks of its ends. An item can be on the shortest of the cheapest paths twice without getting in
/// its own way.
const LOAD: i64 = 1 << 42;
const MOVE: i64 = 1 << 24;
const HOP: i64 = 1 << 12;

pub trait Goods {
    fn count(&self) -> usize;
    fn offers(&self, item: usize, offer: impl FnMut(Site, Site, i32));
    /// Takes up an offer.
    fn shift(&mut self, item: usize, from: Site, to: Site);
}

/// From where, to where, and at what cost.
type Hop = (Site, Site, i32);

/// Returns the loads that it comes to. Where it makes no difference, a site that has more `besides`
/// these goods is left with less of them.
pub fn settle(
    goods: &mut impl Goods,
    mut loads: Vec<i64>,
    sites: &Sites,
    besides: impl Fn(Site) -> i64,
) -> Vec<i64> {
    if gap(&loads, sites) <= 1 {
        return loads;
    }
    let besides = Vec::from_iter((0..sites.count()).map(besides));
    let rank = |own| besides.iter().filter(|other| *other < own).count() as i64;
    let ranks = Vec::from_iter(besides.iter().map(rank));
    let mut market = Market::new(goods, sites.count());
    while let Some(path) = market.costs().best_path(&loads, &ranks) {
        let (first, last) = (path[0].0, path[path.len() - 1].1);
        if !market.send(goods, &path, &mut loads) {
            break;
        }
        // A path stays among the cheapest for as long as it has offers, which saves searches.
        for _ in 1..(loads[first] - loads[last]) / sites.count().max(2) as i64 {
            if !market.has_own_items(&path) || !market.send(goods, &path, &mut loads) {
                break;
            }
        }
    }
    loads
}

/// Between the most and the least that an open site has.
pub fn gap(loads: &[i64], sites: &Sites) -> i64 {
    let loads = sites.open().map(|site| loads[site]);
    loads.clone().max().unwrap_or(0) - loads.min().unwrap_or(0)
}

/// The standing offers.
struct Market {
    /// By the sites at both ends, the cheapest and then the oldest first. A row may be empty.
    lanes: Vec<Vec<Lane>>,
    /// Each ticket's item, and each item's latest ticket. Offers under any other are void.
    items: Vec<usize>,
    tickets: Vec<Ticket>,
}

type Ticket = u32;
type Lane = BinaryHeap<Reverse<(i32, Ticket)>>;

impl Market {
    fn new(goods: &impl Goods, sites: usize) -> Self {
        let mut market = Self {
            lanes: vec![Vec::new(); sites],
            items: Vec::new(),
            tickets: vec![0; goods.count()],
        };
        // The last partitions move first, and the one that people look at stays.
        (0..goods.count())
            .rev()
            .for_each(|it| market.list(goods, it));
        market
    }

    fn list(&mut self, goods: &impl Goods, item: usize) {
        let (ticket, sites) = (self.items.len() as Ticket, self.lanes.len());
        self.items.push(item);
        self.tickets[item] = ticket;
        goods.offers(item, |from, to, cost| {
            self.lanes[from].resize_with(sites, BinaryHeap::new);
            self.lanes[from][to].push(Reverse((cost, ticket)));
        });
    }

    /// The cheapest offer's cost and item.
    fn best(&mut self, from: Site, to: Site) -> Option<(i32, usize)> {
        let lane = self.lanes[from].get_mut(to)?;
        loop {
            let Reverse((cost, ticket)) = *lane.peek()?;
            let item = self.items[ticket as usize];
            if self.tickets[item] == ticket {
                return Some((cost, item));
            }
            lane.pop();
        }
    }

    fn item_for(&mut self, (from, to, cost): Hop) -> Option<usize> {
        let (least, item) = self.best(from, to)?;
        (least == cost).then_some(item)
    }

    fn costs(&mut self) -> Costs {
        let mut costs = Costs::new(self.lanes.len());
        for from in 0..self.lanes.len() {
            for to in 0..self.lanes[from].len() {
                if let Some((cost, _)) = self.best(from, to) {
                    costs.offer(from, to, cost);
                }
            }
        }
        costs
    }

    /// Whether each hop is still offered, and by another item.
    fn has_own_items(&mut self, path: &[Hop]) -> bool {
        let items = Vec::from_iter(path.iter().map(|hop| self.item_for(*hop)));
        (0..items.len()).all(|at| items[at].is_some() && !items[..at].contains(&items[at]))
    }

    /// Returns whether one unit went the whole way.
    fn send(&mut self, goods: &mut impl Goods, path: &[Hop], loads: &mut [i64]) -> bool {
        path.iter().all(|&(from, to, cost)| {
            let Some(item) = self.item_for((from, to, cost)) else {
                return false;
            };
            goods.shift(item, from, to);
            self.list(goods, item);
            loads[from] -= 1;
            loads[to] += 1;
            true
        })
    }
}

/// The cheapest offer from each site to each other. A site that has none has an empty row.
pub struct Costs(Vec<Vec<i32>>);

impl Costs {
    pub fn new(sites: usize) -> Self {
        Self(vec![Vec::new(); sites])
    }

    pub fn offer(&mut self, from: Site, to: Site, cost: i32) {
        let sites = self.0.len();
        let row = &mut self.0[from];
        row.resize(sites, NEVER);
        row[to] = row[to].min(cost);
    }

    pub fn for_each(&self, mut each: impl FnMut(Site, Site, i32)) {
        for (from, row) in self.0.iter().enumerate() {
            let offered = row
                .iter()
                .enumerate()
                .filter(|(_, cost)| is_offered(**cost));
            offered.for_each(|(to, cost)| each(from, to, *cost));
        }
    }

    /// The costs of the cheapest paths, by Floyd and Warshall.
    pub fn chained(mut self) -> Self {
        for middle in 0..self.0.len() {
            let onward = std::mem::take(&mut self.0[middle]);
            for row in self.0.iter_mut().take_while(|_| !onward.is_empty()) {
                if let Some(&there) = row.get(middle).filter(|cost| is_offered(**cost)) {
                    (row.iter_mut().zip(&onward)).for_each(|(it, on)| *it = (there + on).min(*it));
                }
            }
            self.0[middle] = onward;
        }
        self
    }

    pub fn path(&self, from: Site, to: Site) -> Vec<Hop> {
        let starts = (0..self.0.len()).map(|site| if site == from { 0 } else { LOAD });
        trace(&self.search(starts.collect()).1, to)
    }

    /// The path that does the loads the most good, if any does.
    fn best_path(&self, loads: &[i64], ranks: &[i64]) -> Option<Vec<Hop>> {
        let height = |site: Site| loads[site] * LOAD + ranks[site];
        let (distances, hops) = self.search((0..loads.len()).map(|it| -height(it)).collect());
        let ends = (0..loads.len()).map(|end| (distances[end] + height(end) + LOAD, end));
        let (_, end) = ends.min().filter(|(change, _)| *change < 0)?;
        Some(trace(&hops, end))
    }

    /// Each site's distance, and the last hop there, by Bellman and Ford.
    fn search(&self, mut distances: Vec<i64>) -> (Vec<i64>, Vec<Option<Hop>>) {
        let mut hops = vec![None; distances.len()];
        for _ in 0..distances.len() {
            let mut has_changed = false;
            self.for_each(|from, to, cost| {
                let distance = distances[from] + i64::from(cost) * MOVE + HOP;
                if distance < distances[to] {
                    (distances[to], hops[to], has_changed) =
                        (distance, Some((from, to, cost)), true);
                }
            });
            if !has_changed {
                break;
            }
        }
        (distances, hops)
    }
}

fn is_offered(cost: i32) -> bool {
    cost < NEVER / 2
}

fn trace(hops: &[Option<Hop>], end: Site) -> Vec<Hop> {
    let back = std::iter::successors(hops[end], |(from, ..)| hops[*from]);
    let mut path = Vec::from_iter(back.take(hops.len()));
    path.reverse();
    path
}
