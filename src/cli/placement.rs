//! What the commands for policies, drains and replica counts share.

use anyhow::Result;

use super::confirm::Confirmation;
use super::output;
use crate::client::Cluster;
use crate::controller::{Arrangement, Order};
use crate::operator::placement;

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
    let Some(lowering) = placement::arrange(cluster, &arrangement, action).await? else {
        return Ok(());
    };
    confirmation.ask(&lowering)?;
    arrangement.may_lower = true;
    placement::arrange(cluster, &arrangement, action).await?;
    if confirmation.is_given() {
        output::note(format_args!("This will {lowering}."));
    }
    Ok(())
}
