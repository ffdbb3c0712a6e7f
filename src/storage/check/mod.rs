//! Verifying a data directory that no node is using, and bringing a damaged one back.
//!
//! A check runs the real recovery on an [`overlay`], so what a crash leaves is judged exactly as a
//! start would judge it. It then sifts every segment. [`salvage`] acts on the report.

mod overlay;
mod salvage;
mod transactions;
mod vault;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use overlay::Overlay;
pub use salvage::salvage;
pub use transactions::{Fate, Unsettled};

use super::epochs::Epochs;
use super::error::if_present;
use super::log::{Ledger, Log};
use super::segment::Summary;
use super::sieve::{Flaw, Stretch};
use super::{OpenError, Options, Storage};
use crate::env::{Disk, Mode};
use crate::record::Batch;
use crate::types::{Offset, PartitionId, TRANSACTIONS_TOPIC, Timestamp};

/// How far a log leaps when nothing says where it ended. A journal would have to hold eight
/// records in each of its bytes, at the default size, to have reached further.
const LEAP_OFFSETS: u64 = 1 << 32;

/// The partitions that the metadata knows, each with its topic's name.
pub type Partitions = BTreeMap<PartitionId, Arc<str>>;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// The partitions that have held a record.
    pub partitions: u64,
    pub good_batches: u64,
    pub good_bytes: u64,
    /// Why a node refuses the directory, where a salvage would end that.
    pub refusal: Option<String>,
    /// What only a back-up can put right.
    pub beyond_salvage: Vec<String>,
    pub damaged: Vec<Damaged>,
    /// As [`Storage::metadata_version`].
    #[serde(skip)]
    pub metadata_version: u64,
    #[serde(skip)]
    journal_files: Vec<u64>,
}

/// One damaged partition.
#[derive(Debug, Serialize)]
pub struct Damaged {
    /// `None` if the metadata does not know it.
    pub topic: Option<Arc<str>>,
    pub partition: i32,
    pub folder: String,
    pub problems: Vec<String>,
    /// Ascending.
    pub lost: Vec<Lost>,
    /// Those whose markers may be among what is lost, by producer and offset.
    pub transactions: Vec<Unsettled>,
    /// The offset that its next record gets after a salvage.
    pub next_offset: Offset,
    /// Another node may have its records. A salvage then leaves it offline, to be copied afresh.
    pub has_copy: bool,
    #[serde(skip)]
    pub id: PartitionId,
    #[serde(skip)]
    flawed_segments: Vec<Offset>,
    #[serde(skip)]
    flawed_aborts: Vec<PathBuf>,
    #[serde(skip)]
    in_journal: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Lost {
    pub first: Offset,
    /// `None` if nothing says how many records there were from `first` on, if any.
    pub last: Option<Offset>,
}

impl Report {
    pub fn is_sound(&self) -> bool {
        self.refusal.is_none() && self.beyond_salvage.is_empty() && self.damaged.is_empty()
    }
}

/// Reads everything that storage keeps on `disk`, and changes none of it.
pub fn check(
    disk: &Arc<dyn Disk>,
    partitions: &Partitions,
    now: Timestamp,
) -> Result<Report, OpenError> {
    let overlay = || Arc::new(Overlay::over(disk.clone()));
    let mut report = Report::default();
    // The overlay's rounds are never read, so they need no salt.
    let storage = match Storage::open(overlay(), options(), 0, now) {
        Err(OpenError::Damaged(refusal)) => match force_open(overlay(), partitions, 0, now) {
            Err(OpenError::Damaged(problem)) => {
                report.beyond_salvage.push(problem);
                return Ok(report);
            }
            opened => {
                report.refusal = Some(refusal);
                opened?
            }
        },
        opened => opened?,
    };
    report.metadata_version = storage.metadata_version();
    report.journal_files = storage.journal_files.sizes().to_vec();
    let mut surveyed = Vec::new();
    for log in storage.logs() {
        report.partitions += 1;
        surveyed.push((survey(&storage, &log, partitions, &mut report)?, log));
    }
    // Nobody would end a transaction that its coordinator has forgotten.
    let orphaned = surveyed.iter().any(|(damaged, _)| {
        damaged.topic.as_deref() == Some(TRANSACTIONS_TOPIC) && !damaged.lost.is_empty()
    });
    for (mut damaged, log) in surveyed {
        if orphaned && log.with_transactions(|all| !all.open().is_empty()) {
            let problem =
                format!("transactions are open, and {TRANSACTIONS_TOPIC} has lost records");
            damaged.problems.push(problem);
        }
        if damaged.problems.is_empty() {
            continue;
        }
        if log.state.lock().ledger.transactions.is_some() {
            damaged.transactions = transactions::unsettled(&storage, &log, &damaged, orphaned)?;
        }
        report.damaged.push(damaged);
    }
    (report.damaged).sort_by_key(|damaged| (damaged.topic.clone(), damaged.partition));
    Ok(report)
}

fn options() -> Options {
    Options {
        memory_bytes: 32 << 20,
        ..Options::default()
    }
}

/// Recovers even if the journal has lost rounds that no other accounts for.
fn force_open(
    disk: Arc<dyn Disk>,
    partitions: &Partitions,
    salt: u64,
    now: Timestamp,
) -> Result<Storage, OpenError> {
    let partitions: Vec<PartitionId> = partitions.keys().copied().collect();
    Storage::recover(disk, options(), salt, now, Some(&partitions))
}

/// What is wrong with a log, if anything. Its good batches are counted in `report`.
fn survey(
    storage: &Storage,
    log: &Log,
    partitions: &Partitions,
    report: &mut Report,
) -> io::Result<Damaged> {
    let (ledger, segments) = outline(log);
    let folder = &log.identity().folder;
    let (mut problems, mut gaps, mut flawed_segments) = (Vec::new(), Vec::new(), Vec::new());
    for segment in &segments {
        let flaws = sift(&*storage.disk, folder, segment, &ledger.epochs, |batch| {
            report.good_batches += 1;
            report.good_bytes += batch.bytes().len() as u64;
            Ok(())
        })?;
        flawed_segments.extend((!flaws.is_empty()).then_some(segment.base));
        for flaw in flaws {
            let path = segment.log_path(folder);
            let (path, position, cause) = (path.display(), flaw.position, flaw.cause);
            problems.push(format!("{path}, byte {position}: {cause}"));
            gaps.push(flaw.lost);
        }
    }
    let mut flawed_aborts = Vec::new();
    for (path, problem) in transactions::flawed_aborts(storage, log)? {
        flawed_aborts.push(path);
        problems.push(problem);
    }
    let mut true_end = Some(ledger.end);
    if let Some(loss) = &ledger.loss {
        problems.push(loss.cause.clone());
        true_end = loss.true_end.map(|end| end.max(ledger.end));
        gaps.extend(loss.gaps.iter().cloned());
        gaps.extend(true_end.map(|end| ledger.end..end));
    }
    let mut lost = merged(gaps, ledger.start);
    if true_end.is_none() {
        let (first, last) = (ledger.end, None);
        lost.push(Lost { first, last });
    }
    Ok(Damaged {
        topic: partitions.get(&log.partition).cloned(),
        partition: log.partition.index,
        folder: folder.clone(),
        problems,
        lost,
        transactions: Vec::new(),
        next_offset: true_end.unwrap_or(ledger.end + LEAP_OFFSETS),
        has_copy: false,
        id: log.partition,
        flawed_segments,
        flawed_aborts,
        in_journal: ledger.loss.is_some(),
    })
}

/// A log's ledger, and the segments that hold its records.
fn outline(log: &Log) -> (Ledger, Vec<Summary>) {
    let state = log.state.lock();
    let segments = state.segments_from(state.ledger.start).iter();
    (state.ledger.clone(), segments.map(|s| s.summary).collect())
}

/// Joins the gaps that touch, and leaves out what was deleted anyway.
fn merged(mut gaps: Vec<Range<Offset>>, log_start: Offset) -> Vec<Lost> {
    gaps.sort_by_key(|gap| gap.start);
    gaps.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    let visible = gaps
        .into_iter()
        .map(|gap| gap.start.max(log_start)..gap.end);
    let lost = visible.filter(|gap| !gap.is_empty()).map(|gap| Lost {
        first: gap.start,
        last: Some(Offset(gap.end.0 - 1)),
    });
    lost.collect()
}

/// Gives `keep` the good batches in a segment's file, and returns its flaws.
fn sift(
    disk: &dyn Disk,
    folder: &str,
    segment: &Summary,
    epochs: &Epochs,
    mut keep: impl FnMut(Batch) -> io::Result<()>,
) -> io::Result<Vec<Flaw>> {
    let (path, offsets) = (segment.log_path(folder), segment.base..segment.end);
    let Some(file) = if_present(disk.open(&path, Mode::Read))? else {
        return Ok(vec![Flaw {
            position: 0,
            cause: "the file is missing".into(),
            lost: offsets,
        }]);
    };
    let named =
        |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
    let stretch = Stretch {
        read: &|buffer, position| file.read_at(buffer, position).map(drop).map_err(named),
        bytes: file.size()?.min(segment.bytes),
        offsets,
        whole: file.size()? >= segment.bytes,
        epochs,
    };
    stretch.sift(|_, batch| keep(batch))
}
