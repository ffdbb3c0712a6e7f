//! Moving a group's offsets: first a plan, and then the change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use kafka_protocol::messages::OffsetCommitRequest;
use serde::Serialize;

use super::groups::{require_no_members, unknown};
use super::topics::check_partition;
use crate::client::{Cluster, Isolation, Position, Topic, commit_request, wire_name};
use crate::diagnosis::{self, Group, TopicPartition};
use crate::types::Offset;

/// Where the offsets go, by one of the first three fields.
#[derive(Default)]
pub struct Target {
    pub to: Option<Position>,
    pub shift: Option<i64>,
    /// An offset of `None` deletes the commit.
    pub exact: BTreeMap<TopicPartition, Option<Offset>>,
    /// Only these, unless there are none.
    pub topics: Vec<String>,
    pub partitions: Vec<i32>,
}

#[derive(Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub id: TopicPartition,
    pub old_offset: Option<Offset>,
    pub new_offset: Option<Offset>,
    pub new_lag: Option<u64>,
}

pub struct Reset<'a> {
    cluster: &'a Cluster,
    id: &'a str,
    group: Option<Group>,
    target: Target,
}

impl<'a> Reset<'a> {
    /// The group need not exist if the target names topics.
    pub async fn begin(cluster: &'a Cluster, id: &'a str, target: Target) -> Result<Self> {
        let group = cluster.describe_group(id).await?;
        let names_topics = !target.topics.is_empty() || !target.exact.is_empty();
        ensure!(group.is_some() || names_topics, unknown(id));
        Ok(Self {
            cluster,
            id,
            group,
            target,
        })
    }

    pub fn creates_group(&self) -> bool {
        self.group.is_none()
    }

    pub fn require_no_members(&self) -> Result<()> {
        (self.group.iter()).try_for_each(|group| require_no_members(self.id, group, "reset"))
    }

    /// For each partition that the target covers, in order.
    pub async fn plan(&self) -> Result<Vec<Change>> {
        let (cluster, target, exact) = (self.cluster, &self.target, &self.target.exact);
        let committed = match self.is_of_share_group() {
            true => (cluster.share_positions(self.id).await?.into_iter())
                .map(|(id, position)| (id, position.start_offset))
                .collect(),
            false => cluster.group_offsets(self.id).await?,
        };
        let chosen = self.chosen(&committed).await?;
        let list = |at| cluster.offsets_of(&chosen, at, Isolation::ReadUncommitted);
        let (starts, ends) = (list(Position::Start).await?, list(Position::End).await?);
        let targets = match target.to {
            Some(position) => list(position).await?,
            None => BTreeMap::new(),
        };
        let mut changes = Vec::new();
        for id in chosen {
            let (start, end) = (starts[&id], ends[&id]);
            let old_offset = committed.get(&id).copied();
            let new_offset = match (target.shift, exact.get(&id)) {
                (Some(by), _) => old_offset.map(|old| shifted(old, by, start, end)),
                (_, Some(&offset)) => offset,
                _ => targets.get(&id).copied().or(old_offset),
            };
            changes.push(Change {
                id,
                old_offset,
                new_offset,
                new_lag: new_offset.map(|new| diagnosis::lag(new, start, end)),
            });
        }
        ensure!(
            !exact.is_empty() || changes.iter().any(|change| change.new_offset.is_some()),
            "group {:?} has no offsets to move; give it some with --topic and --to",
            self.id
        );
        Ok(changes)
    }

    /// The partitions that the target covers, in order.
    async fn chosen(
        &self,
        committed: &BTreeMap<TopicPartition, Offset>,
    ) -> Result<Vec<TopicPartition>> {
        let (cluster, target) = (self.cluster, &self.target);
        // No partitions stand for all.
        let mut wanted = BTreeMap::<&str, BTreeSet<i32>>::new();
        for topic in &target.topics {
            wanted.entry(topic).or_default().extend(&target.partitions);
        }
        for id in target.exact.keys() {
            wanted.entry(&id.topic).or_default().insert(id.partition);
        }
        if wanted.is_empty() {
            wanted.extend(committed.keys().map(|id| (&*id.topic, BTreeSet::new())));
        }
        let names = Vec::from_iter(wanted.keys().copied());
        let topics =
            cluster.retrying(|| async { cluster.topics(&names).await?.into_iter().collect() });
        let topics: Vec<Arc<Topic>> = topics.await?;

        let mut chosen = Vec::new();
        for (topic, mut partitions) in topics.iter().zip(wanted.into_values()) {
            if partitions.is_empty() {
                partitions.extend(topic.partitions());
            }
            let name = Arc::from(topic.name.as_str());
            for partition in partitions {
                check_partition(topic, partition)?;
                chosen.push(TopicPartition::new(&name, partition));
            }
        }
        Ok(chosen)
    }

    /// Those of a plan that have an effect.
    pub fn changes<'p>(&self, plan: &'p [Change]) -> Vec<&'p Change> {
        // At the same start, a share group still forgets what it has finished beyond it.
        let forgets = |it: &Change| self.is_of_share_group() && it.new_lag > Some(0);
        let has_effect = |it: &&Change| it.old_offset != it.new_offset || forgets(it);
        plan.iter().filter(has_effect).collect()
    }

    pub async fn apply(&self, changes: &[&Change]) -> Result<()> {
        let outcome = commit(self.cluster, self.id, self.is_of_share_group(), changes).await;
        // The coordinator refuses if someone has joined since.
        if outcome.is_err()
            && let Ok(Some(group)) = self.cluster.describe_group(self.id).await
        {
            require_no_members(self.id, &group, "reset")?;
        }
        outcome
    }

    pub fn is_of_share_group(&self) -> bool {
        self.group.as_ref().is_some_and(Group::is_share_group)
    }
}

/// Stays within what the partition holds.
fn shifted(old: Offset, by: i64, start: Offset, end: Offset) -> Offset {
    Offset(old.0.saturating_add_signed(by)).min(end).max(start)
}

async fn commit(cluster: &Cluster, group: &str, shares: bool, changes: &[&Change]) -> Result<()> {
    if shares {
        let starts = Vec::from_iter(changes.iter().map(|it| (&it.id, it.new_offset)));
        return Ok(cluster.reset_share_group(group, &starts).await?);
    }
    // In one request, so that a consumer that joins meanwhile finds all of it or none.
    let mut request = OffsetCommitRequest::default().with_group_id(wire_name(group));
    for changes in changes.chunk_by(|a, b| a.id.topic == b.id.topic) {
        let offsets = changes
            .iter()
            .filter_map(|c| Some((c.id.partition, c.new_offset?)));
        request
            .topics
            .extend(commit_request(group, &changes[0].id.topic, offsets).topics);
    }
    request.topics.retain(|topic| !topic.partitions.is_empty());
    if !request.topics.is_empty() {
        cluster.commit(&request).await?;
    }
    let deleted = changes.iter().filter(|change| change.new_offset.is_none());
    let deleted = Vec::from_iter(deleted.map(|change| &change.id));
    if !deleted.is_empty() {
        cluster.delete_offsets(group, &deleted).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shift_stops_at_the_ends_of_the_log() {
        for (by, want) in [(3, 18), (-3, 12), (6, 20), (i64::MAX, 20), (i64::MIN, 10)] {
            assert_eq!(
                shifted(Offset(15), by, Offset(10), Offset(20)),
                Offset(want)
            );
        }
    }
}
