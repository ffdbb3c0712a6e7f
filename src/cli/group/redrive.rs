//! Giving a share group its dead letters back.

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use crate::cli::confirm::Confirmation;
use crate::cli::output::{self, counted};
use crate::client::Cluster;
use crate::operator::shares;

#[derive(Debug, Args)]
pub struct Redrive {
    group: String,

    /// Only records of these topics
    #[arg(short, long, value_delimiter = ',')]
    topic: Vec<String>,

    /// Count the records that would come back, and stop
    #[arg(short = 'n', long)]
    dry_run: bool,

    #[command(flatten)]
    confirmation: Confirmation,
}

impl Redrive {
    pub async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        let (id, dry_run) = (self.group.as_str(), self.dry_run);
        shares::check_redrive(cluster, id, &self.topic).await?;
        if !dry_run {
            (self.confirmation).ask(&format!("deliver the dead letters of group {id:?} again"))?;
        }
        let positions = cluster.share_positions(id).await?;
        let waiting = positions.values().filter_map(|it| it.waiting);
        let unwritten = waiting.map(|it| it.dead).fold(0, u64::saturating_add);
        let total = shares::redrive(cluster, id, &self.topic, dry_run).await?;

        let (records, gone) = (total.records, total.gone);
        if json {
            output::print_json(
                &json!({ "group": id, "records": records, "gone": gone, "applied": !dry_run }),
            )?;
        } else {
            let verb = if dry_run { "Would give" } else { "Gave" };
            let records = counted(records, "record");
            output::print(format_args!("{verb} {records} back to group {id:?}.\n"))?;
        }
        if gone > 0 {
            let letters = counted(gone, "dead letter");
            output::note(format_args!(
                "warning: the records of {letters} are no longer in their topics"
            ));
        }
        if unwritten > 0 {
            let letters = counted(unwritten, "dead letter");
            output::note(format_args!(
                "warning: {letters} had yet to be written; see that the dead-letter topic takes \
                 them, and run this again"
            ));
        }
        ensure!(
            !total.is_full,
            "the group can keep no more unfinished records; run this again once its lag has fallen"
        );
        Ok(())
    }
}
