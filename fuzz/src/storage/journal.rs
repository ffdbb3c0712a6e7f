//! Recovery from a damaged journal: it serves only what was written, and either all that was
//! acknowledged or an error. Nothing vouches for the last round that has not been written over.

use std::collections::BTreeMap;
use std::path::PathBuf;

use klamm::storage::Storage;
use klamm::types::{Offset, PartitionId};

use super::{Era, Model, Run, consume, open};
use crate::harm::{self, BLOCK, Files, u32_at};
use crate::{Input, Target};

pub const TARGET: Target = Target {
    run,
    seeds,
    heap_bytes: 96 << 20,
};

const HEADER_BYTES: usize = 36;
const TABLE_LENGTH: usize = 24;

type Models = BTreeMap<PartitionId, Model>;

/// Where a round's header and table stand.
struct Head {
    path: PathBuf,
    position: usize,
    length: usize,
}

impl Head {
    fn bytes<'a>(&self, files: &'a Files) -> Option<&'a [u8]> {
        files
            .get(&self.path)?
            .get(self.position..self.position + self.length)
    }
}

fn run(mut input: Input<'_>) {
    let (run, acknowledged) = play(Input(input.bytes()));
    let before = journal(&run);
    let heads = heads(&before);
    let mut after = before.clone();
    let forged = input.flag();
    if forged {
        forge(&mut after, &heads, &mut input);
    } else {
        harm::damage(&mut after, &mut input);
    }
    harm::write(&run.disk, &before, &after);
    let intact = before == after;

    // Only a round that is written over can pass for torn. One that is cut off must be missed,
    // unless the rounds that knew of its file have been written over too.
    let is_same = |head: &Head| head.bytes(&before) == head.bytes(&after);
    let only_cut = (heads.values()).all(|head| is_same(head) || head.bytes(&after).is_none());
    let last_readable = heads.iter().rfind(|(_, head)| only_cut || is_same(head));
    let vouched_for = |round: &Option<u64>| intact || *round < last_readable.map(|(n, _)| *n);
    let owed = acknowledged.iter().rfind(|(round, _)| vouched_for(round));
    // The first recovery recycles the journal, and the second must not forget what it found.
    for salt in [2, 3] {
        match open(&run.disk, salt) {
            Err(error) => return assert!(!intact, "{error}"),
            Ok(storage) if forged && !intact => {
                for log in storage.logs() {
                    let _ = consume(&storage, &log, &mut Vec::new());
                }
            }
            Ok(storage) => check(
                &storage,
                &run.models,
                owed.map(|(_, models)| models),
                intact,
            ),
        }
    }
}

/// Returns the run, and the logs as of each commit, with the number of the newest round then.
fn play(mut script: Input<'_>) -> (Run, Vec<(Option<u64>, Models)>) {
    let (mut run, mut acknowledged) = (Run::new(), Vec::new());
    let mut commit = |run: &Run| {
        if run.storage.commit().unwrap().is_some() {
            let newest = heads(&journal(run)).into_keys().next_back();
            acknowledged.push((newest, run.models.clone()));
        }
    };
    for _ in 0..24 {
        if script.0.is_empty() {
            break;
        }
        let choice = script.byte();
        if choice & 15 < 9 {
            run.change(choice, &mut script);
            continue;
        }
        commit(&run);
        match choice & 15 {
            13 => run.storage.seal().unwrap(),
            14 => run.storage.write_back().unwrap(),
            15 => run.storage.checkpoint(false).unwrap(),
            _ => {}
        }
    }
    commit(&run);
    (run, acknowledged)
}

fn journal(run: &Run) -> Files {
    harm::read(&run.disk, |folder| folder == "journal")
}

/// By the number of their round.
fn heads(files: &Files) -> BTreeMap<u64, Head> {
    let mut heads = BTreeMap::new();
    for (path, file) in files {
        for (block, position) in file.chunks_exact(BLOCK).zip((0..).step_by(BLOCK)) {
            if crc32c::crc32c(&block[..32]) as usize == u32_at(block, 32) {
                let (path, length) = (path.clone(), HEADER_BYTES + u32_at(block, TABLE_LENGTH));
                heads.insert(
                    u32_at(block, 8) as u64,
                    Head {
                        path,
                        position,
                        length,
                    },
                );
            }
        }
    }
    heads
}

/// Edits one round's header and table, gives them their checksums, and moves its payload along.
fn forge(files: &mut Files, heads: &BTreeMap<u64, Head>, input: &mut Input<'_>) {
    let Some(head) = heads.values().rev().nth(input.below(heads.len().max(1))) else {
        return;
    };
    let mut bytes = head.bytes(files).unwrap().to_vec();
    while !input.0.is_empty() {
        harm::edit(&mut bytes, input);
    }
    let Some((header, table)) = bytes.split_at_mut_checked(HEADER_BYTES) else {
        return;
    };
    if u32_at(header, TABLE_LENGTH) == head.length - HEADER_BYTES {
        header[TABLE_LENGTH..28].copy_from_slice(&(table.len() as u32).to_le_bytes());
    }
    header[28..32].copy_from_slice(&crc32c::crc32c(table).to_le_bytes());
    let checksum = crc32c::crc32c(&header[..32]);
    header[32..].copy_from_slice(&checksum.to_le_bytes());

    let file = files.get_mut(&head.path).unwrap();
    let later = heads
        .values()
        .filter(|h| h.path == head.path && h.position > head.position);
    let end = later.map(|h| h.position).min().unwrap_or(file.len());
    bytes.extend_from_slice(&file[(head.position + head.length).min(end)..end]);
    bytes.resize(end - head.position, 0);
    harm::overwrite(file, head.position, &bytes);
}

fn check(storage: &Storage, written: &Models, owed: Option<&Models>, intact: bool) {
    let logs = storage.logs();
    assert!(
        logs.iter()
            .all(|log| written.contains_key(&log.partition()))
    );
    for (partition, model) in written {
        let nothing = Model::default();
        let owed = owed
            .and_then(|owed| owed.get(partition))
            .unwrap_or(&nothing);
        let Some(log) = logs.iter().find(|log| log.partition() == *partition) else {
            assert!(
                model.deleted || owed.eras.len() == 1 && owed.eras[0].rows.is_empty(),
                "{partition:?} has vanished"
            );
            continue;
        };
        let (mut served, offsets) = (Vec::new(), log.offsets());
        let (start, end) = (offsets.start, offsets.end);
        let outcome = consume(storage, log, &mut served);
        let held = |era: &Era, until: Offset| {
            let rows = era
                .rows
                .iter()
                .filter(|row| (start..until).contains(&row.offset));
            Vec::from_iter(rows.cloned())
        };
        if let Err(error) = outcome {
            assert!(!intact, "{error}");
            let is_genuine = |era| held(era, Offset::MAX).starts_with(&served);
            let genuine = model.eras.iter().any(is_genuine);
            assert!(genuine, "{partition:?} serves what was not written");
            continue;
        }
        assert!(!owed.deleted, "{partition:?} is back");
        let (least, later) = (owed.eras.last().unwrap(), owed.eras.len());
        let is_in = |era: &Era| start <= era.start && end <= era.end && held(era, end) == served;
        let has_all = start >= least.start && end >= least.end;
        let is_later = |era: &Era| is_in(era) && end >= era.first_end;
        assert!(
            is_in(&model.eras[later - 1]) && has_all || model.eras[later..].iter().any(is_later),
            "{partition:?} has lost records, or serves others, at {offsets:?}"
        );
    }
}

fn seeds() -> Vec<Vec<u8>> {
    harm::seeds(&[
        // Three rounds over two logs, and a seal.
        &[2, 3, 9, 0x12, 0x23, 9, 2, 4, 13],
        // A run, a roll and a trim after a checkpoint.
        &[2, 3, 15, 2, 6, 9, 2, 0xc2, 1, 1, 14, 2, 6, 9],
        // A truncation in a run, a copy after a gap, and a reset.
        &[
            2, 3, 15, 2, 6, 2, 6, 9, 6, 2, 8, 2, 6, 9, 0x17, 9, 0x12, 3, 13,
        ],
        // A name that is used again.
        &[2, 3, 15, 2, 2, 9, 0, 9, 2, 3, 9, 0x12, 7, 9, 0x12, 1, 13],
    ])
}
