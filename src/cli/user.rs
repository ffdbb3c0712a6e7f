//! `klamm user`.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use serde_json::json;

use super::confirm::Confirmation;
use super::output::{self, Table};
use crate::client::Cluster;
use crate::config::Hidden;
use crate::types::{Mechanism, ScramHash};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Create a user or change its password, which is asked for or read from standard input
    Set { name: String },
    /// List the users that the cluster stores
    List,
    /// Delete a user. Its ACLs stay, and so do the connections on which it has logged in
    Delete {
        name: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

pub async fn run(command: Command, cluster: Cluster, json: bool) -> Result<()> {
    let (name, status) = match command {
        Command::List => return list(&cluster, json).await,
        Command::Set { name } => {
            check_name(&name)?;
            let password = new_password()?;
            for hash in ScramHash::ALL {
                let set = || cluster.change_user(&name, hash, Some(password.reveal()));
                cluster.retrying(set).await?;
            }
            (name, "set")
        }
        Command::Delete { name, confirmation } => {
            let users = cluster.retrying(|| cluster.users()).await?;
            let found = users.into_iter().find(|(user, _)| *user == name);
            let (_, hashes) = found.with_context(|| format!("no user {name:?} is stored"))?;
            confirmation.ask(&format!("delete user {name:?}"))?;
            for hash in hashes {
                cluster.change_user(&name, hash, None).await?;
            }
            (name, "deleted")
        }
    };
    match json {
        true => output::print_json(&json!({ "user": name, "status": status }))?,
        false => output::print(format_args!("User {name:?} is {status}.\n"))?,
    }
    Ok(())
}

/// An ACL's spelling of a user would here be the name of another.
pub(super) fn check_name(name: &str) -> Result<()> {
    ensure!(
        !name.starts_with("User:"),
        "give the user's name without \"User:\""
    );
    Ok(())
}

async fn list(cluster: &Cluster, json: bool) -> Result<()> {
    let (mut table, mut listed) = (Table::new([&"USER", &"CREDENTIALS"]), Vec::new());
    for (name, hashes) in cluster.retrying(|| cluster.users()).await? {
        let mechanisms = Vec::from_iter(hashes.into_iter().map(|it| Mechanism::Scram(it).name()));
        table.row([&name, &mechanisms.join(",")]);
        listed.push(json!({ "user": name, "credentials": mechanisms }));
    }
    match json {
        true => output::print_json(&listed)?,
        false => output::print(table)?,
    }
    Ok(())
}

fn new_password() -> Result<Hidden> {
    if !io::stdin().is_terminal() {
        let text = io::read_to_string(io::stdin()).context("expected text, saved as UTF-8");
        let line = text.and_then(|text| Hidden::from_line(&text));
        return line.context("cannot read a password from standard input");
    }
    let password = Hidden::ask("New password")?;
    ensure!(
        password == Hidden::ask("Once more")?,
        "the passwords differ; nothing was changed"
    );
    Ok(password)
}
