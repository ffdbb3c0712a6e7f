//! What the commands for policies, drains and replica counts share.

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::confirm::Confirmation;
use super::output;
use crate::client::{self, Cluster};
use crate::controller::{Arrangement, Order, Outlook};
use crate::types::ErrorCode;

/// Gives the order, and asks first if it lowers the number of copies of anything. `action`
/// completes "cannot ...".
pub async fn arrange(
    cluster: &Cluster,
    order: Order,
    confirmation: Confirmation,
    action: &str,
) -> Result<()> {
    let mut arrangement = Arrangement {
        order,
        may_lower: false,
    };
    let json = serde_json::to_string(&arrangement)?;
    let lowering = match cluster.arrange(&json, action).await {
        Err(client::Error::Refused { refusal, .. }) if refusal.code == Arrangement::LOWERS => {
            refusal.message.unwrap_or_default()
        }
        outcome => return Ok(outcome?),
    };
    confirmation.ask(&lowering)?;
    arrangement.may_lower = true;
    let json = serde_json::to_string(&arrangement)?;
    cluster.arrange(&json, action).await?;
    if confirmation.is_given() {
        output::note(format_args!("This will {lowering}."));
    }
    Ok(())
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
            output::counted(outlook.moving as u64, "move"),
            outlook.planned
        ),
    };
    if outlook.waiting > 0 {
        line += &format!("; {} waiting for `klamm policy sync`", outlook.waiting);
    }
    line
}
