//! The archives, and the settings that nodes both write and open them with.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

/// Each prefixes a whole set of names. The old set is in checkpoints, segments and the metadata's
/// snapshot, and the new one only in the journal and the metadata's log.
pub const AGES: [&str; 2] = ["old", "new"];

pub const PASSWORD: &str = "not-a-secret";

/// The second listener turns ACLs on. Sessions last, so that a slow machine loses no member.
pub const SETTINGS: [(&str, &str); 6] = [
    ("klamm.http.listen", "127.0.0.1:0"),
    ("super.users", "User:ANONYMOUS"),
    ("group.consumer.session.timeout.ms", "1800000"),
    ("group.consumer.max.session.timeout.ms", "1800000"),
    ("group.share.session.timeout.ms", "1800000"),
    ("group.share.max.session.timeout.ms", "1800000"),
];

pub fn listeners(port: u16) -> String {
    format!("PLAINTEXT://127.0.0.1:{port},SASL_PLAINTEXT://127.0.0.1:0")
}

/// For the nodes whose directories are in `root`.
pub fn peering(root: &Path, own: &str, join: &[String]) -> Result<Vec<(&'static str, String)>> {
    let secret = root.join("secret");
    if !secret.exists() {
        fs::write(&secret, PASSWORD.repeat(3))?;
    }
    Ok(vec![
        ("klamm.peer.listen", own.into()),
        ("klamm.peer.join", join.join(",")),
        ("klamm.peer.secret.file", secret.display().to_string()),
    ])
}

pub fn path(file: &str) -> PathBuf {
    (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format/1")).join(file)
}

/// Each node's directory is named by its id.
pub fn unpack(name: &str) -> Result<TempDir> {
    let root = tempfile::tempdir()?;
    let mut tar = Command::new("tar");
    tar.arg("-xmzf").arg(path(&format!("{name}.tar.gz")));
    ensure!(tar.current_dir(&root).status()?.success());
    Ok(root)
}

/// Takes GNU tar. The reserve has no content, and a node makes it again.
pub fn pack(name: &str, root: &Path, nodes: &[&str]) -> Result<()> {
    let mut tar = Command::new("tar");
    tar.args(["--sort=name", "--mtime=@0", "--exclude=journal/reserve"]);
    tar.args(["--owner=0", "--group=0", "--numeric-owner"]);
    tar.arg("-czf").arg(path(&format!("{name}.tar.gz")));
    ensure!(tar.args(nodes).current_dir(root).status()?.success());
    Ok(())
}
