//! A consumer of one topic, alone or in a group.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::fetcher::Fetcher;
use super::member::Member;
use super::{Cluster, Fetched, Isolation, Position, Result, Retry};
use crate::env;
use crate::types::{ErrorCode, Offset};

const COMMIT_INTERVAL: Duration = Duration::from_secs(5);

/// What a poll brings.
#[derive(Debug)]
pub enum Event {
    /// From now on the consumer reads these partitions, from these offsets.
    Assigned {
        /// Members that report the same generation have the topic divided among them.
        generation: Option<i32>,
        positions: BTreeMap<i32, Offset>,
    },
    /// `fetched` is empty when the broker had nothing new for half a second.
    Records {
        fetched: Vec<Fetched>,
        throttle: Duration,
    },
    /// A fetch failed with an error of this [kind](super::Error::kind), and the next poll tries again.
    Retrying(String),
    /// The logs no longer held these partitions' positions, which have moved to the nearer end.
    Skipped(BTreeMap<i32, Offset>),
}

pub struct Consumer {
    cluster: Cluster,
    topic: String,
    isolation: Isolation,
    starts: BTreeMap<i32, Offset>,
    member: Option<Member>,
    /// Absent until partitions are assigned.
    fetcher: Option<Fetcher>,
    retry: Retry,
    uncommitted: BTreeMap<i32, Offset>,
    last_commit: Instant,
}

impl Consumer {
    /// Without a `group`, it reads each partition in `starts` from the offset there. In a group it
    /// reads what it is assigned, and `starts` serves for partitions that have no commit.
    pub fn new(
        cluster: Cluster,
        topic: &str,
        group: Option<&str>,
        starts: BTreeMap<i32, Offset>,
    ) -> Self {
        Self {
            member: group.map(|group| Member::new(cluster.clone(), group, topic)),
            cluster,
            topic: topic.to_owned(),
            isolation: Isolation::ReadUncommitted,
            starts,
            fetcher: None,
            retry: Retry::default(),
            uncommitted: BTreeMap::new(),
            last_commit: env::monotonic(),
        }
    }

    pub fn with_isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    /// Waits for the next event. Safe to cancel.
    pub async fn poll(&mut self) -> Result<Event> {
        if env::monotonic() >= self.last_commit + COMMIT_INTERVAL {
            self.commit().await?;
        }
        let fetched = match (&mut self.fetcher, &self.member) {
            (None, _) => None,
            (Some(fetcher), None) => Some(fetcher.fetch().await),
            (Some(fetcher), Some(member)) => {
                member.revoked.run_until_cancelled(fetcher.fetch()).await
            }
        };
        match fetched {
            None => self.assign().await,
            Some(Ok((fetched, throttle))) => {
                self.retry = Retry::default();
                Ok(Event::Records { fetched, throttle })
            }
            Some(Err(error)) if error.code() == Some(ErrorCode::OffsetOutOfRange) => {
                self.skip().await
            }
            Some(Err(error)) => {
                let kind = error.kind();
                self.retry.after(error, &self.cluster).await?;
                Ok(Event::Retrying(kind))
            }
        }
    }

    /// Marks the partition's records before `next` as done. A group commits only what is marked.
    pub fn processed(&mut self, partition: i32, next: Offset) {
        if self.member.is_some() {
            self.uncommitted.insert(partition, next);
        }
    }

    /// Commits, and leaves the group.
    pub async fn close(mut self) -> Result<()> {
        self.commit().await?;
        match self.member {
            Some(member) => member.leave().await,
            None => Ok(()),
        }
    }

    async fn commit(&mut self) -> Result<()> {
        if let Some(member) = &self.member
            && !self.uncommitted.is_empty()
        {
            member.commit(&self.uncommitted).await?;
            self.uncommitted.clear();
        }
        self.last_commit = env::monotonic();
        Ok(())
    }

    async fn assign(&mut self) -> Result<Event> {
        self.fetcher = None;
        self.commit().await?;
        let mut positions = self.starts.clone();
        if let Some(member) = &mut self.member {
            let partitions = member.join().await?;
            positions = (self
                .cluster
                .committed(&member.group, &self.topic, &partitions))
            .await?;
            for partition in partitions {
                // A partition that `starts` lacks was added since, so all of it is new.
                let start = self.starts.get(&partition).copied().unwrap_or_default();
                positions.entry(partition).or_insert(start);
            }
            // The assignment may name partitions that were added after we last looked.
            self.cluster.forget();
        }
        self.fetch_from(positions.clone()).await?;
        Ok(Event::Assigned {
            generation: self.member.as_ref().map(|member| member.generation),
            positions,
        })
    }

    async fn skip(&mut self) -> Result<Event> {
        let positions = self.fetcher.as_ref().map(Fetcher::positions);
        let mut positions = positions.cloned().unwrap_or_default();
        let partitions = Vec::from_iter(positions.keys().copied());
        let (cluster, topic) = (&self.cluster, &self.topic);
        let list = |at| cluster.offsets_in(topic, &partitions, at, Isolation::ReadUncommitted);
        let (starts, ends) = (list(Position::Start).await?, list(Position::End).await?);
        let mut skipped = BTreeMap::new();
        for (&partition, position) in &mut positions {
            let (start, end) = (starts[&partition], ends[&partition]);
            if !(start..=end).contains(position) {
                *position = (*position).min(end).max(start);
                skipped.insert(partition, *position);
            }
        }
        self.fetch_from(positions).await?;
        Ok(Event::Skipped(skipped))
    }

    async fn fetch_from(&mut self, positions: BTreeMap<i32, Offset>) -> Result<()> {
        let mut fetcher =
            Fetcher::new(self.cluster.clone(), &self.topic, self.isolation, positions);
        let mut retry = Retry::default();
        while let Err(error) = fetcher.connect().await {
            retry.after(error, &self.cluster).await?;
        }
        self.fetcher = Some(fetcher);
        Ok(())
    }
}
