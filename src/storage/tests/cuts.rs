//! Power cuts and kills after every write and sync, and again during recovery.
//!
//! `CUT_SEEDS=N cargo test --release storage::tests::cuts` runs N more workloads.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::FutureExt;

use super::model::{History, Promise, Workload};
use super::open;
use crate::env::{Cut, SimDisk, SyncSite};
use crate::metrics::Metrics;
use crate::storage::Threads;

pub fn extra_seeds() -> u64 {
    std::env::var("CUT_SEEDS").map_or(0, |seeds| seeds.parse().unwrap())
}

/// Runs a workload from an empty disk to a clean stop.
fn run(disk: &SimDisk, seed: u64) -> History {
    let storage = open(disk).unwrap();
    let mut workload = Workload::new(disk, &storage, seed);
    // Whatever the seed: a checkpointed log gives way to another within one round.
    (0..3).for_each(|topic| workload.append(topic));
    storage.checkpoint(false).unwrap();
    workload.recreate(1);
    workload.append(1);
    for _ in 0..60 {
        workload.step();
        workload.act();
    }
    storage.checkpoint(false).unwrap();
    workload.compact();
    storage.commit_all().unwrap();
    workload.acknowledge();
    storage.checkpoint(true).unwrap();
    workload.history
}

/// Recovers, and returns what the node then serves.
fn recover<'a>(disk: &SimDisk, promise: &Promise<'a>) -> Result<Promise<'a>, String> {
    promise.check(&open(disk).map_err(|error| error.to_string())?)
}

/// Cuts after `step`, and then cuts the recovery: at every step if `thorough`, or else at one.
fn cut(
    disk: &SimDisk,
    history: &History,
    step: usize,
    cut: Cut,
    thorough: bool,
) -> Result<(), String> {
    let promise = history.promise_after(step);
    let disk = disk.cut_after(step, cut);
    let began = disk.steps();
    let served = recover(&disk, &promise)?;
    let ended = disk.steps();
    recover(&disk.cut_after(ended, Cut::LoseAll), &served)
        .map_err(|fault| format!("then after recovery: {fault}"))?;

    let chosen = fastrand::Rng::with_seed(step as u64).usize(began..ended);
    for again in (began..ended).filter(|again| thorough || *again == chosen) {
        // Which changes to a directory survive matters most just before it is synced.
        let tries = if thorough && disk.syncs_next(again) {
            6
        } else {
            1
        };
        for seed in 0..tries {
            let second = Cut::Scramble((step * 1000 + again) as u64 * 8 + seed);
            recover(&disk.cut_after(again, second), &promise)
                .map_err(|fault| format!("then {second:?} after step {again}: {fault}"))?;
        }
    }
    Ok(())
}

/// Returns the places that synced, in the workload and in recovery.
fn cut_everywhere(seed: u64, skipped: Option<SyncSite>) -> Result<BTreeSet<SyncSite>, String> {
    let disk = SimDisk::default();
    skipped.inspect(|site| disk.skip_syncs_from(site));
    let history = run(&disk, seed);
    // Enough to reach the round in which one log gives way to another.
    let mut thorough = 24;
    for step in 0..=disk.steps() {
        for kind in [Cut::LoseAll, Cut::Scramble(step as u64), Cut::Kill] {
            // A kill just before a sync leaves the most for a later power cut to take back.
            let whole = matches!(kind, Cut::Kill) && disk.syncs_next(step) && thorough > 0;
            thorough -= usize::from(whole);
            cut(&disk, &history, step, kind, whole)
                .map_err(|fault| format!("seed {seed}, {kind:?} after step {step}: {fault}"))?;
        }
    }
    let killed = disk.cut_after(disk.steps() / 2, Cut::Kill);
    open(&killed).unwrap();
    Ok(&disk.sync_sites() | &killed.sync_sites())
}

#[test]
fn no_cut_loses_what_was_acknowledged_and_every_sync_is_needed() {
    let sites = cut_everywhere(1, None).unwrap();
    assert_eq!(
        sites.len(),
        12,
        "the workload must reach every sync: {sites:#?}"
    );
    for site in sites {
        let outcome = cut_everywhere(1, Some(site));
        assert!(
            outcome.is_err(),
            "nothing is lost without the sync at {site}"
        );
    }
    for seed in 2..2 + extra_seeds() {
        cut_everywhere(seed, None).unwrap();
    }
}

#[test]
fn no_cut_changes_which_transactions_are_open_or_aborted() {
    for seed in 0..=extra_seeds() {
        let disk = SimDisk::default();
        let storage = open(&disk).unwrap();
        let mut workload = Workload::new(&disk, &storage, seed);
        for turn in 1..=40 {
            (0..3).for_each(|_| workload.transact());
            if turn % 6 == 0 {
                workload.truncate_transactions();
            }
            workload.step();
            if turn % 10 == 0 {
                storage.checkpoint(false).unwrap();
                workload.compact();
            }
        }
        cut_each_step_once(&disk, &workload.history, seed);
    }
}

#[test]
fn no_cut_parts_a_truncation_or_a_reset_from_the_appends_around_it() {
    for seed in 0..=1 + extra_seeds() {
        let disk = SimDisk::default();
        let storage = open(&disk).unwrap();
        let mut workload = Workload::new(&disk, &storage, seed);
        for _ in 0..50 {
            workload.act();
            workload.follow();
            workload.step();
        }
        cut_each_step_once(&disk, &workload.history, seed);
    }
}

fn cut_each_step_once(disk: &SimDisk, history: &History, seed: u64) {
    for step in 0..=disk.steps() {
        let kind = [Cut::LoseAll, Cut::Scramble(step as u64), Cut::Kill][step % 3];
        cut(disk, history, step, kind, false)
            .unwrap_or_else(|fault| panic!("seed {seed}, {kind:?} after step {step}: {fault}"));
    }
}

/// The steps overlap here as they do in a node, so a failure may not repeat with its seed.
#[tokio::test]
async fn no_cut_loses_anything_while_the_real_threads_race() {
    for seed in 0..=extra_seeds() {
        let disk = SimDisk::default();
        let storage = Arc::new(open(&disk).unwrap());
        let threads = Threads::start(storage.clone(), Metrics::new().journal).unwrap();
        let mut workload = Workload::new(&disk, &storage, seed);
        for turn in 0..400 {
            workload.act();
            if turn % 4 == 0 {
                workload.follow();
            }
            storage.start_round();
            if turn % 3 == 0 {
                storage.synced().await;
                workload.acknowledge();
                workload.compact();
            }
        }
        threads.stop().unwrap();
        assert!(storage.admit().now_or_never().is_some());
        workload.acknowledge();
        for step in (0..=disk.steps()).rev().step_by(23) {
            let kind = Cut::Scramble(step as u64);
            cut(&disk, &workload.history, step, kind, false)
                .unwrap_or_else(|fault| panic!("seed {seed}, {kind:?} after step {step}: {fault}"));
        }
    }
}
