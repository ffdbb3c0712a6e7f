//! The names in a data directory.
//!
//! ```text
//! format                              the version of everything here
//! journal/N                           recycled files of commit rounds
//! journal/reserve                     space held back for a full disk; it has no content
//! checkpoints/N                       the logs' bounds, segments, epochs and producers
//! trash/N                             files and folders on their way out
//! damaged/N/                          what a salvage found, kept for the operator
//! metadata/                           the controller's
//! TOPIC-PARTITION/BASE.log            a segment: Kafka's batches, end to end
//! TOPIC-PARTITION/BASE.VERSION.marks  its index; each compaction raises VERSION
//! TOPIC-PARTITION/BASE.VERSION.next   a compacted segment, until a checkpoint adopts it
//! TOPIC-PARTITION/LAST.aborts         aborted transactions, up to the marker at offset LAST
//! ```
//!
//! A truncation writes over nothing, since a crash may yet undo it. It begins a new era of the log,
//! whose files have `.eERA` after their offset.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::{Fault, OpenError, if_present};
use crate::env::{Disk, replace_file};
use crate::types::Offset;

pub const ROOT: &str = "";
pub const JOURNAL: &str = "journal";
pub const RESERVE: &str = "journal/reserve";
pub const CHECKPOINTS: &str = "checkpoints";
pub const TRASH: &str = "trash";
pub const DAMAGED: &str = "damaged";
pub const METADATA: &str = "metadata";
pub const METADATA_LOG: &str = "metadata/log";

const OWN_FOLDERS: [&str; 3] = [JOURNAL, CHECKPOINTS, TRASH];
const FORMAT_FILE: &str = "format";
/// Any change to what is stored raises this: it is all that stops an older build from misreading.
const FORMAT: &str = "klamm 1";

/// How often a log has been truncated or reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Era(pub u32);

impl Era {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// What the name of a file in a log's folder begins with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stem {
    pub offset: Offset,
    pub era: Era,
}

impl fmt::Display for Stem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.offset.0, self.era.0) {
            (offset, 0) => write!(f, "{offset:020}"),
            (offset, era) => write!(f, "{offset:020}.e{era}"),
        }
    }
}

/// One of the files in a log's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SegmentFile {
    Log,
    Index { version: u32 },
    Compacted { version: u32 },
    Aborts,
}

impl SegmentFile {
    pub fn path(self, folder: &str, stem: Stem) -> PathBuf {
        PathBuf::from(match self {
            Self::Log => format!("{folder}/{stem}.log"),
            Self::Aborts => format!("{folder}/{stem}.aborts"),
            Self::Index { version } => format!("{folder}/{stem}.{version}.marks"),
            Self::Compacted { version } => format!("{folder}/{stem}.{version}.next"),
        })
    }

    /// `None` for a name that is not ours.
    pub fn parse(name: &str) -> Option<(Stem, Self)> {
        let (offset, rest) = name.split_once('.')?;
        let (era, kind) = match rest.strip_prefix('e') {
            Some(rest) => rest.split_once('.')?,
            None => ("0", rest),
        };
        let kind = match kind.split_once('.') {
            None if kind == "log" => Self::Log,
            None if kind == "aborts" => Self::Aborts,
            Some((version, "marks")) => Self::Index {
                version: version.parse().ok()?,
            },
            Some((version, "next")) => Self::Compacted {
                version: version.parse().ok()?,
            },
            _ => return None,
        };
        let (offset, era) = (Offset(offset.parse().ok()?), Era(era.parse().ok()?));
        Some((Stem { offset, era }, kind))
    }
}

pub fn numbered(dir: &str, number: u64) -> PathBuf {
    Path::new(dir).join(number.to_string())
}

/// The numbers that name entries in `dir`, ascending.
pub fn numbers_in(disk: &dyn Disk, dir: &str) -> std::io::Result<Vec<u64>> {
    let names = disk.list(Path::new(dir))?;
    let mut numbers: Vec<u64> = names.iter().flat_map(|name| name.parse()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// Whether a name at the root could be a partition's folder.
pub fn is_partition_folder(name: &str) -> bool {
    name.rsplit_once('-')
        .is_some_and(|(_, index)| index.parse::<u32>().is_ok())
}

/// Whether `disk` holds a data directory. One that this version must not open is an error.
pub fn is_claimed(disk: &dyn Disk) -> Result<bool, OpenError> {
    let format = if_present(disk.read(Path::new(FORMAT_FILE)))?;
    let format = format.map(|format| String::from_utf8_lossy(&format).trim().to_owned());
    let names = disk.list(Path::new(ROOT))?;
    let has = |name: &str| names.iter().any(|it| it == name);
    let is_empty = |name: &str| (disk.list(Path::new(name))).is_ok_and(|in_it| in_it.is_empty());
    let looks_ours = OWN_FOLDERS.into_iter().all(has) && !is_empty(CHECKPOINTS);
    let names_version = |format: &str| {
        let version = format.strip_prefix("klamm ");
        version.is_some_and(|it| it.parse::<u32>().is_ok())
    };
    match format {
        Some(format) if format == FORMAT => Ok(true),
        Some(format) if names_version(&format) => Err(OpenError::UnknownFormat(format)),
        _ if looks_ours => Err(OpenError::FormatLost(FORMAT)),
        Some(_) => Err(OpenError::Foreign(FORMAT_FILE.into())),
        None if has("meta.properties") => Err(OpenError::KafkaData),
        None => {
            // We would take these for our own, and might delete them.
            let at_risk = |name: &String| {
                let is_reserved = OWN_FOLDERS.contains(&&**name) || name == METADATA;
                is_partition_folder(name) || is_reserved && !is_empty(name)
            };
            let foreign = names.into_iter().find(at_risk);
            foreign.map_or(Ok(false), |name| Err(OpenError::Foreign(name)))
        }
    }
}

/// Checks the format of a data directory, or claims a new one. Anything else is left untouched.
pub fn claim(disk: &dyn Disk) -> Result<(), OpenError> {
    if !is_claimed(disk)? {
        let line = format!("{FORMAT}\n");
        replace_file(disk, Path::new(FORMAT_FILE), line.as_bytes())?;
    }
    for dir in OWN_FOLDERS {
        disk.create_dir(Path::new(dir))?;
    }
    // A killed process may have named files here that a power cut could still take back.
    let folders = [ROOT, JOURNAL, CHECKPOINTS].map(PathBuf::from);
    Ok(disk.sync_paths(&folders).map_err(Fault::Sync)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_a_logs_files_are_pinned() {
        for (era, kind, ending) in [
            (0, SegmentFile::Log, "log"),
            (0, SegmentFile::Compacted { version: 2 }, "2.next"),
            (3, SegmentFile::Log, "e3.log"),
            (3, SegmentFile::Aborts, "e3.aborts"),
            (3, SegmentFile::Index { version: 2 }, "e3.2.marks"),
            (3, SegmentFile::Compacted { version: 2 }, "e3.2.next"),
        ] {
            let (offset, era) = (Offset(17), Era(era));
            let (stem, name) = (Stem { offset, era }, format!("{:020}.{ending}", 17));
            assert_eq!(kind.path("t-0", stem), Path::new("t-0").join(&name));
            assert_eq!(SegmentFile::parse(&name), Some((stem, kind)));
        }
    }
}
