//! A directory that this build must not open is left as it is, by every command that takes one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::client::{Process, eventually, klamm};
use crate::fixture;

const COMMANDS: [&str; 4] = [
    "serve --listen 127.0.0.1:0 --http 127.0.0.1:0",
    "check",
    "check --salvage --yes",
    "cluster recover --yes",
];

/// A folder's time shows even a file that was made and removed again.
fn contents(path: &Path) -> Result<BTreeMap<PathBuf, (SystemTime, Vec<u8>)>> {
    let (mut found, mut bytes) = (BTreeMap::new(), Vec::new());
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            found.extend(contents(&entry?.path())?);
        }
    } else {
        bytes = fs::read(path)?;
    }
    found.insert(path.into(), (path.metadata()?.modified()?, bytes));
    Ok(found)
}

fn assert_refused(dir: &Path, reason: &str) -> Result<()> {
    let before = contents(dir)?;
    for line in COMMANDS {
        let output = tempfile::NamedTempFile::new()?;
        let (mut command, file) = (klamm(line), output.as_file());
        command.stdout(file.try_clone()?).stderr(file.try_clone()?);
        let mut process = Process(command.arg("--data-dir").arg(dir).spawn()?);
        let status = eventually(|| process.0.try_wait()?.context("it has started"))?;
        let said = fs::read_to_string(&output)?;
        assert_eq!(status.code(), Some(1), "{line}: {said}");
        assert!(said.contains(reason), "{line}: {said}");
        assert!(contents(dir)? == before, "{line} wrote, and said: {said}");
    }
    Ok(())
}

/// Node 1 of each would give some of the commands work to do.
const FIXTURES: [&str; 2] = ["cluster", "damaged"];

#[test]
fn a_newer_format_is_refused_untouched() -> Result<()> {
    for name in FIXTURES {
        let root = fixture::unpack(name)?;
        let dir = root.path().join("1");
        assert_eq!(fs::read_to_string(dir.join("format"))?, "klamm 1\n");
        fs::write(dir.join("format"), "klamm 2\n")?;
        assert_refused(&dir, "its format is \"klamm 2\"")?;
        // A later format need not have the folders of this one.
        for folder in ["metadata", "checkpoints"] {
            fs::rename(dir.join(folder), dir.join(format!("{folder}.2")))?;
        }
        assert_refused(&dir, "its format is \"klamm 2\"")?;
    }
    Ok(())
}

#[test]
fn newer_metadata_is_refused_before_the_journal_is_replayed() -> Result<()> {
    for name in FIXTURES {
        let root = fixture::unpack(name)?;
        let log = root.path().join("1/metadata/log");
        let mut bytes = fs::read(&log)?;
        assert_eq!(bytes[..12], *b"KLAMMETA\x01\0\0\0");
        bytes[8] = 2;
        fs::write(log, bytes)?;
        assert_refused(&root.path().join("1"), "a newer version of Klamm")?;
    }
    Ok(())
}

#[test]
fn another_programs_directory_is_refused_untouched() -> Result<()> {
    for (file, reason) in [
        ("meta.properties", "it holds Apache Kafka's data"),
        ("format", "\"format\", which is not Klamm's"),
        ("metadata/log", "\"metadata\", which is not Klamm's"),
        ("metadata", "\"metadata\", which is not Klamm's"),
        ("journal/0", "\"journal\", which is not Klamm's"),
        ("checkpoints/1", "\"checkpoints\", which is not Klamm's"),
        ("trash/1", "\"trash\", which is not Klamm's"),
        ("photos-2024/1", "\"photos-2024\", which is not Klamm's"),
    ] {
        let dir = tempfile::tempdir()?;
        let path = dir.path().join(file);
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, "another program's")?;
        assert_refused(dir.path(), reason)?;
    }
    Ok(())
}
