//! Encodes a ShareFetch response, v1-2, around records that stay where they are, as for Fetch.

use anyhow::{Context, Result};
use bytes::{BufMut, Bytes};
use kafka_protocol::messages::share_fetch_response::PartitionData;
use kafka_protocol::messages::{ResponseHeader, ShareFetchResponse};
use kafka_protocol::protocol::{HeaderVersion, StrBytes};

use super::fetch::Encoder;
use super::{Error, Frame};

/// Encodes `response`, ignoring its `records` fields. The `records` given here has an entry for
/// each partition, in the response's order.
pub fn encode_share_fetch_response(
    correlation_id: i32,
    version: i16,
    response: &ShareFetchResponse,
    records: &[Vec<Bytes>],
) -> Result<Frame, Error> {
    let mut encoder = Encoder::new(version, true, response.responses.len(), records);
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    (encoder.begin(&header, ShareFetchResponse::header_version(version)))
        .and_then(|()| encoder.share_fetch(response, records))
        .and_then(|()| encoder.finish())
        .map_err(Error::Unencodable)
}

impl Encoder {
    fn share_fetch(&mut self, response: &ShareFetchResponse, records: &[Vec<Bytes>]) -> Result<()> {
        let mut records = records.iter();
        self.own.put_i32(response.throttle_time_ms);
        self.error(response.error_code, &response.error_message);
        self.own.put_i32(response.acquisition_lock_timeout_ms);
        self.length(Some(response.responses.len()));
        for topic in &response.responses {
            self.own.put_slice(topic.topic_id.as_bytes());
            self.length(Some(topic.partitions.len()));
            for partition in &topic.partitions {
                let pieces = records.next().context("too few partitions have records")?;
                self.share_partition(partition, pieces)?;
            }
            self.tag_count(0);
        }
        self.list(Some(&response.node_endpoints))?;
        self.tag_count(0);
        Ok(())
    }

    fn share_partition(&mut self, partition: &PartitionData, pieces: &[Bytes]) -> Result<()> {
        self.own.put_i32(partition.partition_index);
        self.error(partition.error_code, &partition.error_message);
        self.error(
            partition.acknowledge_error_code,
            &partition.acknowledge_error_message,
        );
        self.structure(&partition.current_leader)?;
        self.records(pieces);
        self.list(Some(&partition.acquired_records))?;
        self.tag_count(0);
        Ok(())
    }

    fn error(&mut self, code: i16, message: &Option<StrBytes>) {
        let message = message.as_deref().map(str::as_bytes);
        self.own.put_i16(code);
        self.length(message.map(<[u8]>::len));
        self.own.put_slice(message.unwrap_or_default());
    }
}

#[cfg(test)]
mod tests {
    use bytes::Buf;
    use kafka_protocol::messages::share_fetch_response::{
        AcquiredRecords, NodeEndpoint, ShareFetchableTopicResponse,
    };

    use super::*;
    use crate::protocol::{Api, encode_response};

    #[test]
    fn it_is_encoded_as_kafka_protocol_would() {
        let pieces = vec![Bytes::from(vec![1; 5000]), Bytes::from(vec![2; 3])];
        let served = PartitionData::default()
            .with_records(Some(pieces.concat().into()))
            .with_acquired_records(vec![AcquiredRecords::default().with_last_offset(7)]);
        let refused = PartitionData::default()
            .with_partition_index(1)
            .with_records(Some(Bytes::new()))
            .with_acknowledge_error_code(121)
            .with_acknowledge_error_message(Some("lapsed".into()));
        let topic = ShareFetchableTopicResponse::default().with_partitions(vec![served, refused]);
        let response = ShareFetchResponse::default()
            .with_acquisition_lock_timeout_ms(30_000)
            .with_responses(vec![topic])
            .with_node_endpoints(vec![NodeEndpoint::default().with_port(9092)]);
        let bytes = |frame: Result<Frame, Error>| {
            let mut frame = frame.unwrap();
            frame.copy_to_bytes(frame.remaining())
        };
        let records = [pieces, Vec::new()];
        for version in Api::ShareFetch.versions() {
            let ours = encode_share_fetch_response(9, version, &response, &records);
            assert_eq!(bytes(ours), bytes(encode_response(9, version, &response)));
        }
    }
}
