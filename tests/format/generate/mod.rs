//! Writes the archives with this build's binary. Those of a released format are never written again.
//!
//! ```sh
//! cargo test --test format -- --ignored
//! ```
//!
//! It needs GNU tar, and `faketime`: the nodes run a century ahead. Until that day nothing in the
//! archives has aged, so no transaction times out, no retry comes due, and nothing expires.

mod cluster;
mod requests;
mod single;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::client::{Client, Process, Record, eventually, klamm};
use crate::{fixture, stored_types};

/// The metadata keeps the nodes' addresses, and a cluster that is opened tries them. So they are
/// below the ports that the kernel gives to other tests.
const KAFKA_PORTS: u16 = 22_700;
const PEER_PORTS: u16 = 22_710;

#[test]
#[ignore = "it writes the fixtures of a new format"]
fn write_the_fixtures() -> Result<()> {
    // It is written last, so a run that failed can be repeated.
    let last = fixture::path(stored_types::FILE);
    ensure!(
        !last.exists(),
        "{} exists: a new format gets a new folder",
        last.display()
    );
    if std::env::var_os("FAKETIME").is_none() {
        let mut ahead = Command::new("faketime");
        ahead.args(["-m", "--exclude-monotonic", "-f", "+100y"]);
        ahead.arg(std::env::current_exe()?).arg("--ignored");
        ensure!(ahead.status().context("cannot run faketime")?.success());
        return Ok(());
    }
    single::write().context("single")?;
    cluster::write().context("cluster")?;
    write_damaged().context("damaged")?;
    let types = stored_types::declared()?.join("\n") + "\n";
    Ok(fs::write(last, types)?)
}

/// A node whose checkpoint says that its journal lost a record.
fn write_damaged() -> Result<()> {
    let root = tempfile::tempdir()?;
    let node = Serving::start(root.path(), 1, &[])?;
    let client = node.client()?;
    client.run("topic create holed --set retention.ms=-1")?;
    for value in ["first", "spoilt", "third"] {
        client.append("holed", Record::of(value))?;
    }
    node.crash()?;

    let journal = root.path().join("1/journal/0");
    let mut bytes = fs::read(&journal)?;
    let at = find(&bytes, "spoilt").context("the record is not in the journal")?;
    bytes[at] ^= 1;
    fs::write(journal, bytes)?;
    let node = Serving::start(root.path(), 1, &[])?;
    node.client()?;
    node.stop()?;
    fixture::pack("damaged", root.path(), &["1"])
}

fn find(bytes: &[u8], text: &str) -> Option<usize> {
    (bytes.windows(text.len())).position(|window| window == text.as_bytes())
}

fn names_in(dir: &Path) -> Result<Vec<String>> {
    let names = fs::read_dir(dir)?.map(|it| Ok(it?.file_name().display().to_string()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

struct Serving {
    process: Process,
    id: u16,
}

impl Serving {
    fn start(root: &Path, id: u16, more: &[(&str, &str)]) -> Result<Self> {
        let mut command = klamm(&format!("serve --node-id {id} --data-dir {id}"));
        let listeners = fixture::listeners(KAFKA_PORTS + id);
        let own = [
            ("listeners", &*listeners),
            ("klamm.cluster.id", "format-1"),
            ("klamm.log.level", "warn"),
            ("offsets.topic.num.partitions", "2"),
            ("transaction.state.log.num.partitions", "1"),
        ];
        for (key, value) in fixture::SETTINGS.iter().chain(&own).chain(more) {
            command.arg(format!("--set={key}={value}"));
        }
        let process = Process(command.current_dir(root).spawn()?);
        Ok(Self { process, id })
    }

    /// Waits until it serves.
    fn client(&self) -> Result<Client> {
        let client = Client::at((KAFKA_PORTS + self.id).into());
        eventually(|| client.metadata(None)).map(|_| client)
    }

    fn stop(mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.process.0), Signal::TERM)?;
        ensure!(self.process.0.wait()?.success());
        Ok(())
    }

    fn crash(mut self) -> Result<()> {
        ensure!(self.process.0.try_wait()?.is_none(), "it has ended");
        Ok(())
    }
}
