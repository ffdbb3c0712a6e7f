mod dynamic;
mod groups;
mod images;
mod kafkas;
mod peering;
mod reference;
mod security;
mod sources;

use std::fs;

use clap::Parser;

use super::*;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: ServeArgs,
}

/// Loads as `klamm serve` would. `variables` and `flags` are separated by white space, and an
/// error names the file as `server.properties`.
fn load(file: impl AsRef<[u8]>, variables: &str, flags: &str) -> Result<Settings, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("server.properties");
    fs::write(&path, file).unwrap();
    let words = ["serve", "--config", path.to_str().unwrap()]
        .into_iter()
        .chain(flags.split_whitespace());
    let command = Command::try_parse_from(words).map_err(|error| error.to_string())?;
    let prefix = format!("{}/", folder.path().display());
    Settings::load(&command.args, pairs(variables))
        .map_err(|error| error.to_string().replace(&prefix, ""))
}

/// Reads `key=value key=value`.
fn pairs(text: &str) -> Overrides {
    let pair = |word: &str| {
        word.split_once('=')
            .map(|(key, value)| (key.into(), value.into()))
            .unwrap()
    };
    text.split_whitespace().map(pair).collect()
}

fn settings(text: &str) -> Settings {
    Settings::from_pairs(pairs(text)).unwrap()
}

/// Each listener as `NAME bind advertised`, with `*` for what is left to the broker.
fn listeners(settings: &Settings) -> Vec<String> {
    let show = |listener: &Listener| {
        let host = listener.advertised_host.as_deref().unwrap_or("*");
        let port = listener
            .advertised_port
            .map_or("*".into(), |port| port.to_string());
        format!("{} {} {host}:{port}", listener.name, listener.bind)
    };
    settings.listeners.iter().map(show).collect()
}

fn ignored(settings: &Settings) -> Vec<&str> {
    settings
        .ignored
        .iter()
        .map(|notice| notice.key.as_str())
        .collect()
}
