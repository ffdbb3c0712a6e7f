//! Giving a share group its dead letters back.

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use super::unknown;
use crate::cli::confirm::Confirmation;
use crate::cli::output::{self, counted};
use crate::client::Cluster;
use crate::protocol::share_tags::{self, Cursor, Redriven};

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
        let group = cluster.describe_group(id).await?;
        ensure!(
            group.ok_or_else(|| unknown(id))?.is_share_group(),
            "group {id:?} is not a share group, and only those have dead letters"
        );
        for topic in &self.topic {
            cluster.retrying(|| cluster.topic(topic)).await?;
        }
        if !dry_run {
            (self.confirmation).ask(&format!("deliver the dead letters of group {id:?} again"))?;
        }
        let (mut total, mut next) = (Redriven::default(), Some(Cursor::default()));
        while let Some(from) = next {
            let topics = self.topic.clone();
            let step = share_tags::Redrive {
                topics,
                dry_run,
                from,
            };
            let redriven = cluster.redrive(id, &step).await?;
            total.include(redriven);
            next = redriven.next;
        }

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
        ensure!(
            !total.is_full,
            "the group can keep no more unfinished records; run this again once its lag has fallen"
        );
        Ok(())
    }
}
