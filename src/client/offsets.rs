//! The offsets of partitions' logs: at their starts, at their ends, and at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;

use kafka_protocol::messages::ListOffsetsRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};

use super::{Cluster, Error, Isolation, Result, parse_time, wire_millis, wire_name};
use crate::types::{Offset, Timestamp};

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
type ByPartition<T> = BTreeMap<i32, Result<T>>;

impl Cluster {
    /// The offset at `position` in each partition of the topic.
    pub async fn list_offsets(&self, topic: &str, position: Position) -> Result<Vec<Offset>> {
        self.retrying(|| self.try_list_offsets(topic, position))
            .await
    }

    /// As [`list_offsets`](Self::list_offsets) for some partitions, whatever the state of the
    /// others. `isolation` decides where a partition ends.
    pub async fn offsets_in(
        &self,
        topic: &str,
        partitions: &[i32],
        position: Position,
        isolation: Isolation,
    ) -> Result<BTreeMap<i32, Offset>> {
        self.retrying(|| async {
            let listed = self.try_offsets(topic, partitions, position, isolation);
            (listed.await?.into_iter())
                .map(|(partition, offset)| Ok((partition, offset?)))
                .collect()
        })
        .await
    }

    /// As [`list_offsets`](Self::list_offsets), but a partition that is offline gives `None` and
    /// is not waited for.
    pub async fn online_offsets(
        &self,
        topic: &str,
        position: Position,
    ) -> Result<Vec<Option<Offset>>> {
        let listed = self.retrying(|| self.try_all_offsets(topic, position));
        Ok(listed.await?.into_values().map(Result::ok).collect())
    }

    /// The start and the end of each partition of the topic, or `None` where it is offline.
    pub async fn bounds(&self, topic: &str) -> Result<Vec<Option<(Offset, Offset)>>> {
        let starts = self.online_offsets(topic, Position::Start).await?;
        let ends = self.online_offsets(topic, Position::End).await?;
        let bounds = starts.into_iter().zip(ends);
        Ok(bounds.map(|(start, end)| start.zip(end)).collect())
    }

    pub(super) async fn try_list_offsets(
        &self,
        topic: &str,
        position: Position,
    ) -> Result<Vec<Offset>> {
        let listed = self.try_all_offsets(topic, position).await?;
        listed.into_values().collect()
    }

    async fn try_all_offsets(
        &self,
        topic: &str,
        position: Position,
    ) -> Result<ByPartition<Offset>> {
        let partitions = Vec::from_iter(self.topic(topic).await?.partitions());
        self.try_offsets(topic, &partitions, position, Isolation::ReadUncommitted)
            .await
    }

    async fn try_offsets(
        &self,
        topic: &str,
        partitions: &[i32],
        position: Position,
        isolation: Isolation,
    ) -> Result<ByPartition<Offset>> {
        // The end is read first: a record that arrives between the two calls is not skipped.
        let ends = self
            .offsets_at(topic, partitions, LATEST, isolation)
            .await?;
        let time = match position {
            Position::End => None,
            Position::Start | Position::Offset(_) => Some(EARLIEST),
            Position::Time(time) => Some(time.0.max(0)),
        };
        let mut found = match time {
            Some(time) => self.offsets_at(topic, partitions, time, isolation).await?,
            None => ByPartition::new(),
        };
        let mut settle = |partition, end: Result<Option<Offset>>| {
            let end = end?.unwrap_or_default();
            let found = found.remove(&partition).unwrap_or(Ok(None))?.unwrap_or(end);
            Ok(match position {
                Position::Offset(wanted) => wanted.min(end).max(found),
                _ => found,
            })
        };
        let ends = ends.into_iter();
        Ok(ends.map(|(at, end)| (at, settle(at, end))).collect())
    }

    async fn offsets_at(
        &self,
        name: &str,
        partitions: &[i32],
        time: i64,
        isolation: Isolation,
    ) -> Result<ByPartition<Option<Offset>>> {
        let topic = self.topic(name).await?;
        let mut offsets = ByPartition::new();
        for &partition in partitions {
            let led = Error::unless_offline(topic.leader(partition))?;
            offsets.insert(partition, led.map(|_| None));
        }
        let led = offsets.iter().filter(|(_, led)| led.is_ok());
        for (leader, partitions) in topic.by_leader(led.map(|(partition, _)| *partition))? {
            let request = self.list_request(name, &partitions, time, isolation);
            let reply = self.call(&leader, &request).await?;
            for found in reply.topics.iter().flat_map(|topic| &topic.partitions) {
                let index = found.partition_index;
                let checked = Error::unless_offline(Error::check(found.error_code, None, || {
                    format!("list the offsets of partition {index} of {name:?}")
                }))?;
                if let Some(offset) = offsets.get_mut(&index) {
                    *offset = checked.map(|()| Offset::from_wire(found.offset));
                }
            }
        }
        Ok(offsets)
    }

    fn list_request(
        &self,
        name: &str,
        partitions: &[i32],
        time: i64,
        isolation: Isolation,
    ) -> ListOffsetsRequest {
        let partitions = partitions.iter().map(|partition| {
            ListOffsetsPartition::default()
                .with_partition_index(*partition)
                .with_timestamp(time)
        });
        let asked = ListOffsetsTopic::default()
            .with_name(wire_name(name))
            .with_partitions(partitions.collect());
        ListOffsetsRequest::default()
            .with_replica_id((-1).into())
            .with_isolation_level(isolation as i8)
            .with_timeout_ms(wire_millis(self.timeout()))
            .with_topics(vec![asked])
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
            for (time, offsets) in [EARLIEST, LATEST].into_iter().zip(&mut bounds) {
                let request = self.list_request(name, &partitions, time, isolation);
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
