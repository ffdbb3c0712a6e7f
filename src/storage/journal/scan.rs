//! Finding the rounds that a checkpoint does not cover, and telling a torn tail from damage.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::Generation;
use super::round::{HEADER_BYTES, Header, Table};
use crate::env::{BLOCK_BYTES, Disk, File, Mode};
use crate::storage::OpenError;
use crate::storage::checkpoint::Head;
use crate::storage::error::Fault;
use crate::storage::layout::{JOURNAL, numbered, numbers_in};

/// How much of a file is read at once.
const WINDOW_BYTES: usize = 1 << 20;

/// A round whose header and table are intact. Its payload is not yet checked.
pub struct StoredRound {
    file: Arc<dyn File>,
    position: u64,
    /// The round before it is unreadable, though it was once synced.
    pub follows_damage: bool,
    /// So is the one before that, and nothing says which logs it touched.
    pub follows_hole: bool,
}

impl StoredRound {
    /// Its table, and as much of its payload as the file holds.
    pub fn load(&self) -> io::Result<(Table, Vec<u8>)> {
        let vanished = || io::Error::other("a journal round changed while it was being read");
        let header = read(&*self.file, self.position, HEADER_BYTES)?;
        let header = Header::decode(&header).ok_or_else(vanished)?;
        let (table, payload) = read_table(&*self.file, self.position, &header)?;
        let table = table.ok_or_else(vanished)?;
        let payload = read(&*self.file, payload, table.payload_bytes() as usize)?;
        Ok((table, payload))
    }
}

pub struct Scan {
    /// The size that each file must have. Any later file has never held a round.
    pub files: Vec<u64>,
    /// In order. Only the last may have been cut short by a crash.
    pub rounds: Vec<StoredRound>,
    /// Why a node cannot start on what was found. Only a salvage goes on.
    pub refusal: Option<String>,
    /// A file that is missing or cut short may have held later rounds than these.
    pub open_ended: bool,
}

/// Scans the journal for the rounds after checkpoint `number`, and shows `see` each one's table.
pub fn scan(
    disk: &dyn Disk,
    number: u64,
    head: Option<&Head>,
    mut see: impl FnMut(&Table),
) -> Result<Scan, OpenError> {
    let slots = numbers_in(disk, JOURNAL)?;
    let mut needed = head.map_or(Vec::new(), |head| head.journal_files.clone());
    let mut sizes = BTreeMap::new();
    let mut newest_checkpoint = number;
    let mut found = BTreeMap::new();
    for slot in &slots {
        let file: Arc<dyn File> = disk.open(&numbered(JOURNAL, *slot), Mode::Read)?.into();
        // A killed process leaves writes in the cache, and recovery must not act on what a power
        // cut could still take back.
        file.sync().map_err(Fault::Sync)?;
        sizes.insert(*slot, file.size()?);
        // No record's bytes ever stand at a file's start, so this header needs no salt.
        if let Some(first) = Header::decode(&read(&*file, 0, HEADER_BYTES)?) {
            newest_checkpoint = newest_checkpoint.max(first.place.checkpoint);
        }
        let Some(head) = head.filter(|head| !head.stopped) else {
            continue;
        };
        scan_file(&*file, head.generation, |position, header, table| {
            newest_checkpoint = newest_checkpoint.max(header.place.checkpoint);
            if header.place.number >= head.first_round {
                needed.extend(table.files.iter().skip(needed.len()));
                found.insert(header.place.number, (file.clone(), position));
                see(&table);
            }
        })?;
    }
    let flaw = |(slot, needed): (u64, &u64)| match sizes.get(&slot) {
        None => Some(format!("journal/{slot} is missing")),
        Some(size) => (size < needed)
            .then(|| format!("journal/{slot} is cut short, to {size} of its {needed} bytes")),
    };
    let mut refusal = (0..).zip(&needed).find_map(flaw);
    let open_ended = refusal.is_some() && head.is_some_and(|head| !head.stopped);
    if newest_checkpoint > number {
        let problem = format!("checkpoints/{newest_checkpoint} is missing");
        return Err(OpenError::Damaged(problem));
    }

    let mut rounds = Vec::with_capacity(found.len());
    let mut expected = head.map_or(0, |head| head.first_round);
    for (number, (file, position)) in found {
        // A round names the logs of the one before it, and no further back.
        let follows_hole = number - expected > 1;
        if follows_hole {
            let last = number - 1;
            refusal.get_or_insert(format!("journal rounds {expected} to {last} are lost"));
        }
        rounds.push(StoredRound {
            file,
            position,
            follows_damage: number > expected,
            follows_hole,
        });
        expected = number + 1;
    }
    Ok(Scan {
        files: needed,
        rounds,
        refusal,
        open_ended,
    })
}

/// Looks at every block, since damage can hide where the next round starts. Even an intact header
/// may be an old one that a lost or misplaced write left there, with later rounds in its span.
fn scan_file(
    file: &dyn File,
    generation: Generation,
    mut found: impl FnMut(u64, &Header, Table),
) -> io::Result<()> {
    let size = file.size()?;
    let (mut window_start, mut window) = (0, Vec::new());
    // The number of the last round found, and where it ends.
    let (mut number, mut end) = (0, 0);
    for position in (0..size).step_by(BLOCK_BYTES as usize) {
        if position >= window_start + window.len() as u64 {
            (window_start, window) = (position, read(file, position, WINDOW_BYTES)?);
        }
        let header = Header::decode(&window[(position - window_start) as usize..]);
        if let Some(header) = header.filter(|header| header.place.generation == generation)
            && (position >= end || header.place.number > number)
            && let (Some(table), payload) = read_table(file, position, &header)?
        {
            (number, end) = (header.place.number, payload + table.payload_bytes());
            found(position, &header, table);
        }
    }
    Ok(())
}

/// The table of the round at `position`, if it is intact, and where its payload starts.
fn read_table(file: &dyn File, position: u64, header: &Header) -> io::Result<(Option<Table>, u64)> {
    let start = position + HEADER_BYTES as u64;
    let table = header.decode_table(&read(file, start, header.table_bytes)?);
    Ok((table, start + header.table_bytes as u64))
}

fn read(file: &dyn File, position: u64, bytes: usize) -> io::Result<Vec<u8>> {
    let held = file.size()?.saturating_sub(position);
    let mut buffer = vec![0; held.min(bytes as u64) as usize];
    let read = file.read_at(&mut buffer, position)?;
    buffer.truncate(read);
    Ok(buffer)
}
