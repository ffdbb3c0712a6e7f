//! Gathers what [`diagnosis`](crate::diagnosis) needs, with requests that any broker answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep};

use super::{Cluster, Error, Isolation, Position, Result};
use crate::diagnosis::{
    Group, Oldest, Partition, RECENT, Retention, Snapshot, TopicPartition, Watch,
};
use crate::env;
use crate::record::{Batch, Corrupt};
use crate::types::{ErrorCode, Offset, Timestamp};

/// Partitions whose oldest record is looked up at once.
const LOOKUPS_MAX: usize = 8;

/// Enough to tell a typical record's size. A broker sends the first batch whole in any case.
const SAMPLE_BYTES: i32 = 32 << 10;

impl Cluster {
    /// The group as it is now, and unless it is a share group its partitions. `None` if there is
    /// no such group.
    pub async fn snapshot(&self, id: &str) -> Result<Option<Snapshot>> {
        let Some(group) = self.describe_group(id).await? else {
            return Ok(None);
        };
        // Commits are read before ends, so that none lies past its end.
        let committed = match group.is_share_group() {
            true => BTreeMap::new(),
            false => self.group_offsets(id).await?,
        };
        let (mut partitions, mut offline) = (BTreeMap::new(), BTreeMap::new());
        let topics = topics_of(&group, &committed).into_iter();
        for topic in topics.filter(|_| !group.is_share_group()) {
            let backlogs = match self.backlogs(&topic, &committed).await {
                Err(error) if is_missing(&error) => continue,
                backlogs => backlogs?,
            };
            for (id, partition) in backlogs {
                if let Some(partition) = partition {
                    partitions.insert(id, partition);
                } else {
                    offline.insert(id.clone(), committed.get(&id).copied());
                }
            }
        }
        Ok(Some(Snapshot {
            at: env::wall_clock(),
            group,
            partitions,
            offline,
        }))
    }

    /// Takes readings of the partitions in `first` for as long as `watch` asks.
    pub async fn watch(&self, id: &str, first: &Snapshot, watch: &mut Watch) -> Result<()> {
        let began = Instant::now();
        let topics = BTreeSet::from_iter(first.partitions.keys().map(|id| &id.topic));
        while let Some(pause) = watch.pause() {
            sleep(pause).await;
            let committed = self.group_offsets(id).await?;
            let mut ends = BTreeMap::new();
            for &topic in &topics {
                ends.insert(topic, self.online_offsets(topic, Position::End).await?);
            }
            watch.record(began.elapsed(), |id| {
                let end = ends.get(&id.topic)?.get(id.partition as usize)?;
                Some((committed.get(id).copied(), (*end)?))
            });
        }
        Ok(())
    }

    /// `None` for a partition that is offline.
    async fn backlogs(
        &self,
        topic: &Arc<str>,
        committed: &BTreeMap<TopicPartition, Offset>,
    ) -> Result<Vec<(TopicPartition, Option<Partition>)>> {
        let lately = Timestamp(env::wall_clock().0 - RECENT.as_millis() as i64);
        let bounds = self.bounds(topic).await?;
        let recents = self.online_offsets(topic, Position::Time(lately)).await?;
        let retention = self.retention(topic).await?;
        let bounds = (0..).zip(bounds.into_iter().zip(recents));
        let lookups = bounds.map(|(index, (bounds, recent))| async move {
            let id = TopicPartition::new(topic, index);
            let Some(((start, end), recent)) = bounds.zip(recent) else {
                return Ok((id, None));
            };
            let committed = committed.get(&id).copied();
            let oldest = match committed {
                Some(committed) => self.oldest(&id, committed.max(start), end).await?,
                None => Some(Oldest::Unknown),
            };
            let partition = oldest.map(|oldest| Partition {
                start,
                end,
                committed,
                oldest,
                has_recent: recent < end,
                retention,
            });
            Ok((id, partition))
        });
        stream::iter(lookups)
            .buffered(LOOKUPS_MAX)
            .try_collect()
            .await
    }

    async fn retention(&self, topic: &str) -> Result<Retention> {
        let settings = match self.topic_settings(topic).await {
            Err(error) if error.code() == Some(ErrorCode::TopicAuthorizationFailed) => Vec::new(),
            settings => settings?,
        };
        let value = |name| {
            (settings.iter().find(|setting| setting.name == name))?
                .value
                .as_deref()
        };
        let deletes = value("cleanup.policy").is_some_and(|policy| policy.contains("delete"));
        // No limit is -1, which is no u64.
        let limit = |name| value(name).filter(|_| deletes)?.parse().ok();
        Ok(Retention {
            time: limit("retention.ms").map(Duration::from_millis),
            bytes: limit("retention.bytes"),
        })
    }

    /// The first record that a consumer would get between `from` and `end`. `None` if the
    /// partition is offline, as this very read may have made it.
    async fn oldest(
        &self,
        id: &TopicPartition,
        mut from: Offset,
        end: Offset,
    ) -> Result<Option<Oldest>> {
        while from < end {
            let sample = self.fetch(id, from, SAMPLE_BYTES, Isolation::ReadUncommitted);
            let batches = match sample.await {
                Err(error) if is_out_of_reach(&error) => return Ok(Some(Oldest::Unknown)),
                Err(error) if error.is_offline() => return Ok(None),
                fetched => fetched?.map(|it| it.batches).unwrap_or_default(),
            };
            let next = batches.last().map(|batch| batch.header().next_offset());
            match (first_record(&batches, from), next) {
                (Ok(Some(found)), _) => return Ok(Some(found)),
                (Ok(None), Some(next)) if next > from => from = next,
                _ => return Ok(Some(Oldest::Unknown)),
            }
        }
        Ok(Some(Oldest::Absent))
    }
}

fn topics_of(group: &Group, committed: &BTreeMap<TopicPartition, Offset>) -> BTreeSet<Arc<str>> {
    let committed = committed.keys().map(|id| id.topic.clone());
    committed
        .chain(group.topics().into_iter().map(Arc::from))
        .collect()
}

/// A member may subscribe to any name.
fn is_missing(error: &Error) -> bool {
    matches!(error, Error::UnknownTopic(_))
        || error.code() == Some(ErrorCode::InvalidTopicException)
}

/// Retention has just taken the record, it is damaged, or this user may not read the topic.
fn is_out_of_reach(error: &Error) -> bool {
    error.code() == Some(ErrorCode::OffsetOutOfRange)
        || error.is_denial()
        || matches!(error, Error::Corrupt { .. })
}

fn first_record(batches: &[Batch], from: Offset) -> std::result::Result<Option<Oldest>, Corrupt> {
    let headers = || batches.iter().map(Batch::header);
    let bytes: usize = headers().map(|header| header.size()).sum();
    let offsets: u64 = headers().map(|header| header.offset_count()).sum();
    for batch in batches.iter().filter(|batch| !batch.header().is_control()) {
        for record in batch.records()?.iter() {
            let record = record?;
            if record.offset >= from {
                return Ok(Some(Oldest::Found {
                    timestamp: record.timestamp,
                    bytes_per_offset: bytes as f64 / offsets as f64,
                }));
            }
        }
    }
    Ok(None)
}
