//! Giving dead letters back to the group that failed them.
//!
//! Nothing is produced. Each letter names a record, which the group is made to see as undelivered,
//! so no other group or consumer meets it twice. The same write moves the ledger's bookmark past the
//! letter, and so a redrive that is repeated returns only what has failed since.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Shares;
use super::queue::Open;
use crate::broker::TopicRef;
use crate::client::local::Call;
use crate::peer::Service;
use crate::protocol::share_tags::{Cursor, Redrive, Redriven};
use crate::replica::on_reader_thread;
use crate::security::Action;
use crate::share::Moment;
use crate::share::letters::{self, Letter};
use crate::storage;
use crate::types::{ErrorCode, Offset, PartitionId, Principal, Refusal};

/// Enough for a write that meets a failover.
const PATIENCE: Duration = Duration::from_secs(12);

/// To the leader of a dead-letter topic's partition.
#[derive(Serialize, Deserialize)]
pub(super) struct ReadLetters {
    group: Arc<str>,
    partition: PartitionId,
    from: Cursor,
}

impl Call for ReadLetters {
    /// Some of the group's letters, and the offsets that are left to read.
    type Reply = Result<(Vec<Letter>, Range<Offset>), Refusal>;
}

impl Service for ReadLetters {
    const NAME: &'static str = "share-read-letters";
}

/// To the leader of the partition that the letters are about.
#[derive(Serialize, Deserialize)]
pub(super) struct Revive {
    group: Arc<str>,
    partition: PartitionId,
    found_in: PartitionId,
    /// The offset of each letter, in order, and that of its record.
    letters: Vec<(Offset, Offset)>,
    dry_run: bool,
}

impl Call for Revive {
    type Reply = Result<Redriven, Refusal>;
}

impl Service for Revive {
    const NAME: &'static str = "share-revive";
}

impl Shares {
    /// One step of a redrive, which takes about a MiB of letters. For the group's coordinator.
    pub async fn redrive(
        &self,
        principal: &Principal,
        group: &str,
        redrive: &Redrive,
    ) -> Result<Redriven, Refusal> {
        (self.authorizer()).check(principal, Action::UseGroup, group)?;
        let ledgers = self.0.groups.ledgers(group).await?;
        let image = self.0.around.admin.image();
        let config = (self.0.around.settings.share_groups).resolve(image.group_overrides(group));
        let message = "The group has no errors.deadletterqueue.topic.name.";
        let name = config.dead_letter_topic;
        let name = name.ok_or_else(|| Refusal::new(ErrorCode::InvalidRequest, message))?;
        let topic = match self.0.records.readable(principal, TopicRef::Name(&name)) {
            Err(it) if it.code == ErrorCode::UnknownTopicOrPartition => {
                return Ok(Redriven::default());
            }
            topic => topic?,
        };
        let (group, from) = (Arc::<str>::from(group), redrive.from);
        let found_in = topic.partition(from.partition)?.id();
        let leader = |id| image.partition(id).and_then(|it| it.leader);
        let read = ReadLetters {
            group: group.clone(),
            partition: found_in,
            from,
        };
        let (letters, unread) = self
            .0
            .peers
            .call_leader(leader(found_in), read, PATIENCE)
            .await?;

        let mut by_partition = BTreeMap::<PartitionId, Vec<_>>::new();
        for letter in letters {
            let is_chosen = redrive.topics.is_empty() || redrive.topics.contains(&letter.topic);
            let Some(source) = image.topic(&letter.topic).filter(|_| is_chosen) else {
                continue;
            };
            let (topic, index) = (source.id, letter.partition);
            let id = PartitionId { topic, index };
            let ledger = ledgers.binary_search_by_key(&id, |it| it.partition);
            if ledger.is_ok_and(|at| ledgers[at].is_owed(found_in, letter.at, letter.written_at)) {
                (by_partition.entry(id).or_default()).push((letter.at, letter.offset));
            }
        }
        for partition in by_partition.keys() {
            (self.authorizer()).check_topic_id(
                principal,
                Action::ChangeOffsets,
                partition.topic,
            )?;
        }
        // A group without members has nobody else to make its leaders write the letters they owe.
        for ledger in ledgers.iter().filter(|it| it.dead > 0) {
            by_partition.entry(ledger.partition).or_default();
        }
        let mut total = Redriven::default();
        for (partition, letters) in by_partition {
            let revive = Revive {
                group: group.clone(),
                partition,
                found_in,
                letters,
                dry_run: redrive.dry_run,
            };
            total.include(
                self.0
                    .peers
                    .call_leader(leader(partition), revive, PATIENCE)
                    .await?,
            );
        }
        let next = match unread.is_empty() {
            true => Cursor {
                partition: from.partition + 1,
                ..Cursor::default()
            },
            false => Cursor {
                next: unread.start,
                end: Some(unread.end),
                ..from
            },
        };
        total.next =
            Some(next).filter(|it| !total.is_full && topic.partition(it.partition).is_ok());
        Ok(total)
    }

    pub(super) async fn handle_read_letters(
        self,
        call: ReadLetters,
    ) -> Result<(Vec<Letter>, Range<Offset>), Refusal> {
        let partition = self.0.replicas.partition(call.partition)?;
        let readable = partition.readable()?;
        let end = readable.end.min(call.from.end.unwrap_or(Offset::MAX));
        let offsets = readable.start.max(call.from.next)..end;
        if offsets.is_empty() {
            return Ok((Vec::new(), offsets));
        }
        let batches = partition.replay(offsets.start).await?;
        let next = batches
            .last()
            .map_or(end, |last| last.header().next_offset());
        let letters = on_reader_thread(move || letters::read(&call.group, &batches, offsets));
        Ok((letters.await?.map_err(storage::Error::from)?, next..end))
    }

    pub(super) async fn handle_revive(self, call: Revive) -> Result<Redriven, Refusal> {
        let partition = self.0.replicas.partition(call.partition)?;
        let start = partition.readable()?.start;
        if call.dry_run {
            let gone = call.letters.iter().filter(|(_, record)| *record < start);
            let gone = gone.count() as u64;
            return Ok(Redriven {
                records: call.letters.len() as u64 - gone,
                gone,
                ..Redriven::default()
            });
        }
        let queue = self.queue(&call.group);
        let (gate, receipt) = queue.attach(&partition, true)?;
        receipt.expect("it was doubted").stored().await?;
        let mailing = queue.mailing.lock().await;
        let image = self.0.around.admin.image();
        let revived = queue.change(&gate, &queue.config(), |open, at| {
            // The group may go back to an earlier dead-letter topic, for as long as that exists.
            let is_kept =
                |topic| topic == call.found_in.topic || image.topic_by_id(topic).is_some();
            open.redriven.retain(|id, _| is_kept(id.topic));
            call.apply(open, start, at)
        })?;
        drop(mailing);
        queue.receipt(&gate)?.stored().await?;
        Ok(revived)
    }
}

impl Revive {
    /// `start` is that of the records' log.
    fn apply(&self, open: &mut Open, start: Offset, at: Moment) -> Redriven {
        let mut revived = Redriven::default();
        let from = open
            .redriven
            .get(&self.found_in)
            .copied()
            .unwrap_or_default();
        for &(letter, record) in self.letters.iter().filter(|(letter, _)| *letter >= from) {
            if record < start {
                revived.gone += 1;
            } else if open.deliveries.is_full(at) {
                revived.is_full = true;
                break;
            } else {
                revived.records += u64::from(open.deliveries.revive(record));
            }
            open.redriven.insert(self.found_in, letter + 1);
            open.has_redriven = true;
        }
        revived
    }
}
