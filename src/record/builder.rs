//! Writes new batches: the coordinators' records, and those of our own producers.

use super::codec::UNPACKED_BYTES_MAX;
use super::header::Draft;
use super::{Batch, HEADER_BYTES, RecordHeader, records, varint};
use crate::types::{Codec, ProducerId, ProducerIdAndEpoch, Timestamp};

/// Collects records into a batch with base offset zero, as a producer sends it.
#[derive(Debug)]
pub struct BatchBuilder {
    draft: Draft,
    /// Room for the header, then the records, uncompressed.
    bytes: Vec<u8>,
}

impl BatchBuilder {
    pub fn new(codec: Codec) -> Self {
        let mut draft = Draft::new();
        draft.set_codec(codec);
        Self {
            draft,
            bytes: vec![0; HEADER_BYTES],
        }
    }

    /// Makes it a batch of an idempotent producer.
    pub fn producer(mut self, id: ProducerId, epoch: i16, first_sequence: i32) -> Self {
        self.draft.set_producer(Some((id, epoch, first_sequence)));
        self
    }

    /// Makes it part of its producer's transaction.
    pub fn transactional(mut self) -> Self {
        self.draft.mark_transactional(true);
        self
    }

    /// Makes it a batch that the broker writes in a producer's transaction. It has no sequence.
    pub fn on_behalf_of(self, producer: ProducerIdAndEpoch) -> Self {
        (self.producer(producer.id, producer.epoch, -1)).transactional()
    }

    pub(super) fn control(mut self) -> Self {
        self.draft.mark_control();
        self
    }

    pub fn push(
        &mut self,
        timestamp: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[RecordHeader<'_>],
    ) {
        self.push_with(timestamp, key, value, headers.iter().copied());
    }

    /// As [`Self::push`], for headers that are not in a slice.
    pub fn push_with<'a>(
        &mut self,
        timestamp: Timestamp,
        key: Option<&'a [u8]>,
        value: Option<&'a [u8]>,
        headers: impl Iterator<Item = RecordHeader<'a>> + Clone,
    ) {
        let index = self.record_count();
        if index == 0 {
            self.draft.set_base_timestamp(timestamp);
        }
        let header = self.draft.header();
        let timestamp_delta = timestamp.0.wrapping_sub(header.base_timestamp().0);
        self.draft
            .set_max_timestamp(header.max_timestamp().max(timestamp));
        self.draft.set_last_offset_delta(index);
        self.draft.set_record_count(index + 1);

        let header_count = headers.clone().count() as i64;
        let header_fields = headers.flat_map(|header| [Some(header.key), header.value]);
        let fields = [key, value].into_iter().chain(header_fields.clone());
        let content_bytes = varint::size(header_count) + fields.map(nullable_size).sum::<usize>();

        let out = &mut self.bytes;
        records::write_start(out, timestamp_delta, index, content_bytes);
        write_nullable(out, key);
        write_nullable(out, value);
        varint::write(out, header_count);
        header_fields.for_each(|field| write_nullable(out, field));
    }

    pub fn record_count(&self) -> u32 {
        self.draft.header().record_count()
    }

    pub fn is_empty(&self) -> bool {
        self.record_count() == 0
    }

    /// The size of the batch so far, before compression.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// With no records, the batch spans one offset, like one that compaction has emptied.
    pub fn finish(mut self) -> Batch {
        // Nothing could unpack it again.
        if self.bytes.len() - HEADER_BYTES > UNPACKED_BYTES_MAX {
            self.draft.set_codec(Codec::None);
        }
        match self.draft.header().codec() {
            Codec::None => Batch::seal(self.draft, self.bytes),
            _ => Batch::pack(self.draft, &self.bytes[HEADER_BYTES..]),
        }
    }
}

fn nullable_size(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint::size(bytes.len() as i64) + bytes.len())
}

fn write_nullable(out: &mut Vec<u8>, field: Option<&[u8]>) {
    varint::write(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}
