//! Policies, and the moves between nodes.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::client::{self, Cluster};
use crate::controller::{Arrangement, Outlook, PolicyOutlook};
use crate::diagnosis::words::counted;
use crate::metadata::{Replicas, Syncing};
use crate::types::{ErrorCode, NodeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Automatic,
    Manual,
}

#[derive(Serialize)]
pub struct PolicyRow {
    pub name: String,
    pub pattern: String,
    /// A number, or "all".
    pub replicas: serde_json::Value,
    pub nodes: Option<Vec<NodeId>>,
    pub sync: Mode,
    pub priority: i32,
    pub topics: usize,
    pub waiting: usize,
}

/// Gives an order. If it would lower the number of copies of anything and may not, nothing is done,
/// and the answer completes "this would ...". `action` completes "cannot ...".
pub async fn arrange(
    cluster: &Cluster,
    arrangement: &Arrangement,
    action: &str,
) -> Result<Option<String>> {
    let json = serde_json::to_string(arrangement)?;
    match cluster.arrange(&json, action).await {
        Err(client::Error::Refused { refusal, .. })
            if refusal.code == Arrangement::LOWERS && !arrangement.may_lower =>
        {
            Ok(Some(refusal.message.unwrap_or_default().to_string()))
        }
        outcome => Ok(outcome.map(|()| None)?),
    }
}

pub async fn outlook(cluster: &Cluster) -> Result<Outlook> {
    Ok(serde_json::from_str(&cluster.placement("").await?)?)
}

/// A topic's rule, or for "" the outlook, for a command that also works without: on Kafka, or for
/// a user who may not see it.
pub async fn if_told<T: DeserializeOwned>(cluster: &Cluster, name: &str) -> Result<Option<T>> {
    use ErrorCode::{ClusterAuthorizationFailed, InvalidRequest, TopicAuthorizationFailed};
    match cluster.placement(name).await {
        Err(error)
            if matches!(
                error.code(),
                Some(InvalidRequest | ClusterAuthorizationFailed | TopicAuthorizationFailed)
            ) =>
        {
            Ok(None)
        }
        json => Ok(Some(serde_json::from_str(&json?)?)),
    }
}

/// One line, such as `3 moves under way, 12 planned`.
pub fn summary(outlook: &Outlook) -> String {
    let mut line = match outlook.moving + outlook.planned {
        0 => "No moves are under way".to_owned(),
        _ => format!(
            "{} under way, {} planned",
            counted(outlook.moving as u64, "move"),
            outlook.planned
        ),
    };
    if outlook.waiting > 0 {
        line += &format!("; {} waiting for `klamm policy sync`", outlook.waiting);
    }
    line
}

/// The strongest first.
pub fn policies(outlook: &Outlook) -> Vec<PolicyRow> {
    let row = |it: &PolicyOutlook| {
        let (replicas, nodes) = match &it.policy.replicas {
            Replicas::All => (json!("all"), None),
            Replicas::Count(count) => (json!(count), None),
            Replicas::Nodes(nodes) => (json!(nodes.len()), Some(nodes.clone())),
        };
        PolicyRow {
            name: it.policy.name.clone(),
            pattern: it.policy.pattern.to_string(),
            replicas,
            nodes,
            sync: match it.policy.sync {
                Syncing::Automatic => Mode::Automatic,
                Syncing::Manual | Syncing::Released(_) => Mode::Manual,
            },
            priority: it.policy.priority,
            topics: it.topics,
            waiting: it.waiting,
        }
    };
    outlook.policies.iter().map(row).collect()
}
