//! How far a view has been filled, kept beside its log so that it outlasts the records.
//!
//! A bookmark speaks only of what is committed, so it stays true whenever it is stored, on whichever
//! replica, and through any truncation.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Storage;
use super::journal::Change;
use super::log::{Ledger, Log};
use crate::types::{LeaderEpoch, Offset};

/// The records before `end` are, or were, all the matches before `source`. Of two, the greater holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bookmark {
    /// The view's. It comes first, since a leader that was elected out of sync may have less.
    pub epoch: LeaderEpoch,
    pub end: Offset,
    pub source: Position,
}

/// Where a reader of a log stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// That of the record before `offset`, if it is known. It shows if the log has lost that record.
    pub epoch: Option<LeaderEpoch>,
    pub offset: Offset,
}

impl Ledger {
    /// Says whether it is news. One at the very beginning is not, so an empty view needs no file.
    pub(super) fn raise_bookmark(&mut self, to: Bookmark) -> bool {
        let is_news = match &self.bookmark {
            Some(known) => to > **known,
            None => to.source.offset > Offset::ZERO,
        };
        if is_news {
            self.bookmark = Some(Box::new(to));
        }
        is_news
    }
}

impl Log {
    pub fn bookmark(&self) -> Option<Bookmark> {
        self.state.lock().ledger.bookmark.as_deref().copied()
    }
}

impl Storage {
    /// It becomes durable in the next round, so before any later trim. A damaged log takes it too,
    /// for when it is emptied.
    pub fn raise_bookmark(&self, log: &Arc<Log>, to: Bookmark) {
        let state = &mut *log.state.lock();
        if state.deleted || !state.ledger.raise_bookmark(to) {
            return;
        }
        if log.identity.get().is_none() {
            self.register(log, state);
        }
        (state.pending).pop_if(|last| matches!(last, Change::Bookmark(_)));
        self.journal_change(log, state, Change::Bookmark(to));
    }
}
