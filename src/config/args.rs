//! The flags of `klamm serve`, which are short forms of settings.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;

use super::given::{Given, Notice, Origin};
use super::listeners::Address;

const SET: Origin = Origin::Flag("--set");

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ServeArgs {
    /// Where to keep data [default: ./klamm-data]
    #[arg(long, value_name = "DIR", value_parser = NonEmptyStringValueParser::new())]
    pub data_dir: Option<String>,

    /// Where to serve Kafka clients [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT")]
    pub listen: Option<Address>,

    /// The address that clients are told to use, if it is not the one they reached
    #[arg(long, value_name = "HOST:PORT")]
    pub advertise: Option<Address>,

    /// Where to serve metrics and health checks [default: 127.0.0.1:9644]
    #[arg(long, value_name = "HOST:PORT")]
    pub http: Option<Address>,

    /// A file of settings, such as Kafka's server.properties; may be repeated, and later files win
    #[arg(long, value_name = "FILE")]
    pub config: Vec<PathBuf>,

    /// Any setting, under Kafka's name for it; may be repeated
    // It takes stray words too, and `read` checks them: clap would quote them, and they may be secret.
    #[arg(long, value_name = "KEY=VALUE", num_args = 1..)]
    pub set: Vec<String>,

    /// Keep nothing once the node stops, for tests
    #[arg(long, conflicts_with = "data_dir")]
    pub ephemeral: bool,

    /// This node's id [default: 1]
    #[arg(long, value_name = "N")]
    pub node_id: Option<i32>,

    /// Where to listen for the other nodes of a cluster
    #[arg(long, value_name = "HOST:PORT")]
    pub peer_listen: Option<Address>,

    /// The address that the other nodes are told to use, if it is not that one
    #[arg(long, value_name = "HOST:PORT")]
    pub peer_advertise: Option<Address>,

    /// The peer addresses of all the nodes of a new cluster, or of some of a running one
    #[arg(long, value_name = "HOST:PORT,...")]
    pub join: Option<String>,

    /// A file with the secret that the nodes of a cluster share
    #[arg(long, value_name = "FILE", value_parser = NonEmptyStringValueParser::new())]
    pub secret_file: Option<String>,

    /// How log lines are written: text or json [default: text]
    #[arg(long, value_name = "FORMAT")]
    pub log_format: Option<String>,
}

impl ServeArgs {
    pub(super) fn read(&self, given: &mut Given) -> Result<(), Notice> {
        for (place, word) in (1..).zip(&self.set) {
            let (key, value) = key_and_value(word).ok_or_else(|| Notice {
                key: format!("value {place}"),
                origin: SET,
                reason: "expected KEY=VALUE. It is not shown, since it may be a password".into(),
            })?;
            given.set(key, value, SET);
        }
        let listener = |address: &Address| format!("PLAINTEXT://{address}");
        let flags = [
            ("--data-dir", "log.dirs", self.data_dir.clone()),
            // Whoever names a directory wants the data kept, whatever a weaker source says.
            (
                "--data-dir",
                "klamm.ephemeral",
                self.data_dir.as_ref().map(|_| "false".into()),
            ),
            ("--listen", "listeners", self.listen.as_ref().map(listener)),
            (
                "--advertise",
                "advertised.listeners",
                self.advertise.as_ref().map(listener),
            ),
            (
                "--http",
                "klamm.http.listen",
                self.http.as_ref().map(Address::to_string),
            ),
            (
                "--ephemeral",
                "klamm.ephemeral",
                self.ephemeral.then(|| "true".into()),
            ),
            (
                "--node-id",
                "node.id",
                self.node_id.map(|id| id.to_string()),
            ),
            (
                "--peer-listen",
                "klamm.peer.listen",
                self.peer_listen.as_ref().map(Address::to_string),
            ),
            (
                "--peer-advertise",
                "klamm.peer.advertise",
                self.peer_advertise.as_ref().map(Address::to_string),
            ),
            ("--join", "klamm.peer.join", self.join.clone()),
            (
                "--secret-file",
                "klamm.peer.secret.file",
                self.secret_file.clone(),
            ),
            ("--log-format", "klamm.log.format", self.log_format.clone()),
        ];
        for (flag, key, value) in flags {
            if let Some(value) = value {
                given.set(key, &value, Origin::Flag(flag));
            }
        }
        Ok(())
    }
}

/// With another mark after its key, a value's own `=` would make a key of most of it.
fn key_and_value(word: &str) -> Option<(&str, &str)> {
    let (key, value) = word.split_once('=')?;
    let is_spelling = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    let key = Some(key.trim()).filter(|key| !key.is_empty() && key.chars().all(is_spelling))?;
    Some((key, value))
}
