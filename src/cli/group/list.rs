//! Listing groups.

use anyhow::Result;
use clap::Args;

use crate::cli::output::{self, Table, or_dash};
use crate::client::{Cluster, GroupList};
use crate::diagnosis::words::listed;
use crate::operator::groups::{require_whole_list, summarise};

#[derive(Debug, Args)]
pub struct List {
    /// Print only the names, one to a line
    #[arg(short = 'q', long)]
    names: bool,
}

impl List {
    pub async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        let GroupList {
            types: groups,
            offline,
        } = cluster.list_groups().await?;
        let names = groups.keys();
        match (self.names, json) {
            (true, true) => output::print_json(&Vec::from_iter(names))?,
            (true, false) => {
                let lines = names.map(|name| format!("{}\n", output::printable(name)));
                output::print(String::from_iter(lines))?;
            }
            (false, true) => output::print_json(&summarise(cluster, groups).await?)?,
            (false, false) => {
                let mut table = Table::new([&"GROUP", &"TYPE", &"STATE", &"MEMBERS", &"LAG"]);
                let groups = summarise(cluster, groups).await?;
                for group in &groups {
                    table.row([
                        &group.name,
                        &group.r#type,
                        &or_dash(group.state.as_ref()),
                        &or_dash(group.members),
                        &or_dash(group.lag),
                    ]);
                }
                output::print(table)?;
                for group in groups.iter().filter(|group| !group.offline.is_empty()) {
                    output::note(format_args!(
                        "warning: the lag of {:?} leaves out what is offline: {}",
                        group.name,
                        listed(group.offline.iter(), ", ")
                    ));
                }
            }
        }
        require_whole_list(&offline)
    }
}
