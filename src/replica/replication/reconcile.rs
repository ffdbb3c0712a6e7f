//! Finding where a follower's log leaves its leader's, by leader epoch (KIP-101, KIP-279).
//!
//! One epoch has one leader, which never takes a record back. So two logs that hold the same
//! offset in the same epoch are the same up to there. The high watermark plays no part: a
//! follower's lags, and to cut back to it would drop records that were acknowledged.

use super::wire::Verdict;
use crate::controller::LogEnd;
use crate::storage::Log;
use crate::types::{LeaderEpoch, Offset};

/// The leader's half: `Ok` if the follower can go on from where it ends.
pub fn compare(own: &Log, follower: LogEnd) -> Result<(), Verdict> {
    let offsets = own.offsets();
    let restart = Err(Verdict::Restart {
        start: offsets.start,
    });
    let Some(last) = follower.epoch else {
        return match (offsets.start..=offsets.end).contains(&follower.end) {
            true => Ok(()),
            false => restart,
        };
    };
    // With no epoch as old as its last, nothing vouches for what it knows of producers.
    if follower.end < offsets.start || own.first_epoch().is_none_or(|first| last < first) {
        return restart;
    }
    match own.end_of_epoch(last) {
        (epoch, end) if epoch == last && follower.end <= end => Ok(()),
        (epoch, end) => Err(Verdict::Diverged { epoch, end }),
    }
}

/// The follower's half: where to cut, when the leader's `epoch` stops at `end`. If the follower
/// lacks that epoch too, the next comparison goes further back.
pub fn cut_point(own: &Log, epoch: LeaderEpoch, end: Offset) -> Offset {
    end.min(own.end_of_epoch(epoch).1)
}
