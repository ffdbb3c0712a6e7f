//! What the whole cluster is using, put together from what each node says.

use serde::{Deserialize, Serialize};

use super::Flow;
use super::clients::{ClientUsage, keep_busiest};
use super::diagnosis::{Finding, HISTORY_SECONDS, MINUTE, Second, WINDOW_SECONDS};
use super::diagnosis::{average, diagnose};
use super::throughput::rate_of;
use crate::config::{Split, ThroughputLimit};
use crate::types::NodeId;

/// One node's part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Usage {
    /// `None` while there is no throughput limit.
    pub(super) flows: Option<[FlowUsage; 2]>,
    pub clients: Vec<ClientUsage>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FlowUsage {
    pub share: f64,
    /// The newest first, which is not over yet.
    pub seconds: Vec<Second>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub throughput: Option<LimitStatus>,
    /// Those that use the most of their quotas, the fullest first.
    pub clients: Vec<ClientUsage>,
    /// The nodes that did not answer, whose traffic is missing.
    pub silent_nodes: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitStatus {
    pub messages_per_second: u64,
    pub split: Split,
    pub flows: [FlowStatus; 2],
}

/// Rates are in messages a second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowStatus {
    pub flow: Flow,
    pub limit: f64,
    pub last_10_seconds: f64,
    pub last_minute: f64,
    pub throttled: Option<Finding>,
    pub nodes: Vec<NodeFlow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeFlow {
    pub node: NodeId,
    pub share: f64,
    pub last_10_seconds: f64,
}

impl Status {
    pub fn new(limit: Option<ThroughputLimit>, answers: Vec<(NodeId, Option<Usage>)>) -> Self {
        let (mut flows, mut clients, mut silent_nodes) = (Vec::new(), Vec::new(), Vec::new());
        for (node, usage) in answers {
            let Some(usage) = usage else {
                silent_nodes.push(node);
                continue;
            };
            flows.extend(usage.flows.map(|flows| (node, flows)));
            clients.extend(usage.clients);
        }
        keep_busiest(&mut clients);
        Self {
            throughput: limit.map(|limit| LimitStatus::new(limit, &flows)),
            clients,
            silent_nodes,
        }
    }
}

impl LimitStatus {
    fn new(limit: ThroughputLimit, nodes: &[(NodeId, [FlowUsage; 2])]) -> Self {
        // Seconds are matched by their age, so the nodes' clocks need not agree.
        let history = Flow::ALL.map(|flow| {
            let mut sums = vec![Second::default(); HISTORY_SECONDS];
            for (_, flows) in nodes {
                for (sum, second) in sums.iter_mut().zip(&flows[flow as usize].seconds) {
                    sum.records += second.records;
                    sum.messages += second.messages;
                    sum.throttled |= second.throttled;
                }
            }
            sums
        });
        let last = |span, seconds: &[Second]| seconds.get(1..=span).map_or(0.0, average);
        let flows = Flow::ALL.map(|flow| {
            let on_node = |(node, flows): &(NodeId, [FlowUsage; 2])| NodeFlow {
                node: *node,
                share: flows[flow as usize].share,
                last_10_seconds: last(WINDOW_SECONDS, &flows[flow as usize].seconds),
            };
            FlowStatus {
                flow,
                limit: rate_of(limit, flow),
                last_10_seconds: last(WINDOW_SECONDS, &history[flow as usize]),
                last_minute: last(MINUTE, &history[flow as usize]),
                throttled: diagnose(limit, flow, &history),
                nodes: nodes.iter().map(on_node).collect(),
            }
        });
        Self {
            messages_per_second: limit.messages_per_second,
            split: limit.split,
            flows,
        }
    }
}
