use std::path::Path;

use super::format::Unreadable;
use super::*;
use crate::controller::consensus::{Applied, Proposal};
use crate::env::{self, BLOCK_BYTES, Cut, Mode, SimDisk};
use crate::metadata::Record;

/// Small, so that the workload tops it up.
const RESERVE: u64 = 2 * BLOCK_BYTES;
const SALT: u64 = 0x0102_0304_0506_0708;
const IDENTITY: Identity = Identity {
    node: NodeId(1),
    directory: Uuid::from_u128(7),
};

fn id(term: u64, index: u64) -> LogId {
    let leader = 9;
    LogId {
        term,
        leader,
        index,
    }
}

fn proposal(bytes: usize) -> Proposal {
    let id = "x".repeat(bytes).into();
    Proposal {
        basis: 0,
        records: [Record::FoundCluster { id }].into(),
    }
}

fn append(term: u64, index: u64, bytes: usize) -> Change {
    Change::Append(Entry {
        id: id(term, index),
        payload: Payload::Proposal(proposal(bytes)),
    })
}

fn vote(term: u64) -> Change {
    Change::Vote(Vote {
        term,
        candidate: 9,
        won: true,
    })
}

fn members() -> Members {
    Members {
        voters: vec![[9].into()],
        learners: [8].into(),
    }
}

fn snapshot(last: LogId, bytes: usize) -> Snapshot {
    let mut applied = Applied::default();
    applied.apply(&proposal(bytes)).unwrap();
    Snapshot {
        last: Some(last),
        members_since: Some(id(0, 0)),
        members: members(),
        applied,
    }
}

fn open(disk: &SimDisk) -> Result<(LogFile, Contents), OpenError> {
    LogFile::open(Arc::new(disk.clone()), IDENTITY, SALT, RESERVE)
}

enum Step {
    Round(Vec<Change>),
    Snapshot(Snapshot),
}

fn workload() -> Vec<Step> {
    vec![
        Step::Round(vec![append(0, 0, 1), vote(1)]),
        Step::Round(vec![append(1, 1, 9000)]),
        Step::Round(vec![append(1, 2, 10), append(1, 3, 10)]),
        Step::Snapshot(snapshot(id(1, 1), 5000)),
        Step::Round(vec![vote(2), Change::Truncate(3), append(2, 3, 600)]),
        Step::Round(vec![Change::Truncate(3)]),
        // As a leader sends one: far past the end of the log.
        Step::Snapshot(snapshot(id(3, 50), 10)),
        Step::Round(vec![append(3, 51, 10)]),
    ]
}

/// What a run acknowledged, and after how many of the disk's steps. Opening counts: Raft acts on
/// what it is shown.
struct History(Vec<(usize, Contents)>);

impl History {
    fn of(disk: &SimDisk, steps: Vec<Step>) -> Result<Self, String> {
        let (mut file, mut contents) = open(disk).map_err(|error| error.to_string())?;
        let mut history = vec![(disk.steps(), contents.clone())];
        for (salt, step) in (0..).zip(steps) {
            file.refill().unwrap();
            match step {
                Step::Round(changes) => {
                    file.append(&changes).unwrap();
                    changes.into_iter().for_each(|each| contents.apply(each));
                }
                Step::Snapshot(snapshot) => {
                    contents.snapshot = Some(snapshot);
                    assert!(file.rewrite(contents.clone(), salt).unwrap());
                    contents.purge_to_snapshot();
                }
            }
            history.push((disk.steps(), contents.clone()));
        }
        Ok(Self(history))
    }

    /// What was last acknowledged by `step`, and what was then on its way.
    fn allowed(&self, step: usize) -> Vec<&Contents> {
        let acknowledged = self.0.partition_point(|(at, _)| *at <= step);
        let allowed = self.0.iter().take(acknowledged + 1);
        let allowed = allowed.skip(acknowledged.saturating_sub(1));
        allowed.map(|(_, contents)| contents).collect()
    }

    fn opened(&self) -> &(usize, Contents) {
        &self.0[0]
    }
}

fn cuts(step: usize, scrambles: u64) -> impl Iterator<Item = Cut> {
    let seeds = (0..scrambles).map(move |seed| Cut::Scramble(step as u64 * 100 + seed));
    [Cut::Kill, Cut::LoseAll].into_iter().chain(seeds)
}

/// Cuts the workload at every step, and each recovery at every step of its own.
fn survives_cuts(disk: &SimDisk, mut recovered: impl FnMut(&SimDisk)) -> Result<(), String> {
    let first = History::of(disk, workload())?;
    for step in 0..=disk.steps() {
        for cut in cuts(step, 4) {
            let fail = |fault: &str| format!("{cut:?} after step {step}: {fault}");
            let disk = disk.cut_after(step, cut);
            let restart = disk.steps();
            let more = vec![Step::Round(vec![vote(99)])];
            let second = History::of(&disk, more).map_err(|error| fail(&error))?;
            recovered(&disk);
            let (opened, contents) = second.opened();
            if !first.allowed(step).contains(&contents) {
                return Err(fail("wrong contents"));
            }
            for again in restart..=disk.steps() {
                let allowed = match again < *opened {
                    true => first.allowed(step),
                    false => second.allowed(again),
                };
                for cut in cuts(again, 2) {
                    let fail = |fault: &str| fail(&format!("{cut:?} after {again}: {fault}"));
                    let found = open(&disk.cut_after(again, cut));
                    let (_, contents) = found.map_err(|error| fail(&error.to_string()))?;
                    if !allowed.contains(&&contents) {
                        return Err(fail("wrong contents"));
                    }
                }
            }
        }
    }
    Ok(())
}

#[test]
fn no_cut_loses_what_was_acknowledged_and_every_sync_is_needed_for_that() {
    let disk = SimDisk::default();
    let mut sites = std::collections::BTreeSet::new();
    survives_cuts(&disk, |recovered| sites.extend(recovered.sync_sites())).unwrap();
    sites.extend(disk.sync_sites());
    assert_eq!(sites.len(), 6, "{sites:?}");
    for site in sites {
        let disk = SimDisk::default();
        disk.skip_syncs_from(site);
        assert!(survives_cuts(&disk, |_| ()).is_err(), "{site}");
    }
}

#[test]
fn damage_to_any_acknowledged_frame_is_not_taken_for_a_torn_write() {
    let disk = SimDisk::default();
    let rounds = (0..3).map(|index| Step::Round(vec![append(1, index, 10)]));
    History::of(&disk, rounds.collect()).unwrap();
    let bytes = disk.read(Path::new(file::PATH)).unwrap();
    let block = BLOCK_BYTES as usize;
    // The base, and then each round; the last has only the seal after it.
    for frame in (1..=4).map(|n| n * block) {
        let flipped = (0..20).map(|byte| {
            let mut bytes = bytes.clone();
            bytes[frame + byte] ^= 0x10;
            bytes[frame + block / 2 + byte] ^= 0x10;
            bytes
        });
        let (mut zeroed, mut misplaced) = (bytes.clone(), bytes.clone());
        zeroed[frame..][..block].fill(0);
        misplaced.copy_within(frame + block..frame + 2 * block, frame);
        for damaged in flipped.chain([zeroed, misplaced]) {
            let found = format::decode(&damaged).err();
            assert_eq!(found, Some(Unreadable::Damaged(frame)));
        }
    }
    for length in [0, 10, block, block + 10] {
        let found = format::decode(&bytes[..length]).err();
        assert!(matches!(found, Some(Unreadable::Damaged(_))), "{length}");
    }
    let mut newer = bytes;
    newer[8] += 1;
    assert_eq!(format::decode(&newer).err(), Some(Unreadable::Newer));
}

#[test]
fn one_damaged_copy_loses_nothing_and_is_restored() {
    let original = SimDisk::default();
    let steps = vec![
        Step::Snapshot(snapshot(id(1, 0), 5000)),
        Step::Round(vec![append(1, 1, 10)]),
        Step::Round(vec![append(1, 2, 5000)]),
    ];
    let (_, want) = History::of(&original, steps).unwrap().0.pop().unwrap();
    let path = Path::new(file::PATH);
    let bytes = original.read(path).unwrap();
    let end = format::decode(&bytes).unwrap().end as usize;
    let starts = (0..end).step_by(BLOCK_BYTES as usize / 2);
    // A higher version in the first header is believed.
    for at in (starts.flat_map(|start| start..start + 20)).filter(|at| !(8..12).contains(at)) {
        let disk = original.cut_after(original.steps(), Cut::Kill);
        let file = disk.open(path, Mode::Write).unwrap();
        file.write_at(&[bytes[at] ^ 0x10], at as u64).unwrap();
        assert_eq!(open(&disk).unwrap().1, want, "byte {at}");
        let restored = disk.cut_after(disk.steps(), Cut::LoseAll).read(path);
        assert!(restored.unwrap()[..end] == bytes[..end], "byte {at}");
    }
}

#[test]
fn a_torn_round_with_a_good_copy_counts_though_the_seal_has_one_too() {
    let mut contents = Contents::new(IDENTITY);
    let (base, half) = (format::encode_base(&contents, SALT, 0), 2048);
    let encode = |changes: &[Change]| format::encode_round(changes, SALT, base.len() as u64, 0);
    let (seal, round) = (encode(&[]), encode(&[vote(1)]));
    contents.apply(vote(1));
    for (first, second) in [(&seal, &round), (&round, &seal)] {
        let file = [&base[..], &first[..half], &second[half..]].concat();
        assert_eq!(format::decode(&file).unwrap().contents, contents);
    }
}

#[test]
fn a_file_that_is_cut_short_is_not_taken_for_one_that_ended_there() {
    let disk = SimDisk::default();
    let opened = LogFile::open(Arc::new(disk.clone()), IDENTITY, SALT, 3 * RESERVE);
    let (mut file, _) = opened.unwrap();
    // Far enough for the file to grow.
    for index in 0..12 {
        file.append(&[append(1, index, 5000)]).unwrap();
        file.refill().unwrap();
    }
    let bytes = disk.read(Path::new(file::PATH)).unwrap();
    let end = format::decode(&bytes).unwrap().end as usize;
    for length in (2 * BLOCK_BYTES as usize..=end).step_by(1024) {
        let found = format::decode(&bytes[..length]).err();
        assert_eq!(found, Some(Unreadable::CutShort(length)));
    }
}

#[test]
fn stored_bytes_are_pinned() {
    let mut contents = Contents::new(IDENTITY);
    contents.snapshot = Some(snapshot(id(1, 2), 1));
    contents.purge_to_snapshot();
    contents.apply(vote(1));
    contents.apply(append(1, 3, 1));
    let entry = |index, payload| {
        let id = id(2, index);
        Change::Append(Entry { id, payload })
    };
    let round = [
        vote(2),
        Change::Truncate(3),
        entry(3, Payload::Blank),
        entry(4, Payload::Members(members())),
    ];
    let file = [
        format::encode_base(&contents, SALT, RESERVE),
        format::encode_round(&round, SALT, 2 * BLOCK_BYTES, 4 * BLOCK_BYTES),
        format::encode_round(&[], SALT, 3 * BLOCK_BYTES, 4 * BLOCK_BYTES),
    ];
    let hex = |block: &[u8]| {
        let (block, second) = block.split_at(block.len() / 2);
        assert_eq!(block, second);
        let used = block.iter().rposition(|byte| *byte != 0).unwrap() + 1;
        (block[..used].iter().map(|byte| format!("{byte:02x}"))).collect::<String>()
    };
    let blocks: Vec<_> = (file.concat().chunks(BLOCK_BYTES as usize).map(hex)).collect();
    let want = [
        "4b4c414d4d455441 01000000 0807060504030201",
        "3f3c0b91 3f000000 fa60 02 1000000000000000000000000000000007 01 010901 \
         01 01010902 01000900 010109 0108 01 03 000178 0d00 050000 01010902 01 03 010903 01 00 01 000178",
        "dbbf3511 19000000 808001 04 00020901 0203 01 020903 00 01 020904 02 010109 0108",
        "18ef90fe 04000000 808001",
    ];
    assert_eq!(blocks, want.map(|block| block.replace(' ', "")));
}

#[test]
fn a_snapshot_that_finds_no_room_leaves_the_old_file_in_use() {
    let disk = SimDisk::default();
    let (mut file, mut contents) = open(&disk).unwrap();
    let size = |disk: &SimDisk| disk.open(Path::new(file::PATH), Mode::Read)?.size();
    disk.set_capacity(size(&disk).unwrap() + BLOCK_BYTES);
    let mut snapshotted = contents.clone();
    snapshotted.snapshot = Some(snapshot(id(1, 5), 10));
    assert!(!file.rewrite(snapshotted, 1).unwrap());

    let mut rounds = (0..).map(|index| append(1, index, 10));
    let error = loop {
        file.refill().unwrap();
        let change = rounds.next().unwrap();
        match file.append(std::slice::from_ref(&change)) {
            Ok(()) => contents.apply(change),
            Err(error) => break error,
        }
    };
    assert!(error.is_out_of_space());
    let (_, found) = open(&disk.cut_after(disk.steps(), Cut::LoseAll)).unwrap();
    assert!(contents.entries.len() > 1);
    assert!((contents.entries.iter()).all(|(index, entry)| found.entries[index] == *entry));
}

#[tokio::test]
async fn a_write_that_finds_no_room_waits_for_it_but_does_not_hold_up_a_stop() {
    for (installs, gets_room) in [(false, true), (true, true), (false, false), (true, false)] {
        let disk = SimDisk::default();
        let (store, writer) = Store::open(Arc::new(disk.clone()), NodeId(1)).unwrap();
        disk.set_capacity(0);
        let writing = store.clone();
        let written = tokio::spawn(async move {
            match installs {
                true => writing.install_snapshot(snapshot(id(1, 7), 1)).await,
                false => writing.write_and_wait(vec![append(1, 7, 2 << 20)]).await,
            }
        });
        while !store.wants_relief() {
            tokio::task::yield_now().await;
        }
        assert!(!written.is_finished());
        if gets_room {
            disk.set_capacity(1 << 30);
            written.await.unwrap().unwrap();
            assert!(!store.wants_relief());
            writer.stop().await;
        } else {
            writer.stop().await;
            written.await.unwrap().unwrap_err();
        }
        let (_, found) = open(&disk.cut_after(disk.steps(), Cut::LoseAll)).unwrap();
        assert_eq!(found.last(), gets_room.then(|| id(1, 7)));
    }
}

#[test]
fn a_failed_sync_stops_the_process() {
    for (case, good_syncs) in [("a round", 0), ("a new file", 1), ("its name", 2)] {
        let halts = env::halts(case, || {
            let disk = SimDisk::default();
            let (store, writer) = Store::open(Arc::new(disk.clone()), NodeId(1)).unwrap();
            disk.fail_syncs_after(good_syncs);
            let runtime = tokio::runtime::Builder::new_current_thread().build();
            runtime.unwrap().block_on(async {
                if store.write_and_wait(vec![vote(1)]).await.is_ok() {
                    assert!(good_syncs > 0);
                    assert!(store.save_snapshot(snapshot(id(1, 1), 1)).await.is_err());
                }
                writer.stop().await;
            });
        });
        assert!(halts, "{case}");
    }
}
