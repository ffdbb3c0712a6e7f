//! Reading records by offset: from a tail at once, or from a file on a thread that may wait.

use std::io::ErrorKind;

use bytes::Bytes;

use super::index::Target;
use super::log::{Log, LogState};
use super::segment::Segment;
use super::segment_reader::{Patience, Problem, SegmentReader};
use super::{Error, Storage};
use crate::record::{self, Batch, HEADER_BYTES, Header};
use crate::types::Offset;

/// How much the broker's own scans read at once.
pub const SCAN_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub from: Offset,
    /// No batch that reaches past this is returned.
    pub until: Offset,
    pub bytes_max: u64,
    /// The first batch comes whole even if it is larger, or its consumer would be stuck.
    pub at_least_one: bool,
}

impl Wanted {
    pub(super) fn scan(from: Offset, until: Offset) -> Self {
        Self {
            from,
            until,
            bytes_max: SCAN_BYTES,
            at_least_one: true,
        }
    }
}

/// Whole batches from one segment, end to end.
#[derive(Clone, Debug, Default)]
pub struct Records {
    pub pieces: Vec<Bytes>,
    pub bytes: u64,
    /// The offset after them.
    pub next: Offset,
}

impl Records {
    pub(super) fn none(at: Offset) -> Self {
        Self {
            next: at,
            ..Self::default()
        }
    }

    pub(super) fn of(batches: Bytes, next: Offset) -> Self {
        Self {
            bytes: batches.len() as u64,
            pieces: vec![batches],
            next,
        }
    }

    fn are_blank(&self) -> bool {
        let is_blank = |bytes: &[u8]| Header::parse(bytes).map(Header::is_blank);
        self.bytes.is_multiple_of(HEADER_BYTES as u64)
            && (self.pieces.first()).is_some_and(|first| is_blank(first) != Ok(false))
            && self.bytes > 0
            && (self.pieces.concat().chunks(HEADER_BYTES)).all(|head| is_blank(head) == Ok(true))
    }

    pub fn into_batches(mut self) -> Result<Vec<Batch>, Error> {
        let bytes = match self.pieces.len() {
            1 => self.pieces.swap_remove(0),
            _ => self.pieces.concat().into(),
        };
        Ok(record::batches(bytes).collect::<Result<_, _>>()?)
    }
}

enum Source<'a> {
    Memory(Records),
    File(&'a Segment),
}

fn locate<'a>(state: &'a LogState, wanted: &Wanted) -> Result<Source<'a>, Error> {
    state.usable()?;
    let Wanted { from, until, .. } = *wanted;
    if from < state.ledger.start || from > state.ledger.end {
        return Err(Error::OutOfRange);
    }
    let asks_nothing = from >= until || wanted.bytes_max == 0 && !wanted.at_least_one;
    let Some(segment) = state.segments_from(from).first().filter(|_| !asks_nothing) else {
        return Ok(Source::Memory(Records::none(from)));
    };
    let first = from.max(segment.summary.base);
    let Some(tail) = segment.tail.as_ref().filter(|tail| tail.holds(first)) else {
        return Ok(Source::File(segment));
    };
    let (range, next) = tail.find(from..until, wanted.bytes_max, wanted.at_least_one);
    let mut records = Records {
        pieces: Vec::new(),
        bytes: range.end - range.start,
        next,
    };
    tail.share(range, &mut records.pieces);
    Ok(Source::Memory(records))
}

impl Storage {
    /// A consumer's read, which never waits. `None` if it takes [`Storage::read`].
    pub fn read_from_memory(&self, log: &Log, wanted: &Wanted) -> Result<Option<Records>, Error> {
        past_blanks(wanted, |wanted| self.read_at_once(log, wanted))
    }

    fn read_at_once(&self, log: &Log, wanted: &Wanted) -> Result<Option<Records>, Error> {
        let mut state = log.state.lock();
        if let Source::Memory(records) = locate(&state, wanted)? {
            state.readers.note(wanted.from, records.next);
            return Ok(Some(records));
        }
        state.readers.note_unplaced();
        drop(state);
        Ok(self.try_ahead(log, wanted))
    }

    /// Reads from wherever the records are, and may wait for the disk.
    pub fn read(&self, log: &Log, wanted: &Wanted) -> Result<Records, Error> {
        let records = past_blanks(wanted, |wanted| {
            if let Source::Memory(records) = locate(&log.state.lock(), wanted)? {
                return Ok(Some(records));
            }
            self.read_in_sequence(log, wanted).map(Some)
        })?;
        Ok(records.expect("it waits for the disk"))
    }

    pub(super) fn read_where_it_is(&self, log: &Log, wanted: &Wanted) -> Result<Records, Error> {
        self.read_with(Patience::Waits, log, wanted)
    }

    pub(super) fn read_with(
        &self,
        patience: Patience,
        log: &Log,
        wanted: &Wanted,
    ) -> Result<Records, Error> {
        loop {
            let state = log.state.lock();
            let segment = match locate(&state, wanted)? {
                Source::Memory(records) => return Ok(records),
                Source::File(segment) => segment,
            };
            let reader = self.reader(log, &state, segment, Target::Offset(wanted.from));
            let shape = state.shape;
            drop(state);
            if let Some(records) = judge(log, shape, reader.with(patience).read(wanted))? {
                return Ok(records);
            }
        }
    }

    /// Some batches from `from` on, none of which reaches past `until`. May wait for the disk.
    pub fn scan(&self, log: &Log, from: Offset, until: Offset) -> Result<Vec<Batch>, Error> {
        (self.read_where_it_is(log, &Wanted::scan(from, until))?).into_batches()
    }

    /// Shows `see` each batch from `from` on that does not reach past `until`. May wait for the disk.
    pub fn visit(
        &self,
        log: &Log,
        mut from: Offset,
        until: Offset,
        mut see: impl FnMut(&Batch),
    ) -> Result<(), Error> {
        while let batches = self.scan(log, from, until)?
            && let Some(last) = batches.last()
        {
            from = last.header().next_offset();
            batches.iter().for_each(&mut see);
        }
        Ok(())
    }

    pub(super) fn reader<'a>(
        &'a self,
        log: &'a Log,
        state: &LogState,
        segment: &Segment,
        target: Target,
    ) -> SegmentReader<'a> {
        let (pool, epochs) = (&self.memory.pool, state.ledger.epochs.clone());
        SegmentReader::new(&*self.disk, pool, log.identity(), epochs, segment, target)
    }
}

/// Reads on while only blank batches come, unless nothing follows them. KafkaJS does not get past
/// a response that has nothing else.
fn past_blanks(
    wanted: &Wanted,
    read: impl Fn(&Wanted) -> Result<Option<Records>, Error>,
) -> Result<Option<Records>, Error> {
    let mut records = read(wanted)?;
    while let Some(blanks) = records.as_ref().filter(|records| records.are_blank()) {
        let from = blanks.next;
        match read(&Wanted { from, ..*wanted })? {
            Some(later) if later.bytes == 0 => break,
            later => records = later,
        }
    }
    Ok(records)
}

/// What came of reading a file while the log had this `shape`. `None` if its files have changed
/// since, and the read must be done again. Damage takes the log offline.
pub fn judge<T>(log: &Log, shape: u64, read: Result<T, Problem>) -> Result<Option<T>, Error> {
    let mut state = log.state.lock();
    match read {
        _ if state.shape != shape => Ok(None),
        Ok(value) => Ok(Some(value)),
        Err(Problem::Io(error)) if error.kind() == ErrorKind::WouldBlock => Err(Error::WouldWait),
        Err(Problem::Io(error)) => {
            tracing::error!(partition = log.identity().folder, "a read failed: {error}");
            Err(error.into())
        }
        Err(Problem::Damage(reason)) => {
            state.take_offline(log, reason.clone());
            Err(Error::Damaged(reason))
        }
    }
}
