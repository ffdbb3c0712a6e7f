//! How the controller divides the throughput limit among the nodes. This is a pure core.
//!
//! All figures are fractions of a flow's limit, so it need not know the limit. Nothing here is in
//! the log: a new controller has heard from everyone within a heartbeat.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Flow;
use crate::types::NodeId;

/// A demand or a grant that is older says nothing of the present.
pub const FRESH_TIME: Duration = Duration::from_secs(2);

/// Each node counts as wanting this part of an even share, so that no rate is zero.
const DEMAND_MIN: f64 = 0.02;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Demand {
    /// Of the rate. Debt counts, so a throttled node gains until its clients wait as long as others.
    pub wanted: f64,
    /// Of the window.
    pub used: f64,
    /// Its clients are held back, and may want far more than they show.
    pub is_paced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// Of the rate.
    pub share: f64,
    /// Of the window.
    pub used_by_others: f64,
}

pub type Demands = [Demand; 2];
pub type Grants = [Grant; 2];

#[derive(Debug, Default)]
pub struct Divider {
    heard: BTreeMap<NodeId, (Instant, Demands)>,
}

impl Divider {
    /// Takes one node's demands, and answers with its part of what the `active` nodes may use.
    pub fn divide(
        &mut self,
        node: NodeId,
        demands: Demands,
        active: impl Iterator<Item = NodeId>,
        now: Instant,
    ) -> Grants {
        self.heard.retain(|_, (at, _)| now - *at < FRESH_TIME);
        self.heard.insert(node, (now, demands));
        let others: Vec<_> = active.filter(|other| *other != node).collect();
        let even = 1.0 / (others.len() + 1) as f64;
        // One that is active but unheard may be using what an earlier controller gave it.
        let unheard = Demand {
            wanted: even,
            ..Demand::default()
        };
        Flow::ALL.map(|flow| {
            let of = |node| {
                self.heard
                    .get(node)
                    .map_or(unheard, |it| it.1[flow as usize])
            };
            let own = demands[flow as usize];
            let all = || others.iter().map(of).chain([own]);
            let wanted = |demand: Demand| demand.wanted.max(even * DEMAND_MIN);
            let total: f64 = all().map(wanted).sum();
            // What is left goes to those that are paced, or else wherever traffic may come.
            let of_rest = match all().filter(|it| it.is_paced).count() {
                0 => even,
                paced => f64::from(own.is_paced) / paced as f64,
            };
            Grant {
                share: wanted(own) / total.max(1.0) + (1.0 - total).max(0.0) * of_rest,
                used_by_others: others.iter().map(|other| of(other).used).sum(),
            }
        })
    }
}
