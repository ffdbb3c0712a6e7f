//! What a partition's leader asks of a ledger.
//!
//! Opening a ledger makes the caller its holder, and fences the last one. A holder has one call
//! under way at a time and numbers them, so a call that is repeated, or comes late, changes nothing.

use serde::{Deserialize, Serialize};

use super::ledger::Head;
use super::{Bookmarks, Change, Stored};
use crate::coordinator::group::GroupShard;
use crate::coordinator::group::consumer::Kind;
use crate::coordinator::runtime::Step;
use crate::types::{ErrorCode, LeaderEpoch, Offset, PartitionId, Refusal, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Posting {
    pub partition: PartitionId,
    /// Drawn at random for each opening.
    pub holder: u64,
    pub act: Act,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Act {
    Open {
        leader_epoch: LeaderEpoch,
        /// These two are for a partition that is new to the group.
        start: Offset,
        now: Timestamp,
    },
    /// With nothing to write, this only asks whether the caller is still the holder.
    Write {
        changes: Vec<Change>,
        redriven: Option<Bookmarks>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Posted {
    /// For each posting in turn, with the ledger if it was opened.
    pub outcomes: Vec<Result<Option<Stored>, Refusal>>,
    /// The coordinator is short of memory for unfinished records.
    pub crowded: bool,
}

impl GroupShard {
    /// Carries out the call with this `number`.
    pub fn post(&mut self, id: &str, number: u64, postings: &[Posting], step: &mut Step) -> Posted {
        let post = |posting| self.post_one(id, number, posting, step);
        Posted {
            outcomes: postings.iter().map(post).collect(),
            crowded: self.ledgers.is_crowded(),
        }
    }

    fn post_one(
        &mut self,
        id: &str,
        number: u64,
        posting: &Posting,
        step: &mut Step,
    ) -> Result<Option<Stored>, Refusal> {
        let (place, holder) = ((id, posting.partition), Some((posting.holder, number)));
        let old = self.ledgers.get(id, posting.partition);
        let old = old.map(|(head, _)| head.clone());
        let held = old.as_ref().and_then(|head| head.holder);
        let last = held.and_then(|(holder, last)| (holder == posting.holder).then_some(last));
        match (&posting.act, old) {
            (Act::Write { changes, redriven }, Some(mut head)) if last.is_some() => {
                if last < Some(number) && (!changes.is_empty() || redriven.is_some()) {
                    head.holder = holder;
                    head.written_in = head.leader_epoch;
                    head.redriven = redriven.clone().unwrap_or(head.redriven);
                    self.ledgers.change(place, head, changes, step.records);
                }
                Ok(None)
            }
            (Act::Write { .. }, _) => Err(fenced()),
            (&Act::Open { leader_epoch, .. }, Some(mut head)) => {
                let before = head.leader_epoch.replace(leader_epoch);
                if before > head.leader_epoch {
                    return Err(fenced());
                }
                if last.is_none() {
                    head.holder = holder;
                    head.written_in = head.written_in.or(head.leader_epoch);
                    self.ledgers.change(place, head, &[], step.records);
                }
                Ok(self.stored(place))
            }
            (
                &Act::Open {
                    leader_epoch,
                    start,
                    now,
                },
                None,
            ) => {
                // Or a member that has been dropped could bring back what an operator deleted.
                if self.group_of(id, Kind::Share)?.member_count() == 0 {
                    let message = format!("Share group {id} has no members.");
                    return Err(Refusal::new(ErrorCode::UnknownMemberId, message));
                }
                self.admit_ledger(posting.partition)?;
                let head = Head {
                    holder,
                    leader_epoch: Some(leader_epoch),
                    written_in: Some(leader_epoch),
                    created_at: now,
                    redriven: Bookmarks::new(),
                };
                self.ledgers.reset(place, head, start, step.records);
                Ok(self.stored(place))
            }
        }
    }

    pub(super) fn admit_ledger(&self, partition: PartitionId) -> Result<(), Refusal> {
        if self.image.partition(partition).is_none() {
            return Err(ErrorCode::UnknownTopicOrPartition.into());
        }
        if !self.ledgers.has_room_for_another() {
            let message = "The broker has no memory for more partitions of share groups: raise \
                           klamm.memory.bytes.";
            return Err(Refusal::new(ErrorCode::PolicyViolation, message));
        }
        Ok(())
    }

    fn stored(&self, (group, id): (&str, PartitionId)) -> Option<Stored> {
        let (head, progress) = self.ledgers.get(group, id)?;
        Some(Stored {
            end: progress.end,
            unfinished: progress.changes(),
            leader_epoch: head.written_in,
            redriven: head.redriven.clone(),
        })
    }
}

fn fenced() -> Refusal {
    let message = "The group's offsets were changed, or another node delivers the partition.";
    Refusal::new(ErrorCode::NotLeaderOrFollower, message)
}
