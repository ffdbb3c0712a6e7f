//! Writing dead letters. A record is finished only once its letter is durable, so a crash in between
//! writes the letter twice, and a topic that cannot take it keeps the record waiting.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::Shares;
use super::queue::{Gate, Queue};
use crate::broker::Terms;
use crate::client::local::Call;
use crate::config::ShareConfig;
use crate::env::wall_clock;
use crate::metrics::{Fate, Fates};
use crate::peer::Service;
use crate::replica::{Acks, Topic, on_reader_thread};
use crate::share::Dead;
use crate::share::letters::{Bundle, Origin};
use crate::storage;
use crate::types::{ErrorCode, Offset, PartitionId, Refusal};

/// The most letters in one batch.
const LETTERS_MAX: usize = 2000;

/// Longer than a slow replica can hold up a write.
const PATIENCE: Duration = Duration::from_secs(10);

/// The pause after a failure doubles between these.
const RETRY_DELAYS: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(2));

/// To the leader of a dead-letter topic's partition.
#[derive(Serialize, Deserialize)]
pub(super) struct Mail(PartitionId, Vec<u8>);

impl Call for Mail {
    type Reply = Result<(), Refusal>;
}

impl Service for Mail {
    const NAME: &'static str = "share-mail";
}

impl Shares {
    pub(super) async fn keep_mailing(&self, queue: &Queue) {
        let (mut delay, mut warned) = (RETRY_DELAYS.0, false);
        loop {
            // Finishing some records rings again if there are more.
            queue.to_mail.notified().await;
            let (owing, mut failure) = (queue.state.lock().owing_letters(), None);
            for gate in owing {
                failure = self.mail(queue, &gate).await.err().or(failure);
            }
            queue.state.lock().agenda.is_mail_stuck = failure.is_some() && delay == RETRY_DELAYS.1;
            let Some(refusal) = failure else {
                (delay, warned) = (RETRY_DELAYS.0, false);
                continue;
            };
            if delay == RETRY_DELAYS.1 && !std::mem::replace(&mut warned, true) {
                tracing::warn!(group = ?queue.group, "dead letters must wait: {refusal}");
            }
            sleep(delay).await;
            delay = (delay * 2).min(RETRY_DELAYS.1);
            queue.to_mail.notify_one();
        }
    }

    /// Writes one batch of a line's letters.
    async fn mail(&self, queue: &Queue, gate: &Gate) -> Result<(), Refusal> {
        let _mailing = queue.mailing.lock().await;
        let config = queue.config();
        let Some(name) = &config.dead_letter_topic else {
            let all = Offset::ZERO..Offset::MAX;
            return queue.change(gate, &config, |open, _| open.deliveries.bury(all));
        };
        let topic = self.dead_letter_topic(name).await?;
        let dead = queue.change(gate, &config, |open, _| {
            let spans = open.deliveries.dead().iter();
            let each = spans
                .flat_map(|(it, &dead)| (it.start.0..it.end.0).map(move |at| (Offset(at), dead)));
            Vec::from_iter(each.take(LETTERS_MAX))
        })?;
        // Or a record could have its letter, and after a crash be delivered again.
        queue.receipt(gate)?.stored().await?;
        let covered = self.send(queue, gate, &config, &topic, dead).await?;
        let mut fates = Fates::default();
        (covered.iter()).for_each(|offsets| fates.add(Fate::DeadLettered, offsets));
        self.0.around.metrics.record(fates);
        queue.change(gate, &config, |open, _| {
            (covered.into_iter()).for_each(|offsets| open.deliveries.bury(offsets));
        })
    }

    /// Returns the records whose letters are durable.
    async fn send(
        &self,
        queue: &Queue,
        gate: &Gate,
        config: &ShareConfig,
        topic: &Topic,
        dead: Vec<(Offset, Dead)>,
    ) -> Result<Vec<Range<Offset>>, Refusal> {
        let Some(&(first, _)) = dead.first() else {
            return Ok(Vec::new());
        };
        let originals = match config.copies_records {
            true => {
                (gate
                    .partition
                    .replay(first.max(gate.partition.offsets().start)))
                .await?
            }
            false => Vec::new(),
        };
        let origin = Origin {
            group: queue.group.clone(),
            topic: self.0.replicas.topic_by_id(gate.id.topic)?.name.clone(),
            partition: gate.id.index,
        };
        let bytes_max = (topic.config.max_message_bytes).min(topic.config.segment_bytes as usize);
        let mut bundle = Bundle::new(origin, bytes_max, wall_clock());
        // Unpacking the originals can take long.
        let filled =
            on_reader_thread(move || bundle.fill(&dead, &originals).map(|()| bundle.finish()));
        let (batch, covered) = filled.await?.map_err(storage::Error::from)?;
        let id = PartitionId {
            topic: topic.id,
            index: gate.id.index % topic.partitions.len() as i32,
        };
        let leader = self
            .0
            .around
            .admin
            .image()
            .partition(id)
            .and_then(|it| it.leader);
        let mail = Mail(id, batch.bytes().to_vec());
        self.0.peers.call_leader(leader, mail, PATIENCE).await?;
        Ok(covered)
    }

    /// Whoever can set a group's configs chooses the name, so it takes Kafka's two permissions.
    async fn dead_letter_topic(&self, name: &str) -> Result<Arc<Topic>, Refusal> {
        let settings = &self.0.around.settings.share_groups;
        let refuse = |reason: &str| {
            let message = format!("topic {name:?} {reason}");
            Refusal::new(ErrorCode::InvalidConfig, message)
        };
        if !name.starts_with(&settings.dead_letter_prefix) {
            return Err(refuse("lacks the errors.deadletterqueue.topic.name.prefix"));
        }
        if settings.creates_dead_letter_topics && self.0.replicas.topic(name).is_err() {
            self.0.around.admin.create_dead_letter_topic(name).await?;
        }
        let topic = (self.0.replicas.topic(name)).map_err(|_| refuse("does not exist"))?;
        match topic.config.takes_dead_letters {
            true => Ok(topic),
            false => Err(refuse("needs errors.deadletterqueue.group.enable=true")),
        }
    }

    pub(super) async fn handle_mail(self, Mail(id, batch): Mail) -> Result<(), Refusal> {
        let records = &self.0.records;
        let topic = records.writable_by_broker(id.topic)?;
        records.admit().await?;
        let terms = Terms {
            acks: Acks::Synced,
            zstd_allowed: true,
            now: wall_clock(),
            transaction: None,
        };
        let written = topic.append(id.index, Some(Bytes::from(batch)), &terms);
        let written = written.map_err(|invalid| invalid.refusal)?;
        records.start_round();
        written.partition.committed(written.accepted.goal).await
    }
}
