//! Committing, reading and deleting a group's offsets.

use std::sync::Arc;
use std::time::Duration;

use super::classic::Identity;
use super::consumer::Kind;
use super::offset_map::{Selection, topic_bytes};
use super::record::{Committed, OffsetKey, Record};
use super::rules::COMMIT_BYTES_MAX;
use super::{GroupShard, Listing, require_id};
use crate::coordinator::runtime::Step;
use crate::metadata::{Image, Topic};
use crate::types::{ErrorCode, LeaderEpoch, PartitionId, ProducerId, TopicId};

/// How a request names a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TopicRef<'a> {
    Name(&'a str),
    Id(TopicId),
}

impl TopicRef<'_> {
    fn find(self, image: &Image) -> Result<&Topic, ErrorCode> {
        let topic = match self {
            Self::Name(name) => image.topic(name).ok_or(ErrorCode::UnknownTopicOrPartition),
            Self::Id(id) => image.topic_by_id(id).ok_or(ErrorCode::UnknownTopicId),
        };
        topic.map(Arc::as_ref)
    }

    fn find_with(self, partition: i32, image: &Image) -> Result<&Topic, ErrorCode> {
        let topic = self.find(image)?;
        let partition = topic.partition(partition);
        partition
            .and(Some(topic))
            .ok_or(ErrorCode::UnknownTopicOrPartition)
    }
}

#[derive(Debug)]
pub struct Commit<'a> {
    pub identity: Identity<'a>,
    /// Negative from a client that is no member: one that assigns itself partitions, or a tool.
    pub generation: i32,
    /// Whether the client could be told that its member epoch is stale.
    pub knows_member_epochs: bool,
    /// Takes the place of `offsets.retention.minutes`.
    pub retention: Option<Duration>,
    pub partitions: Vec<PartitionCommit<'a>>,
}

impl Commit<'_> {
    /// Those of its partitions that exist.
    pub(super) fn ids(&self, image: &Image) -> impl Iterator<Item = PartitionId> {
        self.partitions.iter().filter_map(|entry| {
            let index = entry.partition;
            let topic = entry.topic.find_with(index, image).ok()?.id;
            Some(PartitionId { topic, index })
        })
    }
}

#[derive(Debug)]
pub struct PartitionCommit<'a> {
    pub topic: TopicRef<'a>,
    pub partition: i32,
    pub offset: i64,
    pub leader_epoch: Option<LeaderEpoch>,
    pub metadata: &'a str,
}

/// What a group has committed in one topic, in order of partition.
#[derive(Debug, PartialEq)]
pub struct TopicOffsets {
    pub name: Arc<str>,
    pub id: TopicId,
    pub partitions: Vec<(i32, Committed)>,
}

impl GroupShard {
    /// Answers for each partition in turn. An unknown one says so even if the group refuses.
    pub fn commit(
        &mut self,
        id: &str,
        commit: &Commit,
        image: &Image,
        step: &mut Step,
    ) -> Vec<Result<(), ErrorCode>> {
        let topics: Vec<_> = (commit.partitions.iter())
            .map(|entry| entry.topic.find_with(entry.partition, image))
            .collect();
        let entries = || commit.partitions.iter().zip(topics.iter().copied());
        let record_bytes = entries().filter_map(|(entry, topic)| {
            let variable = id.len() + topic.ok()?.name.len() + entry.metadata.len();
            Some(Committed::OVERHEAD_BYTES + variable)
        });
        let admitted = match record_bytes.sum() {
            // With nothing to store, the group is neither consulted nor created.
            0 => Ok(()),
            1..=COMMIT_BYTES_MAX if step.records.transaction.is_some() => {
                self.admit_in_transaction(id, commit, step)
            }
            1..=COMMIT_BYTES_MAX => self.admit_commit(id, commit, step),
            _ => Err(ErrorCode::InvalidCommitOffsetSize),
        };

        let store = |(entry, topic): (&PartitionCommit, Result<&Topic, ErrorCode>)| {
            let topic = topic?;
            admitted?;
            self.check_metadata(entry.metadata)?;
            let key = OffsetKey {
                group: id,
                topic: &topic.name,
                partition: entry.partition,
            };
            let committed = Committed {
                offset: entry.offset,
                leader_epoch: entry.leader_epoch,
                metadata: entry.metadata.into(),
                committed_at: step.timestamp,
                expires_at: commit.retention.map(|retention| step.timestamp + retention),
                topic_id: topic.id,
            };
            self.check_room(&key, &committed, step.records.transaction.map(|it| it.id))?;
            self.write(Record::Offset(key, Some(committed)), step);
            Ok(())
        };
        entries().map(store).collect()
    }

    pub(super) fn admit_commit(
        &mut self,
        id: &str,
        commit: &Commit,
        step: &Step,
    ) -> Result<(), ErrorCode> {
        if self.groups.contains_key(id) {
            self.as_member(id, commit.identity, step.now, |group, cx| {
                group.admit_commit(commit, cx, step.now)
            })
        } else if commit.generation < 0 {
            self.create(id, step.now)
        } else {
            Err(ErrorCode::GroupIdNotFound)
        }
    }

    /// However full the node is, a group's offsets can still move.
    fn check_room(
        &self,
        key: &OffsetKey,
        new: &Committed,
        transaction: Option<ProducerId>,
    ) -> Result<(), ErrorCode> {
        let memory = &self.rules.offset_memory;
        let moves = || {
            let group = self.groups.get(key.group);
            group.is_some_and(|group| group.offsets.only_moves(key, new, transaction))
        };
        let fits = memory.has_room(topic_bytes(key.topic) + new.held_bytes()) || moves();
        fits.then_some(()).ok_or(ErrorCode::PolicyViolation)
    }

    fn check_metadata(&self, metadata: &str) -> Result<(), ErrorCode> {
        // Despite the setting's name, Kafka counts Java's characters, which are never more than
        // the bytes. Whatever it says, older versions of OffsetFetch must be able to carry them.
        let max = self.rules.offset_metadata_max;
        let too_long = metadata.len() > max && metadata.encode_utf16().count() > max;
        if too_long || metadata.len() > i16::MAX as usize {
            return Err(ErrorCode::OffsetMetadataTooLarge);
        }
        Ok(())
    }

    /// Decides whether a client that says it is a member may read offsets. Only the consumer
    /// protocol asks that.
    pub fn admit_fetch(&self, id: &str, member_id: &str, epoch: i32) -> Result<(), ErrorCode> {
        let group = self.find(id, Kind::Consumer);
        group.map_or(Ok(()), |group| group.admit_fetch(member_id, epoch))
    }

    /// Answers for each partition in turn. Only a topic id can be unknown: a name or a group that
    /// does not exist simply has nothing committed.
    pub fn offsets(
        &self,
        id: &str,
        partitions: &[(TopicRef, i32)],
        image: &Image,
    ) -> Vec<Result<Option<Committed>, ErrorCode>> {
        let group = self.groups.get(id);
        let read = |&(topic, partition): &(TopicRef, i32)| {
            let name = match topic {
                TopicRef::Name(name) => name,
                TopicRef::Id(_) => &topic.find(image)?.name,
            };
            Ok(group.and_then(|group| group.offsets.get(name, partition).cloned()))
        };
        partitions.iter().map(read).collect()
    }

    /// As [`Self::offsets`], but refuses each partition that an open transaction may yet change.
    pub fn stable_offsets(
        &self,
        id: &str,
        partitions: &[(TopicRef, i32)],
        image: &Image,
    ) -> Vec<Result<Option<Committed>, ErrorCode>> {
        let mut offsets = self.offsets(id, partitions, image);
        for (offset, &(topic, partition)) in offsets.iter_mut().zip(partitions) {
            if (topic.find(image)).is_ok_and(|topic| self.is_unstable(id, &topic.name, partition)) {
                *offset = Err(ErrorCode::UnstableOffsetCommit);
            }
        }
        offsets
    }

    pub fn all_offsets(&self, id: &str) -> Vec<TopicOffsets> {
        let group = self.groups.get(id);
        group.map_or_else(Vec::new, |group| group.offsets.by_topic())
    }

    /// Every group with all that it has committed.
    pub fn summarize(&self) -> impl Iterator<Item = (Listing, Vec<TopicOffsets>)> {
        let groups = self.groups.values();
        groups.map(|group| (group.membership.listing(), group.offsets.by_topic()))
    }

    /// Answers for each partition in turn. Offsets in topics that members read are kept.
    pub fn delete_offsets(
        &mut self,
        id: &str,
        partitions: &[(&str, i32)],
        image: &Image,
        step: &mut Step,
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        require_id(id)?;
        let group = self.group(id)?;
        if self.find(id, Kind::Share).is_some() {
            return Err(ErrorCode::GroupIdNotFound);
        }
        if group.membership.has_foreign_members() {
            return Err(ErrorCode::NonEmptyGroup);
        }
        let subscribed = group.membership.subscribed_topics();
        let mut doomed = Selection::new();
        let judge = |&(name, partition): &(&str, i32)| {
            let topic = TopicRef::Name(name).find_with(partition, image)?;
            if subscribed.as_ref().is_none_or(|all| all.contains(name)) {
                return Err(ErrorCode::GroupSubscribedToTopic);
            }
            if group.offsets.versions(name, partition).next().is_some() {
                doomed.push((topic.name.clone(), partition));
            }
            Ok(())
        };
        let outcomes = partitions.iter().map(judge).collect();
        // A request may repeat a partition any number of times.
        doomed.sort_unstable();
        doomed.dedup();
        self.forget_offsets(id, doomed, step);
        Ok(outcomes)
    }

    pub(super) fn forget_offsets(&mut self, group: &str, doomed: Selection, step: &mut Step) {
        for &(ref topic, partition) in &doomed {
            let key = OffsetKey {
                group,
                topic,
                partition,
            };
            self.write(Record::Offset(key, None), step);
        }
    }
}
