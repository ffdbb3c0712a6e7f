//! Picking the matches out of a stretch of a source, and packing them into a view's batches.

use std::io::Write;
use std::sync::Arc;

use crate::config::{TAG_HEADER, Tags, TopicConfig};
use crate::record::{Batch, BatchBuilder, Corrupt, Record, RecordHeader};
use crate::replica::{Partition, SOURCE_OFFSET_HEADER, Stretch};
use crate::storage;
use crate::types::{Codec, Offset};

const READ_BYTES: u64 = 1 << 20;

/// A step takes no further batch once it has unpacked this much.
const UNPACKED_BYTES_MAX: usize = 16 << 20;

/// A step takes no further record once its matches are this large, or a quarter of the source's
/// batch if that is more: the next step has to unpack that batch again.
const MATCH_BYTES_MAX: usize = 2 << 20;

/// Before compression.
const BATCH_BYTES_MAX: usize = 1 << 20;

pub struct Sieve {
    tags: Arc<Tags>,
    /// `None` keeps the codec that a record has in the source.
    codec: Option<Codec>,
    /// A record that is larger goes alone. To refuse it would stop the view for good.
    batch_bytes: usize,
}

pub struct Sifted {
    /// None of them is empty.
    pub batches: Vec<Batch>,
    /// The offset after all that was looked at.
    pub next: Offset,
    pub read_bytes: u64,
}

#[derive(Default)]
struct Packer {
    batches: Vec<Batch>,
    bytes: usize,
    open: Option<(Codec, BatchBuilder)>,
}

impl Sieve {
    pub fn new(tags: Arc<Tags>, view: &TopicConfig) -> Self {
        let batch_bytes = view.max_message_bytes.min(view.segment_bytes as usize);
        Self {
            tags,
            codec: view.compression,
            batch_bytes: batch_bytes.min(BATCH_BYTES_MAX),
        }
    }

    /// May wait for the disk, and unpacks what it reads.
    pub fn read(&self, source: &Partition, from: Offset) -> Result<Sifted, storage::Error> {
        Ok(self.sift(&source.read_committed(from, READ_BYTES)?, from)?)
    }

    pub fn sift(&self, stretch: &Stretch, from: Offset) -> Result<Sifted, Corrupt> {
        let mut packer = Packer::default();
        let stopped_at = self.pick(&stretch.batches, from, &mut packer)?;
        packer.close();
        Ok(Sifted {
            batches: packer.batches,
            next: stopped_at.unwrap_or(stretch.next),
            read_bytes: stretch.bytes,
        })
    }

    /// Returns where it stopped, if that is before the end.
    fn pick(
        &self,
        batches: &[Batch],
        from: Offset,
        packer: &mut Packer,
    ) -> Result<Option<Offset>, Corrupt> {
        let mut unpacked_bytes = 0;
        for batch in batches {
            if unpacked_bytes >= UNPACKED_BYTES_MAX {
                return Ok(Some(batch.header().base_offset()));
            }
            let (records, codec) = (batch.records()?, batch.header().codec());
            unpacked_bytes += records.size();
            for record in records.iter() {
                let record = record?;
                if record.offset < from || !self.matches(&record) {
                    continue;
                }
                if packer.bytes >= MATCH_BYTES_MAX.max(records.size() / 4) {
                    return Ok(Some(record.offset));
                }
                packer.push(&record, self.codec.unwrap_or(codec), self.batch_bytes);
            }
        }
        Ok(None)
    }

    fn matches(&self, record: &Record<'_>) -> bool {
        let mut tags = record
            .headers()
            .filter(|it| it.key == TAG_HEADER.as_bytes());
        tags.any(|tag| tag.value.is_some_and(|tag| self.tags.contains(tag)))
    }
}

impl Packer {
    fn push(&mut self, record: &Record<'_>, codec: Codec, batch_bytes: usize) {
        /// For the added header, and the record's own length, time and offset.
        const GROWTH_BYTES: usize = 64;
        let fits = |(open_codec, open): &(Codec, BatchBuilder)| {
            *open_codec == codec && open.size() + record.size() + GROWTH_BYTES <= batch_bytes
        };
        if !self.open.as_ref().is_some_and(fits) {
            self.close();
        }
        let mut digits = std::io::Cursor::new([0; 20]);
        write!(digits, "{}", record.offset).expect("an offset has at most 20 digits");
        let added = RecordHeader {
            key: SOURCE_OFFSET_HEADER.as_bytes(),
            value: Some(&digits.get_ref()[..digits.position() as usize]),
        };
        // A record that was copied out of a view has one already.
        let headers = record.headers().filter(|it| it.key != added.key);
        let (_, open) = (self.open).get_or_insert_with(|| (codec, BatchBuilder::new(codec)));
        open.push_with(
            record.timestamp,
            record.key,
            record.value,
            headers.chain([added]),
        );
    }

    fn close(&mut self) {
        if let Some((_, open)) = self.open.take() {
            let batch = open.finish();
            self.bytes += batch.bytes().len();
            self.batches.push(batch);
        }
    }
}
