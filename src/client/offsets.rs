//! The offsets of partitions' logs: at their starts, at their ends, and at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use kafka_protocol::messages::ListOffsetsRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};

use super::{Cluster, Error, ITEMS_AT_ONCE, Isolation, Result, parse_time, wire_millis, wire_name};
use crate::diagnosis::TopicPartition;
use crate::types::{ErrorCode, Offset, Timestamp};

/// A place in each partition of a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Start,
    End,
    /// This offset, or the nearer end of a partition that does not hold it.
    Offset(Offset),
    /// The first record at or after this time, or the end if there is none.
    Time(Timestamp),
}

/// `start`, `end`, an offset, or a [time](parse_time). Epoch milliseconds need their `@` here.
impl FromStr for Position {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match (text, text.parse()) {
            ("start", _) => Ok(Self::Start),
            ("end", _) => Ok(Self::End),
            (_, Ok(offset)) => Ok(Self::Offset(Offset(offset))),
            _ => parse_time(text).map(Self::Time),
        }
    }
}

/// ListOffsets takes these in place of a time.
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

/// What was asked for, or the error that shows it to be offline.
type ByPartition<T> = BTreeMap<TopicPartition, Result<T>>;

impl Cluster {
    /// The offset at `position` in each partition of the topic.
    pub async fn list_offsets(&self, topic: &str, position: Position) -> Result<Vec<Offset>> {
        self.retrying(|| async {
            let ids = partition_ids(topic, self.topic(topic).await?.partitions());
            let listed = self.try_offsets(&ids, position, Isolation::ReadUncommitted);
            listed.await?.into_values().collect()
        })
        .await
    }

    /// As [`list_offsets`](Self::list_offsets) for some partitions, whatever the state of the
    /// others. Those of one topic must lie together. `isolation` decides where a partition ends.
    pub async fn offsets_of(
        &self,
        ids: &[TopicPartition],
        position: Position,
        isolation: Isolation,
    ) -> Result<BTreeMap<TopicPartition, Offset>> {
        self.retrying(|| async {
            let listed = self.try_offsets(ids, position, isolation).await?;
            listed
                .into_iter()
                .map(|(id, offset)| Ok((id, offset?)))
                .collect()
        })
        .await
    }

    /// As [`offsets_of`](Self::offsets_of), within one topic.
    pub async fn offsets_in(
        &self,
        topic: &str,
        partitions: &[i32],
        position: Position,
        isolation: Isolation,
    ) -> Result<BTreeMap<i32, Offset>> {
        let ids = partition_ids(topic, partitions.iter().copied());
        let offsets = self.offsets_of(&ids, position, isolation).await?;
        Ok(offsets
            .into_iter()
            .map(|(id, offset)| (id.partition, offset))
            .collect())
    }

    /// The offset at `position` in each partition of those of `topics` that exist. A partition that
    /// is offline gives `None`, and is not waited for.
    pub async fn online_offsets(
        &self,
        topics: &[&str],
        position: Position,
    ) -> Result<BTreeMap<TopicPartition, Option<Offset>>> {
        self.retrying(|| async {
            let ids = self.partitions_of(topics).await?;
            let listed = self
                .try_offsets(&ids, position, Isolation::ReadUncommitted)
                .await?;
            Ok(listed
                .into_iter()
                .map(|(id, offset)| (id, offset.ok()))
                .collect())
        })
        .await
    }

    /// As [`online_offsets`](Self::online_offsets), with the start and the end of each.
    pub async fn bounds(
        &self,
        topics: &[&str],
    ) -> Result<BTreeMap<TopicPartition, Option<(Offset, Offset)>>> {
        self.retrying(|| async {
            let (ids, isolation) = (
                self.partitions_of(topics).await?,
                Isolation::ReadUncommitted,
            );
            let starts = self.offsets_at(&ids, EARLIEST, isolation).await?;
            let ends = self.offsets_at(&ids, LATEST, isolation).await?;
            let both = starts.into_iter().zip(ends.into_values());
            let both =
                both.map(|((id, start), end)| (id, start.ok().flatten().zip(end.ok().flatten())));
            Ok(both.collect())
        })
        .await
    }

    /// Of those of `topics` that exist. A group's member may subscribe to any name.
    async fn partitions_of(&self, topics: &[&str]) -> Result<Vec<TopicPartition>> {
        let mut ids = Vec::new();
        for topic in self.topics(topics).await? {
            match topic {
                Ok(topic) => ids.extend(partition_ids(&topic.name, topic.partitions())),
                Err(Error::UnknownTopic(_)) => {}
                Err(error) if error.code() == Some(ErrorCode::InvalidTopicException) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(ids)
    }

    pub(super) async fn try_offsets(
        &self,
        ids: &[TopicPartition],
        position: Position,
        isolation: Isolation,
    ) -> Result<ByPartition<Offset>> {
        // The end is read first: a record that arrives between the two calls is not skipped.
        let ends = self.offsets_at(ids, LATEST, isolation).await?;
        let time = match position {
            Position::End => None,
            Position::Start | Position::Offset(_) => Some(EARLIEST),
            Position::Time(time) => Some(time.0.max(0)),
        };
        let mut found = match time {
            Some(time) => self.offsets_at(ids, time, isolation).await?,
            None => ByPartition::new(),
        };
        let mut settle = |id: &TopicPartition, end: Result<Option<Offset>>| {
            let end = end?.unwrap_or_default();
            let found = found.remove(id).unwrap_or(Ok(None))?.unwrap_or(end);
            Ok(match position {
                Position::Offset(wanted) => wanted.min(end).max(found),
                _ => found,
            })
        };
        let ends = ends.into_iter();
        Ok(ends
            .map(|(id, end)| (id.clone(), settle(&id, end)))
            .collect())
    }

    /// Has an entry for each of `ids`.
    async fn offsets_at(
        &self,
        ids: &[TopicPartition],
        time: i64,
        isolation: Isolation,
    ) -> Result<ByPartition<Option<Offset>>> {
        let by_topic = Vec::from_iter(ids.chunk_by(|a, b| a.topic == b.topic));
        let names = Vec::from_iter(by_topic.iter().map(|ids| &*ids[0].topic));
        let topics = self.topics(&names).await?;
        let (mut offsets, mut led) = (ByPartition::new(), BTreeMap::<_, Vec<_>>::new());
        for (topic, ids) in topics.into_iter().zip(by_topic) {
            let topic = topic?;
            for id in ids {
                // A broker refuses a partition that is named twice.
                if offsets.contains_key(id) {
                    continue;
                }
                let leader = Error::unless_offline(topic.leader(id.partition))?;
                let asked = leader.map(|it| led.entry(it.clone()).or_default().push(id.clone()));
                offsets.insert(id.clone(), asked.map(|()| None));
            }
        }
        for (leader, ids) in led {
            for some in ids.chunks(ITEMS_AT_ONCE) {
                let request = self.list_request(some, time, isolation);
                for topic in self.call(&leader, &request).await?.topics {
                    let name = Arc::from(topic.name.as_str());
                    for found in topic.partitions {
                        let index = found.partition_index;
                        let checked =
                            Error::unless_offline(Error::check(found.error_code, None, || {
                                format!("list the offsets of partition {index} of {name:?}")
                            }))?;
                        if let Some(offset) = offsets.get_mut(&TopicPartition::new(&name, index)) {
                            *offset = checked.map(|()| Offset::from_wire(found.offset));
                        }
                    }
                }
            }
        }
        Ok(offsets)
    }

    fn list_request(
        &self,
        ids: &[TopicPartition],
        time: i64,
        isolation: Isolation,
    ) -> ListOffsetsRequest {
        let partition = |id: &TopicPartition| {
            ListOffsetsPartition::default()
                .with_partition_index(id.partition)
                .with_timestamp(time)
        };
        let topics = ids.chunk_by(|a, b| a.topic == b.topic).map(|ids| {
            ListOffsetsTopic::default()
                .with_name(wire_name(&ids[0].topic))
                .with_partitions(ids.iter().map(partition).collect())
        });
        ListOffsetsRequest::default()
            .with_replica_id((-1).into())
            .with_isolation_level(isolation as i8)
            .with_timeout_ms(wire_millis(self.timeout()))
            .with_topics(topics.collect())
    }

    /// From the start to the end of each partition, as leaders give them when they are asked once.
    /// A partition that is offline, or whose leader is away, is left out and not waited for.
    pub async fn known_bounds(
        &self,
        name: &str,
        isolation: Isolation,
    ) -> Result<BTreeMap<i32, Range<Offset>>> {
        let topic = self.topic(name).await?;
        let led = (topic.partitions()).filter(|partition| topic.leader(*partition).is_ok());
        let mut bounds = [BTreeMap::new(), BTreeMap::new()];
        for (leader, partitions) in topic.by_leader(led)? {
            let ids = partition_ids(name, partitions);
            for (time, offsets) in [EARLIEST, LATEST].into_iter().zip(&mut bounds) {
                let request = self.list_request(&ids, time, isolation);
                let reply = match self.call(&leader, &request).await {
                    Err(error) if error.is_retriable() => break,
                    reply => reply?,
                };
                let found = reply.topics.iter().flat_map(|topic| &topic.partitions);
                offsets.extend(
                    found
                        .filter(|it| it.error_code == 0)
                        .filter_map(|it| Some((it.partition_index, Offset::from_wire(it.offset)?))),
                );
            }
        }
        let [starts, ends] = bounds;
        let both = |(partition, start)| Some((partition, start..*ends.get(&partition)?));
        Ok(starts.into_iter().filter_map(both).collect())
    }
}

pub(super) fn partition_ids(
    topic: &str,
    partitions: impl IntoIterator<Item = i32>,
) -> Vec<TopicPartition> {
    let topic = Arc::from(topic);
    partitions
        .into_iter()
        .map(|index| TopicPartition::new(&topic, index))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_are_read_as_users_write_them() {
        for (text, want) in [
            ("start", Some(Position::Start)),
            ("end", Some(Position::End)),
            ("0", Some(Position::Offset(Offset(0)))),
            ("1500", Some(Position::Offset(Offset(1500)))),
            (
                "1970-01-01T00:01:00Z",
                Some(Position::Time(Timestamp(60_000))),
            ),
            ("1000years", Some(Position::Time(Timestamp(0)))),
            ("-1", None),
            ("yesterday", None),
        ] {
            assert_eq!(text.parse().ok(), want, "{text}");
        }
    }
}
