//! Finding the rounds that a checkpoint does not cover, and telling a torn tail from damage.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::round::{self, HEADER_BYTES, Header, Table};
use super::spot::{self, Held, Spot};
use super::{Generation, Start};
use crate::env::{BLOCK_BYTES, Disk, File, Mode};
use crate::storage::error::{Fault, OpenError};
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
        let (file, position) = (&*self.file, self.position);
        let header = Header::at(file, position)?.ok_or_else(vanished)?;
        let table = read_table(file, position, &header)?.ok_or_else(vanished)?;
        let start = HEADER_BYTES + header.table_bytes;
        let payload = read_part(
            file,
            position,
            &header,
            start,
            table.payload_bytes() as usize,
        )?;
        Ok((table, payload))
    }
}

pub struct Scan {
    /// The size that each file must have, and what it holds. Any later file has never held a round.
    pub files: Vec<(u64, Held)>,
    /// In order. Only the last may have been cut short by a crash.
    pub rounds: Vec<StoredRound>,
    /// Why a node cannot start on what was found. Only a salvage goes on.
    pub refusal: Option<String>,
    /// A damaged file may have held later rounds than these.
    pub open_ended: bool,
}

struct StoredFile {
    file: Arc<dyn File>,
    size: u64,
    held: Held,
}

/// The newest round that was found.
struct Last {
    number: u64,
    bytes: u64,
    end: Spot,
    next: Option<Spot>,
}

/// Scans the journal for the rounds after checkpoint `number`, and shows `see` each one's table.
pub fn scan(
    disk: &dyn Disk,
    number: u64,
    start: Option<&Start>,
    mut see: impl FnMut(&Table),
) -> Result<Scan, OpenError> {
    let crashed = start.filter(|start| !start.stopped);
    let mut needed = start.map_or(Vec::new(), |start| start.files.clone());
    let (mut files, mut found, mut last) = (BTreeMap::new(), BTreeMap::new(), None::<Last>);
    let mut newest_checkpoint = number;
    for slot in numbers_in(disk, JOURNAL)? {
        let file: Arc<dyn File> = disk.open(&numbered(JOURNAL, slot), Mode::Read)?.into();
        // A killed process leaves writes in the cache, and recovery must not act on what a power
        // cut could still take back.
        file.sync().map_err(Fault::Sync)?;
        // No record's bytes ever stand at a file's start, so this header needs no salt.
        let opened_after = Header::at(&*file, 0)?.map_or(0, |first| first.place.checkpoint);
        newest_checkpoint = newest_checkpoint.max(opened_after);
        let filled_bytes = match crashed {
            Some(start) => scan_file(&*file, start.generation, |position, header, table| {
                let number = header.place.number;
                newest_checkpoint = newest_checkpoint.max(header.place.checkpoint);
                if last.as_ref().is_none_or(|last| last.number < number) {
                    last = Some(Last::of(slot, position, header, &table));
                }
                if number >= start.first_round {
                    needed.extend(table.files.iter().skip(needed.len()));
                    found.insert(number, (file.clone(), position));
                    see(&table);
                }
            })?,
            None => {
                let recorded = start.and_then(|start| start.filled_bytes.get(slot as usize));
                still_filled(&*file, recorded.copied().unwrap_or(0))?
            }
        };
        let held = Held {
            filled_bytes,
            opened_after,
        };
        let size = file.size()?;
        files.insert(slot, StoredFile { file, size, held });
    }
    if newest_checkpoint > number {
        let problem = format!("checkpoints/{newest_checkpoint} is missing");
        return Err(OpenError::Damaged(problem));
    }
    let shortfall = |(slot, needed): (u64, &u64)| match files.get(&slot) {
        None => Some(format!("journal/{slot} is missing")),
        Some(StoredFile { size, .. }) => (size < needed)
            .then(|| format!("journal/{slot} is cut short, to {size} of its {needed} bytes")),
    };
    let flaw = match ((0..).zip(&needed).find_map(shortfall), crashed) {
        (None, Some(start)) => flaw_at_end(&files, start, last)?,
        (flaw, _) => flaw,
    };
    let (rounds, hole) = in_sequence(found, start.map_or(0, |start| start.first_round));
    let held = |slot: u64| files.get(&slot).map(|file| file.held).unwrap_or_default();
    Ok(Scan {
        files: needed.into_iter().zip((0..).map(held)).collect(),
        rounds,
        open_ended: flaw.is_some() && crashed.is_some(),
        refusal: flaw.or(hole),
    })
}

impl Last {
    fn of(slot: u64, position: u64, header: &Header, table: &Table) -> Self {
        let bytes = round_bytes(header, table).next_multiple_of(BLOCK_BYTES);
        let held = Held {
            filled_bytes: table.filled_bytes,
            ..Held::default()
        };
        let position = position + bytes;
        Self {
            number: header.place.number,
            bytes,
            end: Spot {
                slot,
                position,
                held,
            },
            next: table.next,
        }
    }
}

/// Why the rounds cannot have ended with `last` by a crash alone.
fn flaw_at_end(
    files: &BTreeMap<u64, StoredFile>,
    start: &Start,
    last: Option<Last>,
) -> io::Result<Option<String>> {
    let flaw = |spot: Spot, behind_bytes| match files.get(&spot.slot) {
        Some(stored) => spot.flaw(&*stored.file, behind_bytes),
        None => Ok(Some(format!("journal/{} is missing", spot.slot))),
    };
    match last {
        Some(last) if last.number >= start.first_round => {
            let in_next_file = last.next.map_or(Ok(None), |next| flaw(next, 0))?;
            Ok(flaw(last.end, last.bytes)?.or(in_next_file))
        }
        last => {
            // The round before the checkpoint's spot stays for as long as its file is in use.
            let reaches = last.is_some_and(|last| last.number + 1 == start.first_round);
            let lacks_round = start.spot.position > 0 && !reaches;
            let outdated = lacks_round.then(|| spot::outdated(start.spot.slot));
            Ok(flaw(start.spot, 0)?.or(outdated))
        }
    }
}

/// The rounds in order, and the first hole among them.
fn in_sequence(
    found: BTreeMap<u64, (Arc<dyn File>, u64)>,
    mut expected: u64,
) -> (Vec<StoredRound>, Option<String>) {
    let (mut rounds, mut hole) = (Vec::with_capacity(found.len()), None);
    for (number, (file, position)) in found {
        // A round names the logs of the one before it, and no further back.
        let follows_hole = number - expected > 1;
        if follows_hole {
            let last = number - 1;
            hole.get_or_insert(format!("journal rounds {expected} to {last} are lost"));
        }
        rounds.push(StoredRound {
            file,
            position,
            follows_damage: number > expected,
            follows_hole,
        });
        expected = number + 1;
    }
    (rounds, hole)
}

/// A start after a clean stop does not read the files through. Their ends show whether one has
/// been zeroed, or cut short and made up again.
fn still_filled(file: &dyn File, bytes: u64) -> io::Result<u64> {
    let first = spot::first_blank(file, 0..bytes.min(BLOCK_BYTES))?;
    let last = spot::first_blank(file, bytes.saturating_sub(BLOCK_BYTES)..bytes)?;
    Ok(if first.or(last).is_none() { bytes } else { 0 })
}

/// Looks at every block, since damage can hide where the next round starts. Even an intact header
/// may be an old one that a lost or misplaced write left there, with later rounds in its span.
///
/// Returns how much of the file is filled.
fn scan_file(
    file: &dyn File,
    generation: Generation,
    mut found: impl FnMut(u64, &Header, Table),
) -> io::Result<u64> {
    let size = file.size()?;
    let mut filled_bytes = size - size % BLOCK_BYTES;
    let (mut window_start, mut window) = (0, Vec::new());
    // The number of the last round found, and where it ends.
    let (mut number, mut end) = (0, 0);
    for position in (0..size).step_by(BLOCK_BYTES as usize) {
        if position >= window_start + window.len() as u64 {
            (window_start, window) = (position, read(file, position, WINDOW_BYTES)?);
        }
        let block = &window[(position - window_start) as usize..];
        if position < filled_bytes && spot::is_blank(block) {
            filled_bytes = position;
        }
        if let Some(header) = Header::decode(block)
            && header.place.generation == generation
            && (position >= end || header.place.number > number)
            && let Some(table) = read_table(file, position, &header)?
        {
            (number, end) = (header.place.number, position + round_bytes(&header, &table));
            found(position, &header, table);
        }
    }
    Ok(filled_bytes)
}

/// Without the padding.
fn round_bytes(header: &Header, table: &Table) -> u64 {
    (HEADER_BYTES + header.table_bytes) as u64 + table.payload_bytes()
}

/// The table of the round at `position`, if it is intact.
fn read_table(file: &dyn File, position: u64, header: &Header) -> io::Result<Option<Table>> {
    let table = read_part(file, position, header, HEADER_BYTES, header.table_bytes)?;
    Ok(header.decode_table(&table))
}

/// So many `bytes`, from `start` bytes into the round at `position`.
fn read_part(
    file: &dyn File,
    position: u64,
    header: &Header,
    start: usize,
    bytes: usize,
) -> io::Result<Vec<u8>> {
    let mut part = read(file, position + start as u64, bytes)?;
    round::mask(header.place.generation, &mut part, start);
    Ok(part)
}

fn read(file: &dyn File, position: u64, bytes: usize) -> io::Result<Vec<u8>> {
    let held = file.size()?.saturating_sub(position);
    let mut buffer = vec![0; held.min(bytes as u64) as usize];
    let read = file.read_at(&mut buffer, position)?;
    buffer.truncate(read);
    Ok(buffer)
}
