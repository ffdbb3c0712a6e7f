//! The cluster's nodes, and how close it is to an outage.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde::Serialize;

use super::placement::{if_told, summary};
use crate::client::{Cluster, Listed, Placed, Quorum};
use crate::controller::Outlook;
use crate::diagnosis::words::listed;
use crate::types::ErrorCode;

#[derive(Serialize)]
pub struct Status {
    pub cluster_id: String,
    /// `None` without a quorum.
    pub controller: Option<i32>,
    pub nodes: Vec<Node>,
    /// How many more nodes, whichever they are, can fail with every partition taking records.
    pub failures_tolerated: usize,
    /// A line on the moves, unless there are none.
    pub moves: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Node {
    pub id: i32,
    pub address: String,
    pub rack: Option<String>,
    pub up: bool,
    pub draining: bool,
    pub lost: bool,
    pub votes: Option<bool>,
    pub leads: usize,
    pub replicas: usize,
    pub in_sync: usize,
}

/// `address_of` is for a caller that does not reach the nodes where their clients do.
pub async fn status(
    cluster: &Cluster,
    address_of: impl Fn(i32) -> Option<String>,
) -> Result<Status> {
    let quorum = match cluster.quorum().await {
        Err(error) if error.code() == Some(ErrorCode::RequestTimedOut) => None,
        outcome => Some(outcome?),
    };
    let (cluster_id, mut nodes) = cluster.nodes().await?;
    for node in &mut nodes {
        if let Some(address) = address_of(node.id) {
            node.address = address;
        }
    }
    let partitions = cluster.partitions().await?;
    let mut topics = Vec::from_iter(partitions.iter().map(|it| it.topic.as_str()));
    topics.dedup();
    let values = cluster
        .topic_values(&topics, ["min.insync.replicas"])
        .await?;
    let min_isrs = (values.into_iter())
        .filter_map(|(topic, [value])| Some((topic, value?.parse().ok()?)))
        .collect();
    let mut status = Status::new(cluster_id, nodes, quorum.as_ref(), &partitions, &min_isrs);
    if let Some(outlook) = if_told::<Outlook>(cluster, "").await? {
        for node in &mut status.nodes {
            node.draining = outlook.draining.iter().any(|it| it.node.0 == node.id);
            node.lost = outlook.lost.iter().any(|it| it.0 == node.id);
        }
        let any = outlook.moving + outlook.planned + outlook.waiting > 0;
        status.moves = any.then(|| summary(&outlook));
    }
    Ok(status)
}

impl Status {
    fn new(
        cluster_id: String,
        nodes: Vec<Listed>,
        quorum: Option<&Quorum>,
        partitions: &[Placed],
        min_isrs: &HashMap<String, usize>,
    ) -> Self {
        let nodes: Vec<_> = (nodes
            .into_iter()
            .map(|it| Node::new(it, quorum, partitions)))
        .collect();
        let spare_copies = |partition: &Placed| {
            let replicas = partition.replicas.len();
            let needed = min_isrs.get(&partition.topic).unwrap_or(&1);
            partition.isr.len().checked_sub(replicas.min(*needed))
        };
        let spare_votes = quorum.and_then(|quorum| {
            let running = nodes.iter().filter(|it| it.up && it.votes == Some(true));
            running.count().checked_sub(quorum.voters.len() / 2 + 1)
        });

        let mut warnings = Vec::new();
        match spare_votes {
            None => warnings.push(
                "There is no controller, since most voters are down or out of reach. Nothing can \
                 change or fail over, and what is shown here may be out of date."
                    .to_owned(),
            ),
            Some(0) => warnings.push("The loss of one voter would leave no controller.".to_owned()),
            Some(_) => {}
        }
        let mut addresses = BTreeSet::new();
        if let Some(twin) = (nodes.iter()).find(|it| it.up && !addresses.insert(&it.address)) {
            warnings.push(format!(
                "Several nodes tell clients to connect to {}. Give each its own --listen or \
                 --advertise.",
                twin.address
            ));
        }
        let mut warn = |trouble: &str, has_it: &dyn Fn(&Placed) -> bool| {
            let those: Vec<_> = partitions.iter().filter(|it| has_it(it)).collect();
            if !those.is_empty() {
                warnings.push(format!("{trouble}: {}.", listed(those.iter(), ", ")));
            }
        };
        warn("No leader", &|it| it.leader.is_none());
        warn("Too few replicas in sync to take records", &|it| {
            it.leader.is_some() && spare_copies(it).is_none()
        });
        warn("The loss of one node would stop writes", &|it| {
            spare_copies(it) == Some(0)
        });
        let spares = partitions.iter().map(spare_copies).chain([spare_votes]);
        Self {
            cluster_id,
            controller: quorum.map(|quorum| quorum.leader),
            failures_tolerated: spares.min().flatten().unwrap_or(0),
            nodes,
            moves: None,
            warnings,
        }
    }
}

impl Node {
    fn new(listed: Listed, quorum: Option<&Quorum>, partitions: &[Placed]) -> Self {
        let id = listed.id;
        let count = |has: &dyn Fn(&Placed) -> bool| partitions.iter().filter(|it| has(it)).count();
        Self {
            id,
            address: listed.address,
            rack: listed.rack,
            up: !listed.is_fenced,
            draining: false,
            lost: false,
            votes: quorum.map(|quorum| quorum.voters.contains(&id)),
            leads: count(&|it| it.leader == Some(id)),
            replicas: count(&|it| it.replicas.contains(&id)),
            in_sync: count(&|it| it.isr.contains(&id)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_nodes_that_share_an_address_are_warned_of() {
        for is_fenced in [false, true] {
            let node = |id| Listed {
                id,
                address: "127.0.0.1:9092".into(),
                rack: None,
                is_fenced: is_fenced && id == 1,
            };
            let nodes = vec![node(1), node(2)];
            let status = Status::new("c".into(), nodes, None, &[], &HashMap::new());
            assert_eq!(status.warnings.concat().contains("--advertise"), !is_fenced);
        }
    }

    #[test]
    fn the_weakest_of_the_quorum_and_the_partitions_counts() {
        for (voters, down, replicas, min_isr, want, warned) in [
            (5, 0, 5, 2, 2, 0),
            (5, 0, 3, 2, 1, 0),
            (5, 0, 3, 1, 2, 0),
            (3, 0, 2, 1, 1, 0),
            (3, 0, 1, 2, 0, 1),
            (1, 0, 3, 2, 0, 1),
            (3, 1, 3, 2, 0, 2),
            (5, 1, 3, 3, 0, 1),
            (0, 2, 3, 2, 0, 2),
        ] {
            let node = |id| Listed {
                id,
                address: format!("{id}:9092"),
                rack: None,
                is_fenced: id <= down,
            };
            let quorum = (voters > 0).then(|| Quorum {
                leader: voters,
                voters: (1..=voters).collect(),
            });
            let partition = Placed {
                topic: "t".into(),
                index: 0,
                leader: Some(replicas),
                replicas: (1..=replicas).collect(),
                isr: (down + 1..=replicas).collect(),
            };
            let min_isrs = HashMap::from([("t".into(), min_isr)]);
            let nodes = (1..=5).map(node).collect();
            let status = Status::new("c".into(), nodes, quorum.as_ref(), &[partition], &min_isrs);
            let got = (status.failures_tolerated, status.warnings.len());
            assert_eq!(got, (want, warned), "{:?}", status.warnings);
        }
    }
}
