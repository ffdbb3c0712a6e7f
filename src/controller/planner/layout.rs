//! Where every partition's replicas, or its leader, would be, and how that is evened out.
//!
//! Evenness within each topic comes first, then evenness over all, and then the fewest moves. The
//! `market` settles each topic with its partitions as the goods. It then settles the cluster with
//! the topics as the goods, each of which offers what leaves it as even as it is.

use super::market::{self, Costs, Goods};
use super::sites::{Site, Sites};

/// One partition's replicas, or its leader alone.
pub struct Lot {
    pub was: Vec<Site>,
    pub now: Vec<Site>,
    pub reach: Reach,
}

/// Where a lot may go.
#[derive(PartialEq, Eq)]
pub enum Reach {
    Fixed,
    Among(Vec<Site>),
    /// As far as it stays in as many racks.
    Anywhere,
}

/// How much a site has of one topic, and of all.
pub type Weigh<'a> = &'a dyn Fn(Site) -> (i64, i64);

pub struct Layout<'a> {
    pub sites: &'a Sites,
    pub topics: Vec<Vec<Lot>>,
    /// By site. It includes any topics that were not added.
    pub loads: Vec<i64>,
}

impl Lot {
    pub fn new(sites: Vec<Site>, reach: Reach) -> Self {
        Self {
            was: sites.clone(),
            now: sites,
            reach,
        }
    }

    pub fn has_changed(&self) -> bool {
        self.now.len() != self.was.len() || self.now.iter().any(|it| !self.was.contains(it))
    }

    /// What it adds to the number of moves if the lot goes from one site to another, if it may.
    pub fn cost(&self, from: Site, to: Site, sites: &Sites) -> Option<i32> {
        let may_go = self.now.contains(&from)
            && !self.now.contains(&to)
            && sites.is_open(from)
            && sites.is_open(to)
            && match &self.reach {
                Reach::Fixed => false,
                Reach::Among(some) => some.contains(&to),
                Reach::Anywhere => sites.keeps_racks(&self.now, from, to),
            };
        may_go.then(|| i32::from(self.was.contains(&from)) - i32::from(self.was.contains(&to)))
    }

    pub fn shift(&mut self, from: Site, to: Site) {
        let places = self.now.iter_mut().filter(|site| **site == from);
        places.for_each(|place| *place = to);
    }

    fn offers(&self, sites: &Sites, mut offer: impl FnMut(Site, Site, i32)) {
        let mut offer_to = |to: Site| {
            for &from in &self.now {
                if let Some(cost) = self.cost(from, to, sites) {
                    offer(from, to, cost);
                }
            }
        };
        match &self.reach {
            Reach::Fixed => {}
            Reach::Among(some) => some.iter().for_each(|to| offer_to(*to)),
            Reach::Anywhere => (0..sites.count()).for_each(offer_to),
        }
    }
}

impl<'a> Layout<'a> {
    /// `loads` must count the lots that will be added, as they are then.
    pub fn new(sites: &'a Sites, loads: Vec<i64>) -> Self {
        Self {
            sites,
            topics: Vec::new(),
            loads,
        }
    }

    /// Adds a topic, with each lot where `choose` would have it instead. It must keep as much of
    /// each as it can, since evening out starts from the fewest moves.
    pub fn add(
        &mut self,
        mut lots: Vec<Lot>,
        choose: impl Fn(usize, &Lot, Weigh<'_>) -> Option<Vec<Site>>,
    ) {
        let mut counts = count(&lots, self.sites);
        for (index, lot) in lots.iter_mut().enumerate() {
            let Some(chosen) = choose(index, lot, &|site| (counts[site], self.loads[site])) else {
                continue;
            };
            for loads in [&mut counts, &mut self.loads] {
                lot.now.iter().for_each(|site| loads[*site] -= 1);
                chosen.iter().for_each(|site| loads[*site] += 1);
            }
            lot.now = chosen;
        }
        self.topics.push(lots);
    }

    pub fn even_out(&mut self) {
        let sites = self.sites;
        for lots in &mut self.topics {
            let before = count(lots, sites);
            // Or every topic would relieve the same sites, and the dearer step below would undo it.
            let besides = |site: Site| self.loads[site] - before[site];
            let partitions = &mut Partitions { lots, sites };
            let after = market::settle(partitions, before.clone(), sites, besides);
            for (site, load) in self.loads.iter_mut().enumerate() {
                *load += after[site] - before[site];
            }
        }
        let topics = &mut self.topics;
        self.loads = market::settle(
            &mut Topics { topics, sites },
            self.loads.clone(),
            sites,
            |_| 0,
        );
    }
}

/// How much of a topic each site has.
pub fn count(lots: &[Lot], sites: &Sites) -> Vec<i64> {
    let mut counts = vec![0; sites.count()];
    (lots.iter().flat_map(|lot| &lot.now)).for_each(|site| counts[*site] += 1);
    counts
}

struct Partitions<'a> {
    lots: &'a mut [Lot],
    sites: &'a Sites,
}

impl Goods for Partitions<'_> {
    fn count(&self) -> usize {
        self.lots.len()
    }

    fn offers(&self, item: usize, offer: impl FnMut(Site, Site, i32)) {
        self.lots[item].offers(self.sites, offer);
    }

    fn shift(&mut self, item: usize, from: Site, to: Site) {
        self.lots[item].shift(from, to);
    }
}

struct Topics<'a> {
    topics: &'a mut [Vec<Lot>],
    sites: &'a Sites,
}

impl Topics<'_> {
    fn costs(&self, item: usize) -> Costs {
        let mut costs = Costs::new(self.sites.count());
        for lot in &self.topics[item] {
            lot.offers(self.sites, |from, to, cost| costs.offer(from, to, cost));
        }
        costs
    }
}

impl Goods for Topics<'_> {
    fn count(&self) -> usize {
        self.topics.len()
    }

    /// It may take a chain of partitions, each of which makes room for the one before.
    fn offers(&self, item: usize, mut offer: impl FnMut(Site, Site, i32)) {
        let counts = count(&self.topics[item], self.sites);
        if market::gap(&counts, self.sites) > 0 {
            self.costs(item).chained().for_each(|from, to, cost| {
                if counts[from] == counts[to] + 1 {
                    offer(from, to, cost);
                }
            });
        }
    }

    fn shift(&mut self, item: usize, from: Site, to: Site) {
        let sites = self.sites;
        for (from, to, cost) in self.costs(item).path(from, to) {
            let mut lots = self.topics[item].iter_mut().rev();
            if let Some(lot) = lots.find(|lot| lot.cost(from, to, sites) == Some(cost)) {
                lot.shift(from, to);
            }
        }
    }
}
