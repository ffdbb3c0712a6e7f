//! The nodes that hold replicas or could, numbered from 0 so that their loads are plain arrays.

use std::collections::BTreeSet;

use crate::metadata::{Image, Load, Nodes};
use crate::types::NodeId;

pub type Site = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Only such a node is given replicas.
    Open,
    /// It keeps what it has.
    Down,
    Draining,
    Lost,
    Removed,
}

pub struct Sites {
    /// In order of id.
    nodes: Vec<NodeId>,
    states: Vec<State>,
    /// The first site of each one's rack.
    racks: Vec<Site>,
    loads: Vec<Load>,
}

impl Sites {
    pub fn registered(image: &Image) -> Self {
        Self::new(image, image.brokers().map(|it| it.id()).collect())
    }

    /// Also those that have been removed, and still stand in lists of replicas.
    pub fn with_removed(image: &Image) -> Self {
        let mut nodes = BTreeSet::from_iter(image.brokers().map(|it| it.id()));
        nodes.extend(image.partitions().flat_map(|(_, it)| it.replicas.iter()));
        Self::new(image, Vec::from_iter(nodes))
    }

    fn new(image: &Image, nodes: Vec<NodeId>) -> Self {
        let state = |node: &NodeId| match image.broker(*node) {
            None => State::Removed,
            Some(broker) if broker.is_draining => State::Draining,
            Some(broker) if broker.is_active() => State::Open,
            Some(broker) if broker.is_lost => State::Lost,
            Some(_) => State::Down,
        };
        let racks = Vec::from_iter(nodes.iter().map(|it| image.broker(*it).map(|it| it.rack())));
        let first_of = |rack| racks.iter().take_while(|other| *other != rack).count();
        Self {
            states: nodes.iter().map(state).collect(),
            racks: racks.iter().map(first_of).collect(),
            loads: nodes.iter().map(|node| image.load(*node)).collect(),
            nodes,
        }
    }

    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    pub fn of(&self, nodes: &[NodeId]) -> Vec<Site> {
        let site = |node| self.nodes.binary_search(node).ok();
        nodes.iter().filter_map(site).collect()
    }

    pub fn node(&self, site: Site) -> NodeId {
        self.nodes[site]
    }

    pub fn nodes(&self, sites: &[Site]) -> Nodes {
        sites.iter().map(|site| self.nodes[*site]).collect()
    }

    pub fn loads(&self, part: impl Fn(&Load) -> i64) -> Vec<i64> {
        self.loads.iter().map(part).collect()
    }

    pub fn state(&self, site: Site) -> State {
        self.states[site]
    }

    pub fn is_open(&self, site: Site) -> bool {
        self.states[site] == State::Open
    }

    pub fn open(&self) -> impl Iterator<Item = Site> + Clone {
        (0..self.count()).filter(|site| self.is_open(*site))
    }

    /// Whether what it has should stay there.
    pub fn keeps(&self, site: Site) -> bool {
        matches!(self.states[site], State::Open | State::Down)
    }

    pub fn is_gone(&self, site: Site) -> bool {
        matches!(self.states[site], State::Lost | State::Removed)
    }

    pub fn is_any_down(&self) -> bool {
        self.states.contains(&State::Down)
    }

    pub fn has_racks(&self) -> bool {
        self.racks.iter().any(|rack| *rack != 0)
    }

    /// How many of `others` are in the site's rack.
    pub fn crowding(&self, site: Site, others: &[Site]) -> usize {
        let is_near = |other: &&Site| self.racks[**other] == self.racks[site];
        others.iter().filter(is_near).count()
    }

    /// Whether a partition on `held` is in as many racks, as evenly, after one replica has moved.
    pub fn keeps_racks(&self, held: &[Site], from: Site, to: Site) -> bool {
        self.racks[from] == self.racks[to]
            || self.crowding(from, held) == self.crowding(to, held) + 1
    }

    /// Up to `count` sites, each the lowest in `rank` given those before it. `None` rules one out.
    pub fn pick<R: Ord>(
        &self,
        count: usize,
        rank: impl Fn(Site, &[Site]) -> Option<R>,
    ) -> Vec<Site> {
        let mut chosen = Vec::new();
        while chosen.len() < count {
            let left = (0..self.count()).filter(|site| !chosen.contains(site));
            let ranked = left.filter_map(|site| Some((rank(site, &chosen)?, site)));
            let Some((_, best)) = ranked.min() else { break };
            chosen.push(best);
        }
        chosen
    }
}

/// Breaks ties in another way for each partition, so that the partitions of a node that fails pass
/// to many others.
pub fn scatter(turn: usize, site: Site) -> u32 {
    fastrand::Rng::with_seed((turn as u64) << 20 | site as u64).u32(..)
}
