//! Making one node the only voter, with no quorum to agree to it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;

use crate::cli::check::open_existing;
use crate::cli::confirm::Confirmation;
use crate::cli::output;
use crate::controller::{LOG_PATH, Survivor};
use crate::diagnosis::words::listed;

#[derive(Debug, Args)]
pub struct Recover {
    /// The directory of the surviving node whose log goes furthest. No broker may be using it
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,

    #[command(flatten)]
    confirmation: Confirmation,
}

impl Recover {
    pub fn run(self, json: bool) -> Result<()> {
        let survivor = (self.open()).with_context(|| {
            format!("cannot use the data directory {}", self.data_dir.display())
        })?;
        let node = survivor.node();
        ensure!(
            survivor.voters() != [node],
            "node {node} is the only voter already, so starting it is enough"
        );
        output::note(warning(&survivor));
        (self.confirmation).ask(&format!("make node {node} the cluster's only voter"))?;
        (survivor.take_over()).with_context(|| format!("cannot write {LOG_PATH}"))?;
        match json {
            true => output::print_json(&json!({ "voters": [node] }))?,
            false => output::print(format_args!(
                "Node {node} is the only voter. Start it, then the other survivors, and then \
                 replace or remove the nodes that are lost.\n"
            ))?,
        }
        Ok(())
    }

    fn open(&self) -> Result<Survivor> {
        let disk = open_existing(&self.data_dir)?;
        ensure!(
            self.data_dir.join(LOG_PATH).exists(),
            "it has no {LOG_PATH}"
        );
        Survivor::open(disk)?.context("it has never been part of a cluster")
    }
}

fn warning(survivor: &Survivor) -> String {
    let (node, image, (term, index)) = (survivor.node(), survivor.image(), survivor.log_end());
    let mut elsewhere = Vec::new();
    for topic in image.topics() {
        let lacking = topic
            .partitions_by_id()
            .filter(|(_, it)| !it.is_complete_on(node));
        elsewhere.extend(lacking.map(|(id, _)| format!("{}-{}", topic.name, id.index)));
    }
    let elsewhere = match elsewhere.is_empty() {
        true => String::new(),
        false => format!(
            "- Partitions that have no whole copy here, unless another survivor has one: {}.\n",
            listed(elsewhere.iter(), ", ")
        ),
    };
    format!(
        "Node {node} has the metadata up to term {term}, entry {index}. The voters were: {}.\n\
         Of several survivors, use the one with the highest term, and then the highest entry.\n\
         \n\
         What may be lost:\n\
         - Every change that this node had not heard of. A topic created since then is deleted, \
         with its records.\n\
         - Records acknowledged since then, if this node had fallen out of sync.\n\
         {elsewhere}\n\
         Stop every node first. Old voters that still run could go on as a second cluster.",
        listed(survivor.voters().iter(), ", "),
    )
}
