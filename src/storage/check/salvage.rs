//! Accepting what a check found: damaged segments are rewritten with their good batches.
//!
//! As in compaction, the new segments wait beside the old until a checkpoint adopts them. That one
//! checkpoint also puts the logs back in service, so a power cut leaves all of it done or none.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::vault::Vault;
use super::{Damaged, Partitions, Report, force_open, sift, transactions};
use crate::env::{Disk, Fault, Mode};
use crate::record::BatchBuilder;
use crate::storage::Storage;
use crate::storage::compaction::Rewrite;
use crate::storage::journal;
use crate::storage::layout::{CHECKPOINTS, JOURNAL, SegmentFile, numbered, numbers_in};
use crate::storage::log::Log;
use crate::storage::segment::{Segment, Summary};
use crate::types::{Codec, LeaderEpoch, Offset, Timestamp};

/// Gives up what `report` says is lost, and returns the folder that keeps the damaged files.
/// `disk` must be as the check left it. `salt` is as for [`Storage::open`].
pub fn salvage(
    disk: &Arc<dyn Disk>,
    partitions: &Partitions,
    report: &Report,
    salt: u64,
    now: Timestamp,
) -> Result<PathBuf> {
    ensure!(report.beyond_salvage.is_empty(), "it is beyond salvage");
    let vault = Vault::create(&**disk, &serde_json::to_vec_pretty(report)?)?;
    if report.damaged.iter().any(|damaged| damaged.in_journal) {
        disk.create_dir(Path::new(JOURNAL))?;
        for folder in [JOURNAL, CHECKPOINTS] {
            for number in numbers_in(&**disk, folder)? {
                vault.keep(&numbered(folder, number))?;
            }
        }
    } else {
        replace_journal_files(&**disk, &report.journal_files)?;
    }
    let storage = force_open(disk.clone(), partitions, salt, now)?;
    // A journal file that took records with it must stay missing or short until the logs record that.
    storage.checkpoint(false)?;
    replace_journal_files(&**disk, &storage.journal_files.sizes())?;

    for damaged in &report.damaged {
        let log = storage.registry.lock().logs.get(&damaged.id).cloned();
        let log = log.context("the directory has changed since it was checked")?;
        keep_evidence(&storage, &log, damaged, &vault)?;
        if damaged.has_copy {
            // Mended, it would pass for complete, and could be elected.
            let state = &mut *log.state.lock();
            state.lose("a check has found damage", None);
            storage.changed(&log, state);
            continue;
        }
        mend(&storage, &log, damaged, now)?;
        if log.state.lock().ledger.transactions.is_some() {
            transactions::recount(&storage, &log, now)?;
        }
    }
    storage.checkpoint(false)?;
    // This one makes the new segments' names durable.
    storage.checkpoint(true)?;
    Ok(vault.path)
}

fn replace_journal_files(disk: &dyn Disk, sizes: &[u64]) -> Result<(), Fault> {
    disk.create_dir(Path::new(JOURNAL))?;
    ((0..).zip(sizes)).try_for_each(|(slot, size)| journal::provide(disk, slot, *size))
}

/// Keeps the files that are to be replaced, and any file with records for which the journal no longer vouches.
fn keep_evidence(storage: &Storage, log: &Log, damaged: &Damaged, vault: &Vault) -> Result<()> {
    let folder = Path::new(&damaged.folder);
    for name in storage.disk.list(folder)? {
        let Some((stem, SegmentFile::Log)) = SegmentFile::parse(&name) else {
            continue;
        };
        let path = folder.join(name);
        let known = (log.state.lock().segment(stem.offset)).map(|segment| segment.summary);
        let known = known.filter(|summary| summary.era == stem.era);
        let known_bytes = known.map_or(0, |summary| summary.bytes);
        let has_more = storage.disk.open(&path, Mode::Read)?.size()? > known_bytes;
        if has_more || known.is_some_and(|known| is_rewritten(damaged, &known)) {
            vault.keep(&path)?;
        }
    }
    Ok((damaged.flawed_aborts.iter()).try_for_each(|path| vault.keep(path))?)
}

fn is_rewritten(damaged: &Damaged, segment: &Summary) -> bool {
    damaged.flawed_segments.contains(&segment.base) || damaged.unsettles(segment)
}

fn mend(storage: &Storage, log: &Arc<Log>, damaged: &Damaged, now: Timestamp) -> Result<()> {
    let end = damaged.next_offset;
    let (epochs, era, segments): (_, _, Vec<Summary>) = {
        let state = &mut *log.state.lock();
        (state.ledger.loss, state.damage) = (None, None);
        (state.ledger.end, state.synced) = (end, end);
        storage.changed(log, state);
        let segments = state.segments.iter().map(|segment| segment.summary);
        (
            state.ledger.epochs.clone(),
            state.ledger.era,
            segments.collect(),
        )
    };
    for segment in segments.iter().filter(|it| is_rewritten(damaged, it)) {
        let mut output = Rewrite::start(storage, log, segment)?;
        sift(&*storage.disk, &damaged.folder, segment, &epochs, |batch| {
            (damaged.settle(batch)).map_or(Ok(()), |batch| output.push(&batch, segment.modified))
        })?;
        output.replace(&[*segment], era, Duration::ZERO)?;
    }

    // A consumer that waits among offsets lost from the end needs a batch to carry it past them.
    let mut state = log.state.lock();
    let reached = state.segments.last().map(|segment| segment.summary.end);
    if reached.unwrap_or_default().max(state.ledger.start) < end {
        let last = Offset(end.0 - 1);
        // Its name must be one that no earlier segment has had.
        let version = segments.iter().map(|segment| segment.version).max();
        let place = Summary::empty(state.ledger.stem(last), version.unwrap_or(0));
        state.segments.push(Segment::checkpointed(place));
        drop(state);
        let mut output = Rewrite::start(storage, log, &place)?;
        let epoch = epochs.at(last).unwrap_or(LeaderEpoch(0));
        let empty = BatchBuilder::new(Codec::None).finish();
        output.push(&empty.placed(last, epoch), now)?;
        output.replace(&[place], era, Duration::ZERO)?;
    }
    Ok(())
}
