//! Refuses settings that describe a larger cluster. Nodes that ignored them would each run alone,
//! while their clients believed in one cluster.

use super::given::{Given, Notice};
use super::setting::items;
use crate::types::NodeId;

const ROLES: &str = "process.roles";
const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP: &str = "controller.quorum.bootstrap.servers";

pub(super) fn check(given: &Given, node_id: NodeId) -> Result<(), Notice> {
    let refuse = |key, expected: &str| {
        let value = given.text(key);
        let reason =
            format!("{value:?} needs other nodes, and Klamm runs as one: expected {expected}");
        Err(given.refuse(key, reason))
    };
    // No role at all is how Kafka used to say that ZooKeeper is the controller.
    if items(given.text(ROLES)).count() == 1 {
        return refuse(ROLES, "broker,controller");
    }
    let own = format!("{node_id}@");
    if items(given.text(VOTERS)).any(|voter| !voter.starts_with(&own)) {
        return refuse(VOTERS, &format!("only this node, as {own}host:port"));
    }
    if items(given.text(BOOTSTRAP)).count() > 1 {
        return refuse(BOOTSTRAP, "only this node's address");
    }
    Ok(())
}
