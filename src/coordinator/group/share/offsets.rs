//! A share group's place in its partitions, as an operator reads and changes it.

use std::collections::BTreeSet;
use std::ops::Range;

use super::ledger::Head;
use super::{Bookmarks, Wait};
use crate::coordinator::group::consumer::{ConsumerGroup, Kind};
use crate::coordinator::group::{GroupShard, require_id};
use crate::coordinator::runtime::Step;
use crate::types::{ErrorCode, LeaderEpoch, Offset, PartitionId, Refusal, Timestamp, TopicId};

/// A ledger in a few figures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub partition: PartitionId,
    /// All before it is finished, and nothing from `end` on.
    pub start: Offset,
    pub end: Offset,
    pub unfinished: u64,
    /// Those of them that are held for a retry, and those whose dead letters are not written yet.
    pub held: u64,
    pub dead: u64,
    pub leader_epoch: Option<LeaderEpoch>,
    created_at: Timestamp,
    redriven: Bookmarks,
}

impl Summary {
    /// The records that are not finished, in a log that has these.
    pub fn lag(&self, readable: &Range<Offset>) -> u64 {
        let new = readable.end.since(self.end.max(readable.start));
        (self.unfinished + new).min(readable.end.since(readable.start))
    }

    /// Whether a dead letter is this ledger's own, and has yet to be redriven.
    pub fn is_owed(&self, found_in: PartitionId, at: Offset, written_at: Timestamp) -> bool {
        written_at >= self.created_at && self.redriven.get(&found_in).is_none_or(|&next| at >= next)
    }
}

impl GroupShard {
    /// In order of partition. A group that is no share group has none.
    pub fn ledgers(&self, id: &str, now: Timestamp) -> Vec<Summary> {
        let ledgers = self.ledgers.of(id).map(|(partition, head, progress)| {
            let (mut held, mut dead) = (0, 0);
            for (offsets, state) in progress.unfinished.iter() {
                match state.wait {
                    Wait::Time(due) if due > now => held += offsets.end.since(offsets.start),
                    Wait::DeadLetter(_) => dead += offsets.end.since(offsets.start),
                    Wait::Time(_) | Wait::Member => {}
                }
            }
            Summary {
                partition,
                start: progress.start(),
                end: progress.end,
                unfinished: progress.unfinished.offsets(),
                held,
                dead,
                leader_epoch: head.leader_epoch,
                created_at: head.created_at,
                redriven: head.redriven.clone(),
            }
        });
        ledgers.collect()
    }

    /// Has the group begin again at each offset, or for `None` where a new group would. Answers for
    /// each in turn, and founds the group if there is none.
    pub fn reset_starts(
        &mut self,
        id: &str,
        starts: &[(PartitionId, Option<Offset>)],
        step: &mut Step,
    ) -> Result<Vec<Result<(), Refusal>>, Refusal> {
        require_id(id)?;
        if !self.groups.contains_key(id) {
            self.found_share_group(ConsumerGroup::new(id.into(), Kind::Share), step)?;
        }
        self.require_idle(id)?;
        let forgotten = starts.iter().filter(|(_, start)| start.is_none());
        let forgotten = BTreeSet::from_iter(forgotten.map(|&(partition, _)| partition));
        (self.ledgers).erase(Some(id), |_, it| forgotten.contains(&it), step.records);
        let reset = |&(partition, start): &(PartitionId, Option<Offset>)| -> Result<(), Refusal> {
            (self.image.partition(partition)).ok_or(ErrorCode::UnknownTopicOrPartition)?;
            let Some(start) = start else { return Ok(()) };
            let (created_at, redriven) = match self.ledgers.get(id, partition) {
                Some((old, _)) => (old.created_at, old.redriven.clone()),
                None => {
                    self.admit_ledger(partition)?;
                    (step.timestamp, Bookmarks::new())
                }
            };
            let head = Head {
                holder: None,
                leader_epoch: None,
                written_in: None,
                created_at,
                redriven,
            };
            (self.ledgers).reset((id, partition), head, start, step.records);
            Ok(())
        };
        Ok(starts.iter().map(reset).collect())
    }

    /// Answers for each topic in turn.
    pub fn delete_starts(
        &mut self,
        id: &str,
        topics: &[TopicId],
        step: &mut Step,
    ) -> Result<Vec<Result<(), Refusal>>, Refusal> {
        require_id(id)?;
        self.require_idle(id)?;
        let known = BTreeSet::from_iter(self.ledgers.of(id).map(|(partition, ..)| partition.topic));
        let doomed = BTreeSet::from_iter(topics);
        (self.ledgers).erase(Some(id), |_, it| doomed.contains(&it.topic), step.records);
        let message = "There is no offset information to delete.";
        let judge = |topic: &TopicId| match self.image.topic_by_id(*topic) {
            _ if known.contains(topic) => Ok(()),
            Some(_) => Err(Refusal::new(ErrorCode::UnknownTopicOrPartition, message)),
            None => Err(ErrorCode::UnknownTopicOrPartition.into()),
        };
        Ok(topics.iter().map(judge).collect())
    }

    fn require_idle(&self, id: &str) -> Result<(), Refusal> {
        match self.group_of(id, Kind::Share)?.member_count() {
            0 => Ok(()),
            _ => Err(Refusal::new(
                ErrorCode::NonEmptyGroup,
                "The group is not empty.",
            )),
        }
    }
}
