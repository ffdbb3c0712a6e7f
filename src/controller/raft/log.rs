//! The store as openraft's log.
//!
//! The commit index is not stored. A node that starts learns it from a leader, if only itself,
//! before it registers, and shows no image until then.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;

use openraft::storage::{IOFlushed, LogState, RaftLogReader, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};

use super::Types;
use crate::controller::store::{Change, Store};

impl RaftLogReader<Types> for Store {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        Ok(self.read(|contents| {
            let entries = contents.entries.range(range);
            entries.map(|(_, entry)| entry.clone().into()).collect()
        }))
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.read(|contents| contents.vote.map(Into::into)))
    }
}

impl RaftLogStorage<Types> for Store {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        Ok(self.read(|contents| LogState {
            last_purged_log_id: contents.purged.map(Into::into),
            last_log_id: contents.last().map(Into::into),
        }))
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        let change = Change::Vote((*vote).into());
        self.write_and_wait(vec![change]).await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        let changes = (entries.into_iter()).map(|entry| Change::Append(entry.into()));
        self.write(changes.collect(), || callback.io_completed(Ok(())))
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let from = last.map_or(0, |last| last.index + 1);
        self.write_and_wait(vec![Change::Truncate(from)]).await
    }

    async fn purge(&mut self, upto: LogIdOf<Types>) -> io::Result<()> {
        Store::purge(self, upto.into());
        Ok(())
    }
}
