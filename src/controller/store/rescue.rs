//! Going on from one node's log when the quorum is lost for good.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use uuid::Uuid;

use super::{
    Contents, Identity, LogFile, LogId, Members, OpenError, RESERVE_BYTES, Snapshot, Vote,
};
use crate::controller::consensus::Applied;
use crate::env::{Disk, Fault};
use crate::metadata::Image;
use crate::types::NodeId;

/// How far terms, indexes and versions jump. Every other log is then behind the new snapshot, and
/// is replaced by it, whatever that log held.
const LEAP: u64 = 1 << 24;

/// The metadata of a node that is not running.
pub struct Survivor {
    file: LogFile,
    contents: Contents,
    applied: Applied,
}

impl Survivor {
    /// `None` if the directory has never been registered in a cluster.
    pub fn open(disk: Arc<dyn Disk>) -> Result<Option<Self>, OpenError> {
        let Some(contents) = super::inspect::stored(&*disk)? else {
            return Ok(None);
        };
        let applied = contents.replayed()?;
        let identity = contents.identity;
        if (applied.image.broker(identity.node)).is_none_or(|it| it.member() != identity.member()) {
            return Ok(None);
        }
        let (file, contents) = LogFile::open(disk, identity, fastrand::u64(..), RESERVE_BYTES)?;
        Ok(Some(Self {
            file,
            contents,
            applied,
        }))
    }

    pub fn node(&self) -> NodeId {
        self.contents.identity.node
    }

    pub fn image(&self) -> &Image {
        &self.applied.image
    }

    /// The term and index of its last entry. Of several survivors, the highest has lost least.
    pub fn log_end(&self) -> (u64, u64) {
        let last = self.contents.last();
        last.map_or((0, 0), |last| (last.term, last.index))
    }

    pub fn voters(&self) -> Vec<NodeId> {
        self.contents.members().voting_nodes()
    }

    /// Makes this node the only voter. It becomes a new member, so that old voters who return
    /// cannot reach it with a log of their own.
    pub fn take_over(mut self) -> io::Result<()> {
        let (node, directory) = (self.node(), Uuid::new_v4());
        let identity = Identity { node, directory };
        let me = identity.member().0;
        let (term, index) = self.log_end();
        let term = term.max(self.contents.vote.map_or(0, |vote| vote.term)) + LEAP;
        let last = Some(LogId {
            term,
            leader: me,
            index: index + LEAP,
        });
        let snapshot = Snapshot {
            last,
            members_since: last,
            members: Members {
                voters: vec![[me].into()],
                learners: [].into(),
            },
            applied: Applied {
                version: self.applied.version + LEAP,
                image: Arc::new(self.image().after_lost_quorum(node, directory)),
            },
        };
        let contents = Contents {
            vote: Some(Vote {
                term,
                candidate: me,
                won: true,
            }),
            snapshot: Some(snapshot),
            ..Contents::new(identity)
        };
        let had_room = self.file.rewrite(contents, fastrand::u64(..));
        let had_room = had_room.map_err(Fault::or_halt)?;
        had_room.then_some(()).ok_or(ErrorKind::StorageFull.into())
    }
}
