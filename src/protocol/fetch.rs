//! Encodes a Fetch response, v4-18, around records that stay where they are.
//!
//! kafka-protocol wants each partition's records in one piece, and copies it. A test holds this
//! encoder's output equal to that one's.

use anyhow::{Context, Result, ensure};
use bytes::{BufMut, Bytes};
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::{FetchResponse, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion};

use super::frame::length_prefix;
use super::{Api, Error, Frame, LENGTH_BYTES};
use crate::record::write_unsigned_varint;

/// Below this, copying a piece costs less than giving it a slot of its own in a vectored write.
pub(super) const SHARED_BYTES_MIN: usize = 2048;

/// From this version on, lengths are varints and every structure ends with tagged fields.
const FLEXIBLE: i16 = 12;

/// Encodes `response`, ignoring its `records` fields. The `records` given here has an entry for
/// each partition, in the response's order: pieces that are sent one after another.
///
/// A partition with no pieces gets empty records and never null, which librdkafka rejects. Fields
/// that `version` lacks are left out.
pub fn encode_fetch_response(
    correlation_id: i32,
    version: i16,
    response: &FetchResponse,
    records: &[impl AsRef<[Bytes]>],
) -> Result<Frame, Error> {
    let topics = response.responses.len();
    let mut encoder = Encoder::new(version, version >= FLEXIBLE, topics, records);
    encoder
        .response(correlation_id, response, records.iter().map(AsRef::as_ref))
        .and_then(|()| encoder.finish())
        .map_err(Error::Unencodable)
}

pub(super) struct Encoder {
    version: i16,
    is_flexible: bool,
    /// The frame without its shared pieces.
    pub own: Vec<u8>,
    /// Each shared piece, and its place in `own`.
    shared: Vec<(usize, Bytes)>,
}

impl Encoder {
    pub fn new(
        version: i16,
        is_flexible: bool,
        topics: usize,
        records: &[impl AsRef<[Bytes]>],
    ) -> Self {
        let pieces = records.iter().flat_map(AsRef::as_ref);
        let copied: usize = pieces
            .map(Bytes::len)
            .filter(|&size| size < SHARED_BYTES_MIN)
            .sum();
        // Room for the usual fields of the response, of each topic and of each partition.
        let fields = 32 + 32 * topics + 48 * records.len();
        Self {
            version,
            is_flexible,
            own: Vec::with_capacity(fields + copied),
            shared: Vec::new(),
        }
    }

    pub fn begin(&mut self, header: &ResponseHeader, header_version: i16) -> Result<()> {
        self.own.put_bytes(0, LENGTH_BYTES);
        header.encode(&mut self.own, header_version)
    }

    fn response<'a>(
        &mut self,
        correlation_id: i32,
        response: &FetchResponse,
        mut records: impl Iterator<Item = &'a [Bytes]>,
    ) -> Result<()> {
        ensure!(
            Api::Fetch.versions().contains(&self.version),
            "no such version of Fetch"
        );
        let header = ResponseHeader::default().with_correlation_id(correlation_id);
        self.begin(&header, FetchResponse::header_version(self.version))?;
        self.own.put_i32(response.throttle_time_ms);
        if self.version >= 7 {
            self.own.put_i16(response.error_code);
            self.own.put_i32(response.session_id);
        }
        self.length(Some(response.responses.len()));
        for topic in &response.responses {
            self.topic(topic, &mut records)?;
        }
        ensure!(
            records.next().is_none(),
            "records were given for too many partitions"
        );

        let endpoints = &response.node_endpoints;
        let has_endpoints = self.version >= 16 && !endpoints.is_empty();
        self.tag_count(usize::from(has_endpoints));
        if has_endpoints {
            self.tagged(0, |field| field.list(Some(endpoints)))?;
        }
        Ok(())
    }

    fn topic<'a>(
        &mut self,
        topic: &FetchableTopicResponse,
        records: &mut impl Iterator<Item = &'a [Bytes]>,
    ) -> Result<()> {
        if self.version >= 13 {
            self.own.put_slice(topic.topic_id.as_bytes());
        } else {
            let name = topic.topic.as_bytes();
            match self.version {
                FLEXIBLE => self.length(Some(name.len())),
                _ => self.own.put_i16(name.len().try_into()?),
            }
            self.own.put_slice(name);
        }
        self.length(Some(topic.partitions.len()));
        for partition in &topic.partitions {
            let pieces = records
                .next()
                .context("records were given for too few partitions")?;
            self.partition(partition, pieces)?;
        }
        self.tag_count(0);
        Ok(())
    }

    fn partition(&mut self, partition: &PartitionData, pieces: &[Bytes]) -> Result<()> {
        self.own.put_i32(partition.partition_index);
        self.own.put_i16(partition.error_code);
        self.own.put_i64(partition.high_watermark);
        self.own.put_i64(partition.last_stable_offset);
        if self.version >= 5 {
            self.own.put_i64(partition.log_start_offset);
        }
        self.list(partition.aborted_transactions.as_deref())?;
        if self.version >= 11 {
            self.own.put_i32(partition.preferred_read_replica.0);
        }
        self.records(pieces);
        if self.is_flexible {
            self.partition_tags(partition)?;
        }
        Ok(())
    }

    fn partition_tags(&mut self, partition: &PartitionData) -> Result<()> {
        fn if_set<T: Default + PartialEq>(field: &T) -> Option<&T> {
            (*field != T::default()).then_some(field)
        }
        let diverging_epoch = if_set(&partition.diverging_epoch);
        let current_leader = if_set(&partition.current_leader);
        // Tag 2, the snapshot id, belongs to KRaft's metadata log.
        self.tag_count(
            usize::from(diverging_epoch.is_some()) + usize::from(current_leader.is_some()),
        );
        if let Some(epoch) = diverging_epoch {
            self.tagged(0, |field| field.structure(epoch))?;
        }
        if let Some(leader) = current_leader {
            self.tagged(1, |field| field.structure(leader))?;
        }
        Ok(())
    }

    pub fn records(&mut self, pieces: &[Bytes]) {
        self.length(Some(pieces.iter().map(Bytes::len).sum()));
        for piece in pieces {
            if piece.len() < SHARED_BYTES_MIN {
                self.own.put_slice(piece);
            } else {
                self.shared.push((self.own.len(), piece.clone()));
            }
        }
    }

    pub fn structure(&mut self, value: &impl Encodable) -> Result<()> {
        value.encode(&mut self.own, self.version)
    }

    pub fn list(&mut self, items: Option<&[impl Encodable]>) -> Result<()> {
        self.length(items.map(<[_]>::len));
        items
            .into_iter()
            .flatten()
            .try_for_each(|item| self.structure(item))
    }

    /// The length of a list or of bytes, or null. One that overflows fails in `finish`.
    pub fn length(&mut self, length: Option<usize>) {
        if self.is_flexible {
            self.varint(length.map_or(0, |length| length + 1));
        } else {
            self.own.put_i32(length.map_or(-1, |length| length as i32));
        }
    }

    pub fn tag_count(&mut self, count: usize) {
        if self.is_flexible {
            self.varint(count);
        }
    }

    fn tagged(&mut self, tag: usize, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let start = self.own.len();
        write(self)?;
        let field = self.own.split_off(start);
        self.varint(tag);
        self.varint(field.len());
        self.own.put_slice(&field);
        Ok(())
    }

    fn varint(&mut self, value: usize) {
        write_unsigned_varint(&mut self.own, value as u64);
    }

    pub fn finish(mut self) -> Result<Frame> {
        let shared_bytes: usize = self.shared.iter().map(|(_, piece)| piece.len()).sum();
        let prefix = length_prefix(self.own.len() - LENGTH_BYTES + shared_bytes)?;
        self.own[..LENGTH_BYTES].copy_from_slice(&prefix);

        let mut own = Bytes::from(self.own);
        let mut frame = Frame::default();
        let mut taken = 0;
        for (place, piece) in self.shared {
            frame.push(own.split_to(place - taken));
            frame.push(piece);
            taken = place;
        }
        frame.push(own);
        Ok(frame)
    }
}
