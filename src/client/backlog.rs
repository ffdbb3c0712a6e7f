//! Gathers what [`diagnosis`](crate::diagnosis) needs, with requests that any broker answers.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep};

use super::{Cluster, Error, Isolation, Position, Result};
use crate::diagnosis::{Oldest, Partition, RECENT, Retention, Snapshot, TopicPartition, Watch};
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
        if !group.is_share_group() {
            let mut topics = group.topics();
            topics.extend(committed.keys().map(|id| &*id.topic));
            for (id, partition) in self.backlogs(&Vec::from_iter(topics), &committed).await? {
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
        let mut topics = Vec::from_iter(first.partitions.keys().map(|id| &*id.topic));
        topics.dedup();
        while let Some(pause) = watch.pause() {
            sleep(pause).await;
            let committed = self.group_offsets(id).await?;
            let ends = self.online_offsets(&topics, Position::End).await?;
            watch.record(began.elapsed(), |id| {
                Some((committed.get(id).copied(), (*ends.get(id)?)?))
            });
        }
        Ok(())
    }

    /// `None` for a partition that is offline.
    async fn backlogs(
        &self,
        topics: &[&str],
        committed: &BTreeMap<TopicPartition, Offset>,
    ) -> Result<Vec<(TopicPartition, Option<Partition>)>> {
        let lately = Timestamp(env::wall_clock().0 - RECENT.as_millis() as i64);
        let bounds = self.bounds(topics).await?;
        let recents = &self.online_offsets(topics, Position::Time(lately)).await?;
        let retentions = &self.retentions(topics).await?;
        let lookups = bounds.into_iter().map(|(id, bounds)| async move {
            let Some(((start, end), recent)) = bounds.zip(recents.get(&id).copied().flatten())
            else {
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
                retention: retentions.get(&*id.topic).copied().unwrap_or_default(),
            });
            Ok((id, partition))
        });
        stream::iter(lookups)
            .buffered(LOOKUPS_MAX)
            .try_collect()
            .await
    }

    async fn retentions(&self, topics: &[&str]) -> Result<HashMap<String, Retention>> {
        let keys = ["cleanup.policy", "retention.ms", "retention.bytes"];
        let values = self.topic_values(topics, keys).await?.into_iter();
        let retentions = values.map(|(topic, [policy, time, bytes])| {
            let deletes = policy.is_some_and(|policy| policy.contains("delete"));
            // No limit is -1, which is no u64.
            let limit = |value: Option<String>| value.filter(|_| deletes)?.parse().ok();
            let (time, bytes) = (limit(time).map(Duration::from_millis), limit(bytes));
            (topic, Retention { time, bytes })
        });
        Ok(retentions.collect())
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

/// The record or its topic has just been deleted, it is damaged, or this user may not read it.
fn is_out_of_reach(error: &Error) -> bool {
    error.code() == Some(ErrorCode::OffsetOutOfRange)
        || error.is_denial()
        || matches!(error, Error::Corrupt { .. } | Error::UnknownTopic(_))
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
