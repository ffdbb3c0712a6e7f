//! Operations on records: append, fetch, look up and delete.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::timeout_at;

use super::transactions::Enlisted;
use crate::config::{Settings, TimestampType, Writer};
use crate::env::{Share, monotonic};
use crate::record::{self, Batch, Invalid, Rules};
use crate::replica::{
    Accepted, Acks, Fetch, FetchLimits, Fetched, Partition, Replicas, Topic, offer,
    on_reader_thread,
};
use crate::security::{Action, Authorizer};
use crate::types::{
    Codec, ErrorCode, Offset, Principal, Refusal, Timestamp, TopicId, is_internal_topic,
};

/// How a request names a topic, which depends on its version.
#[derive(Clone, Copy, Debug)]
pub enum TopicRef<'a> {
    Name(&'a str),
    Id(TopicId),
}

/// The part of the broker that moves records. A topic is found once for each request, by the call
/// that says what the principal means to do with it.
#[derive(Clone)]
pub struct Records {
    replicas: Arc<Replicas>,
    authorizer: Authorizer,
    fetch_bytes_max: u64,
    unpacked_bytes_max: usize,
    replies: Share,
}

/// A topic that clients may append to.
pub struct Writable {
    topic: Arc<Topic>,
    unpacked_bytes_max: usize,
}

/// What a producer's request says of all its batches.
pub struct Terms<'a> {
    pub acks: Acks,
    pub zstd_allowed: bool,
    pub now: Timestamp,
    pub transaction: Option<&'a Result<Enlisted, Refusal>>,
}

/// A batch that has its place in a log.
pub struct Written {
    pub partition: Arc<Partition>,
    pub accepted: Accepted,
    pub append_time: Option<Timestamp>,
    /// Whether it had to be unpacked, which can take long.
    pub compressed: bool,
    pub batch: Batch,
}

impl Records {
    /// `replies` is the memory for what has been fetched and not yet sent.
    pub fn new(
        replicas: Arc<Replicas>,
        authorizer: Authorizer,
        settings: &Settings,
        replies: Share,
    ) -> Self {
        Self {
            replicas,
            authorizer,
            fetch_bytes_max: settings.fetch_max_bytes as u64,
            unpacked_bytes_max: settings.memory.unpacked_bytes(),
            replies,
        }
    }

    /// A topic to fetch from.
    pub fn readable(
        &self,
        principal: &Principal,
        topic: TopicRef<'_>,
    ) -> Result<Arc<Topic>, Refusal> {
        self.find(principal, Action::Fetch, topic)
    }

    /// A topic to look up offsets in.
    pub fn searchable(&self, principal: &Principal, name: &str) -> Result<Arc<Topic>, Refusal> {
        self.find(principal, Action::DescribeTopic, TopicRef::Name(name))
    }

    /// A topic to look up the ends of leader epochs in.
    pub fn with_epochs(&self, principal: &Principal, name: &str) -> Result<Arc<Topic>, Refusal> {
        self.find(principal, Action::FindEndOfEpoch, TopicRef::Name(name))
    }

    pub fn writable(
        &self,
        principal: &Principal,
        topic: TopicRef<'_>,
    ) -> Result<Writable, Refusal> {
        Ok(Writable {
            topic: no_view(outside_only(self.find(
                principal,
                Action::Produce,
                topic,
            )?)?)?,
            unpacked_bytes_max: self.unpacked_bytes_max,
        })
    }

    /// Finds topics, but only while no controller vouches for this node's image.
    pub fn topics_if_cut_off(&self) -> Option<impl Fn(&str) -> Option<Arc<Topic>>> {
        (self.replicas.is_cut_off()).then_some(|name: &str| self.replicas.topic(name).ok())
    }

    /// For what the broker writes on its own account.
    pub(super) fn writable_by_broker(&self, topic: TopicId) -> Result<Writable, Refusal> {
        Ok(Writable {
            topic: no_view(self.replicas.topic_by_id(topic)?)?,
            unpacked_bytes_max: self.unpacked_bytes_max,
        })
    }

    pub(super) fn replicas(&self) -> &Arc<Replicas> {
        &self.replicas
    }

    pub(super) fn replies(&self) -> &Share {
        &self.replies
    }

    /// The most records that a reply may have now.
    pub(super) fn reply_bytes_max(&self) -> u64 {
        self.fetch_bytes_max.min(offer(&self.replies))
    }

    /// Waits until there is room for one request's records.
    pub async fn admit(&self) -> Result<(), Refusal> {
        Ok(self.replicas.storage().admit().await?)
    }

    /// Sends what has been appended on its way to the disk.
    pub fn start_round(&self) {
        self.replicas.storage().start_round();
    }

    /// A result for each of `fetches`, within the broker's own limit too.
    pub async fn fetch(
        &self,
        fetches: &[Fetch],
        mut limits: FetchLimits,
    ) -> Vec<Result<Fetched, Refusal>> {
        limits.bytes_max = limits.bytes_max.min(self.fetch_bytes_max);
        limits.bytes_min = limits.bytes_min.min(limits.bytes_max);
        self.replicas.fetch(fetches, limits, &self.replies).await
    }

    /// Deletes the records before each offset, or all for `None`, in each topic and partition.
    /// Returns each log's start, once that is durable on every in-sync replica.
    pub async fn delete_records<'a>(
        &self,
        principal: &Principal,
        deletions: impl IntoIterator<Item = (&'a str, i32, Option<Offset>)>,
        patience: Duration,
    ) -> Vec<Result<Offset, Refusal>> {
        let deadline = (monotonic() + patience).into();
        let mut deleting: Vec<Result<_, Refusal>> = Vec::new();
        for (name, index, mut before) in Vec::from_iter(deletions) {
            let deletion = async {
                let topic = self.find(principal, Action::DeleteRecords, TopicRef::Name(name))?;
                let topic = outside_only(topic)?;
                let partition = topic.partition(index)?;
                if topic.config.writer == Writer::Filler {
                    let view = partition.clone();
                    // If this fails, the deletion says why.
                    let bookmark = on_reader_thread(move || view.update_bookmark()).await?;
                    before = before.or(bookmark.ok().map(|it| it.end));
                }
                partition.delete_before(before)
            };
            deleting.push(deletion.await);
        }
        self.replicas.storage().synced().await;
        let mut starts = Vec::with_capacity(deleting.len());
        for deletion in deleting {
            let start = timeout_at(deadline, async { deletion?.await }).await;
            starts.push(start.unwrap_or(Err(ErrorCode::RequestTimedOut.into())));
        }
        starts
    }

    /// A denial by name does not tell whether the topic exists.
    fn find(
        &self,
        principal: &Principal,
        action: Action,
        topic: TopicRef<'_>,
    ) -> Result<Arc<Topic>, Refusal> {
        let check = |name: &str| self.authorizer.check(principal, action, name);
        match topic {
            TopicRef::Name(name) => {
                check(name)?;
                self.replicas.topic(name)
            }
            TopicRef::Id(id) => {
                let topic = self.replicas.topic_by_id(id)?;
                check(&topic.name)?;
                Ok(topic)
            }
        }
    }
}

fn outside_only(topic: Arc<Topic>) -> Result<Arc<Topic>, Refusal> {
    if is_internal_topic(&topic.name) {
        let reason = format!("only the broker may change {}", topic.name);
        return Err(Refusal::new(ErrorCode::InvalidTopicException, reason));
    }
    Ok(topic)
}

fn no_view(topic: Arc<Topic>) -> Result<Arc<Topic>, Refusal> {
    if topic.config.writer != Writer::Clients {
        let reason = format!(
            "{} is a view, and read-only: write to its source",
            topic.name
        );
        return Err(Refusal::new(ErrorCode::InvalidTopicException, reason));
    }
    Ok(topic)
}

impl Writable {
    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// One of its partitions as a transaction holds it, if there is such.
    pub fn partition(&self, index: i32) -> Option<(Arc<str>, i32)> {
        (self.topic.partition(index).is_ok()).then(|| (self.topic.name.clone(), index))
    }

    /// Checks one batch and appends it. [`Records::admit`] comes before a request's first, and
    /// [`Records::start_round`] after its last.
    pub fn append(
        &self,
        index: i32,
        records: Option<Bytes>,
        terms: &Terms<'_>,
    ) -> Result<Written, Invalid> {
        let Terms {
            acks,
            zstd_allowed,
            now,
            transaction,
        } = *terms;
        let Topic {
            config, traffic, ..
        } = &*self.topic;
        let partition = self.topic.partition(index)?;
        let rules = Rules {
            max_bytes: config.max_message_bytes,
            memory_bytes: self.unpacked_bytes_max,
            compression: config.compression,
            log_append_time: config.timestamp_type == TimestampType::LogAppendTime,
            timestamp_before_max: config.timestamp_before_max,
            timestamp_after_max: config.timestamp_after_max,
            require_keys: config.compact,
            zstd_allowed,
        };
        let batch = record::validate(records, &rules, now)?;
        let header = batch.header();
        if header.size() as u64 > config.segment_bytes {
            let reason = "the batch is larger than the topic's segment.bytes";
            return Err(Refusal::new(ErrorCode::RecordListTooLarge, reason).into());
        }
        let accepted = match transaction {
            _ if !header.is_transactional() => partition.append(&batch, acks, now)?,
            Some(Ok(enlisted)) => enlisted.append(&self.topic, index, &batch, now)?,
            Some(Err(refusal)) => return Err(refusal.clone().into()),
            None => {
                let reason = "a transactional batch needs its request to name the transactional id";
                return Err(
                    Refusal::new(ErrorCode::TransactionalIdAuthorizationFailed, reason).into(),
                );
            }
        };
        if !accepted.appended.duplicate {
            traffic.records_in.fetch_add(header.offset_count(), Relaxed);
            traffic.bytes_in.fetch_add(header.size() as u64, Relaxed);
        }
        Ok(Written {
            partition: partition.clone(),
            accepted,
            append_time: (rules.log_append_time).then_some(accepted.appended.max_timestamp),
            compressed: header.codec() != Codec::None,
            batch,
        })
    }
}
