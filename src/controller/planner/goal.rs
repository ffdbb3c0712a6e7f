//! How many replicas a topic should have, and where they may be.

use crate::config::Settings;
use crate::metadata::{Image, Policy, Replicas, Topic};
use crate::types::NodeId;

/// It does not hold for the partitions that were assigned explicitly.
#[derive(Clone, Copy, Debug)]
pub struct Goal<'a> {
    /// May be more than there are nodes, and is then met as they join.
    pub count: usize,
    /// The only nodes that should have them.
    pub nodes: Option<&'a [NodeId]>,
    pub policy: Option<&'a Policy>,
}

impl<'a> Goal<'a> {
    pub fn of(topic: &Topic, image: &'a Image, settings: &Settings) -> Self {
        let default =
            (topic.default_replicas).then(|| default_replicas(&topic.name, image, settings));
        let own = usize::from(topic.replicas).max(default.unwrap_or(0));
        Self::new(&topic.name, own, image)
    }

    /// For a topic that has `own` replicas unless a policy says otherwise.
    pub fn new(topic: &str, own: usize, image: &'a Image) -> Self {
        let policy = image.policy_of(topic);
        let (count, nodes) = match policy.map(|policy| &policy.replicas) {
            None => (own, None),
            Some(Replicas::All) => (staying_nodes(image), None),
            Some(Replicas::Count(count)) => (usize::from(*count), None),
            Some(Replicas::Nodes(nodes)) => (nodes.len(), Some(nodes.as_slice())),
        };
        // The operator has agreed that a drain drops the copies that have nowhere to go. A node
        // that was removed keeps its place instead, so that `min.insync.replicas` does not fall.
        let drops = nodes.is_none() && image.brokers().any(|it| it.is_draining);
        let most = if drops { staying_nodes(image) } else { count };
        Self {
            count: count.min(most).max(1),
            nodes,
            policy,
        }
    }

    pub fn allows(&self, node: NodeId) -> bool {
        self.nodes.is_none_or(|nodes| nodes.contains(&node))
    }
}

/// How many replicas a topic that takes the default should have in the cluster as it is.
pub fn default_replicas(topic: &str, image: &Image, settings: &Settings) -> usize {
    (settings.replicas_of(topic).unwrap_or(3)).min(staying_nodes(image))
}

/// How many nodes are not being drained, whether or not they are up.
pub fn staying_nodes(image: &Image) -> usize {
    image.brokers().filter(|it| !it.is_draining).count()
}
