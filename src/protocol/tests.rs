use std::io::IoSlice;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint,
    PartitionData,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartitions, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};
use uuid::Uuid;

use super::decode::REQUEST_FIELDS_MAX;
use super::fetch::SHARED_BYTES_MIN;
use super::{Api, Error, ErrorCodes, Frame, RequestHeader};
use super::{decode, decode_request_header, decode_response, frame_length};
use super::{encode_fetch_response, encode_request, encode_response};

/// What follows the frame's length, which must be right.
fn received(mut frame: Frame) -> Bytes {
    assert_eq!(frame.get_i32() as usize, frame.remaining());
    frame.copy_to_bytes(frame.remaining())
}

/// Takes every version of an API there and back, and then decodes damaged copies of the request.
fn exercise<T>(api: Api)
where
    T: Request + Default,
    T::Response: Default + ErrorCodes,
{
    assert_eq!((api.key(), Api::from_key(T::KEY)), (T::KEY, Some(api)));
    let mut random = fastrand::Rng::with_seed(T::KEY as u64);
    for version in api.versions() {
        let client_id = StrBytes::from("client");
        let whole = received(encode_request(7, version, &client_id, &T::default()).unwrap());
        let mut frame = whole.clone();
        let header = decode_request_header(&mut frame).unwrap();
        assert_eq!(
            header,
            RequestHeader {
                api,
                version,
                correlation_id: 7,
                client_id
            }
        );
        decode::<T>(&mut frame, version).unwrap();
        assert!(frame.is_empty(), "{api} v{version}");

        let frame = received(encode_response(7, version, &T::Response::default()).unwrap());
        let (correlation_id, response) = decode_response::<T::Response>(frame, version).unwrap();
        assert_eq!(correlation_id, 7);
        response.error_codes(|code| panic!("{api} v{version} reports {code}"));

        let attempt = |mut frame: Bytes| {
            decode_request_header(&mut frame).and_then(|_| decode::<T>(&mut frame, version))
        };
        for end in 0..whole.len() {
            assert!(
                attempt(whole.slice(..end)).is_err(),
                "{api} v{version} cut at {end}"
            );
        }
        for _ in 0..200 {
            let mut damaged = whole.to_vec();
            damaged.extend((0..64).map(|_| random.u8(..4)));
            for _ in 0..3 {
                damaged[random.usize(..whole.len())] = random.u8(..) >> random.u8(..8);
            }
            // Either outcome will do, short of a panic.
            let _ = attempt(damaged.into());
        }
    }
}

#[test]
fn every_served_version_round_trips_and_survives_damage() {
    for api in Api::ALL {
        let exercise = match api {
            Api::Produce => exercise::<ProduceRequest>,
            Api::Fetch => exercise::<FetchRequest>,
            Api::ListOffsets => exercise::<ListOffsetsRequest>,
            Api::Metadata => exercise::<MetadataRequest>,
            Api::OffsetCommit => exercise::<OffsetCommitRequest>,
            Api::OffsetFetch => exercise::<OffsetFetchRequest>,
            Api::FindCoordinator => exercise::<FindCoordinatorRequest>,
            Api::JoinGroup => exercise::<JoinGroupRequest>,
            Api::Heartbeat => exercise::<HeartbeatRequest>,
            Api::LeaveGroup => exercise::<LeaveGroupRequest>,
            Api::SyncGroup => exercise::<SyncGroupRequest>,
            Api::DescribeGroups => exercise::<DescribeGroupsRequest>,
            Api::ListGroups => exercise::<ListGroupsRequest>,
            Api::ApiVersions => exercise::<ApiVersionsRequest>,
            Api::CreateTopics => exercise::<CreateTopicsRequest>,
            Api::DeleteTopics => exercise::<DeleteTopicsRequest>,
            Api::DeleteRecords => exercise::<DeleteRecordsRequest>,
            Api::InitProducerId => exercise::<InitProducerIdRequest>,
            Api::OffsetForLeaderEpoch => exercise::<OffsetForLeaderEpochRequest>,
            Api::AddPartitionsToTxn => exercise::<AddPartitionsToTxnRequest>,
            Api::AddOffsetsToTxn => exercise::<AddOffsetsToTxnRequest>,
            Api::EndTxn => exercise::<EndTxnRequest>,
            Api::WriteTxnMarkers => exercise::<WriteTxnMarkersRequest>,
            Api::TxnOffsetCommit => exercise::<TxnOffsetCommitRequest>,
            Api::DescribeConfigs => exercise::<DescribeConfigsRequest>,
            Api::AlterConfigs => exercise::<AlterConfigsRequest>,
            Api::CreatePartitions => exercise::<CreatePartitionsRequest>,
            Api::DeleteGroups => exercise::<DeleteGroupsRequest>,
            Api::IncrementalAlterConfigs => exercise::<IncrementalAlterConfigsRequest>,
            Api::OffsetDelete => exercise::<OffsetDeleteRequest>,
            Api::DescribeCluster => exercise::<DescribeClusterRequest>,
            Api::DescribeProducers => exercise::<DescribeProducersRequest>,
            Api::DescribeTransactions => exercise::<DescribeTransactionsRequest>,
            Api::ListTransactions => exercise::<ListTransactionsRequest>,
            Api::ConsumerGroupHeartbeat => exercise::<ConsumerGroupHeartbeatRequest>,
            Api::ConsumerGroupDescribe => exercise::<ConsumerGroupDescribeRequest>,
            Api::AlterReplicaLogDirs => exercise::<AlterReplicaLogDirsRequest>,
            Api::DescribeLogDirs => exercise::<DescribeLogDirsRequest>,
            Api::DescribeClientQuotas => exercise::<DescribeClientQuotasRequest>,
            Api::AlterClientQuotas => exercise::<AlterClientQuotasRequest>,
            Api::DescribeQuorum => exercise::<DescribeQuorumRequest>,
            Api::UpdateFeatures => exercise::<UpdateFeaturesRequest>,
            Api::ListConfigResources => exercise::<ListConfigResourcesRequest>,
            Api::DescribeTopicPartitions => exercise::<DescribeTopicPartitionsRequest>,
            Api::ElectLeaders => exercise::<ElectLeadersRequest>,
            Api::AlterPartitionReassignments => exercise::<AlterPartitionReassignmentsRequest>,
            Api::ListPartitionReassignments => exercise::<ListPartitionReassignmentsRequest>,
            Api::UnregisterBroker => exercise::<UnregisterBrokerRequest>,
            Api::SaslHandshake => exercise::<SaslHandshakeRequest>,
            Api::SaslAuthenticate => exercise::<SaslAuthenticateRequest>,
            Api::DescribeAcls => exercise::<DescribeAclsRequest>,
            Api::CreateAcls => exercise::<CreateAclsRequest>,
            Api::DeleteAcls => exercise::<DeleteAclsRequest>,
            Api::DescribeUserScramCredentials => exercise::<DescribeUserScramCredentialsRequest>,
            Api::AlterUserScramCredentials => exercise::<AlterUserScramCredentialsRequest>,
            Api::ShareGroupHeartbeat => exercise::<ShareGroupHeartbeatRequest>,
            Api::ShareGroupDescribe => exercise::<ShareGroupDescribeRequest>,
            Api::ShareFetch => exercise::<ShareFetchRequest>,
            Api::ShareAcknowledge => exercise::<ShareAcknowledgeRequest>,
            Api::DescribeShareGroupOffsets => exercise::<DescribeShareGroupOffsetsRequest>,
            Api::AlterShareGroupOffsets => exercise::<AlterShareGroupOffsetsRequest>,
            Api::DeleteShareGroupOffsets => exercise::<DeleteShareGroupOffsetsRequest>,
            Api::AddRaftVoter => exercise::<AddRaftVoterRequest>,
            Api::RemoveRaftVoter => exercise::<RemoveRaftVoterRequest>,
        };
        exercise(api);
    }
}

#[test]
fn frame_lengths_are_bounded() {
    for (length, want) in [(100, Some(100)), (101, None), (-1, None), (i32::MIN, None)] {
        assert_eq!(frame_length(length.to_be_bytes(), 100).ok(), want);
    }
}

#[test]
fn what_is_not_served_is_told_from_the_first_eight_bytes() {
    let header =
        |key, version| decode_request_header(&mut vec![0, key, 0, version, 0, 0, 0, 9].into());
    assert!(matches!(header(4, 0), Err(Error::UnknownApi(4))));
    assert!(matches!(header(255, 0), Err(Error::UnknownApi(255))));
    for (api, version) in [(Api::Produce, 2), (Api::ApiVersions, 99)] {
        let Err(Error::UnsupportedVersion {
            api: named,
            correlation_id: 9,
            ..
        }) = header(api.key() as u8, version)
        else {
            panic!("{api} v{version} was not refused");
        };
        assert_eq!(named, api);
    }
}

#[test]
fn a_flood_of_tiny_items_is_refused() {
    let topics = |count: usize| {
        let mut body = Vec::new();
        body.put_i32(count as i32);
        body.put_bytes(0, 2 * count);
        decode::<MetadataRequest>(&mut body.into(), 1).map(drop)
    };
    assert!(topics(1000).is_ok());
    assert!(topics(REQUEST_FIELDS_MAX).is_err());

    let mut tags = vec![1, 1, 0xff, 0xff, 0x7f];
    tags.put_bytes(0, 2 * REQUEST_FIELDS_MAX);
    let flooded = decode::<ApiVersionsRequest>(&mut tags.into(), 3);
    assert!(matches!(flooded, Err(Error::TooManyFields(_))));
}

#[test]
fn a_fetch_of_a_hundred_thousand_partitions_fits_the_budget() {
    let topic = FetchTopic::default().with_partitions(vec![FetchPartition::default(); 100_000]);
    let request = FetchRequest::default().with_topics(vec![topic]);
    let mut frame = received(encode_request(0, 18, &StrBytes::new(), &request).unwrap());
    decode_request_header(&mut frame).unwrap();
    assert!(decode::<FetchRequest>(&mut frame, 18).unwrap() == request);
}

#[test]
fn records_cost_no_budget_and_stay_slices_of_the_frame() {
    let records = Bytes::from(vec![1; 2 * REQUEST_FIELDS_MAX]);
    let partition = produce_request::PartitionProduceData::default().with_records(Some(records));
    let topic = produce_request::TopicProduceData::default().with_partition_data(vec![partition]);
    let request = ProduceRequest::default().with_topic_data(vec![topic]);
    let whole = received(encode_request(0, 13, &StrBytes::new(), &request).unwrap());
    let mut frame = whole.clone();
    decode_request_header(&mut frame).unwrap();
    let decoded: ProduceRequest = decode(&mut frame, 13).unwrap();
    assert!(decoded == request);
    let records = decoded.topic_data[0].partition_data[0]
        .records
        .as_ref()
        .unwrap();
    assert!(whole.as_ptr_range().contains(&records.as_ptr()));
}

/// A response with every field that `version` has, and the same records as pieces.
fn fetched(version: i16) -> (FetchResponse, Vec<Vec<Bytes>>) {
    let sizes: [&[usize]; 4] = [
        &[],
        &[16, 100, 0],
        &[16, SHARED_BYTES_MIN, 20_000, 16],
        &[SHARED_BYTES_MIN],
    ];
    let piece = |&size: &usize| (0..size).map(|index| (index + size) as u8).collect();
    let records: Vec<Vec<Bytes>> = sizes.map(|sizes| sizes.iter().map(piece).collect()).into();
    let mut partitions: Vec<_> = (0..)
        .zip(&records)
        .map(|(index, pieces)| {
            PartitionData::default()
                .with_partition_index(index)
                .with_high_watermark(30)
                .with_last_stable_offset(20)
                .with_log_start_offset(10)
                .with_records(Some(pieces.concat().into()))
        })
        .collect();
    let aborted = AbortedTransaction::default()
        .with_producer_id(5.into())
        .with_first_offset(6);
    partitions[0].error_code = 6;
    partitions[0].current_leader = LeaderIdAndEpoch::default()
        .with_leader_id(2.into())
        .with_leader_epoch(3);
    partitions[0].aborted_transactions = None;
    partitions[1].aborted_transactions = Some(vec![aborted; 2]);
    partitions[1].preferred_read_replica = if version >= 11 { 4 } else { -1 }.into();
    for partition in &mut partitions[..2] {
        partition.diverging_epoch = EpochEndOffset::default().with_epoch(1).with_end_offset(8);
    }
    let topic = |name: &'static str, partitions: &[PartitionData]| {
        FetchableTopicResponse::default()
            .with_topic(StrBytes::from(name).into())
            .with_topic_id(Uuid::from_u128(name.len() as u128))
            .with_partitions(partitions.to_vec())
    };
    let response = FetchResponse::default()
        .with_throttle_time_ms(11)
        .with_error_code(70)
        .with_session_id(if version >= 7 { 12 } else { 0 })
        .with_node_endpoints(vec![
            NodeEndpoint::default()
                .with_host("host".into())
                .with_port(9092),
        ])
        .with_responses(vec![
            topic("a", &partitions[..3]),
            topic("bb", &[]),
            topic("ccc", &partitions[3..]),
        ]);
    (response, records)
}

#[test]
fn fetch_responses_equal_kafka_protocols_byte_for_byte() {
    for version in Api::Fetch.versions() {
        for (response, records) in [fetched(version), Default::default()] {
            let ours = encode_fetch_response(7, version, &response, &records).unwrap();
            let theirs = encode_response(7, version, &response).unwrap();
            assert!(received(ours) == received(theirs), "v{version}");
        }
    }
}

#[test]
fn large_pieces_are_not_copied() {
    let (response, records) = fetched(18);
    let frame = encode_fetch_response(7, 18, &response, &records).unwrap();
    let mut slots = [IoSlice::new(&[]); 16];
    let filled = frame.chunks_vectored(&mut slots);
    for piece in records.iter().flatten() {
        let shared = slots[..filled]
            .iter()
            .any(|slot| std::ptr::eq(&**slot, &**piece));
        assert_eq!(shared, piece.len() >= SHARED_BYTES_MIN);
    }
}

#[test]
fn records_must_be_given_for_each_partition() {
    let (response, records) = fetched(18);
    assert!(encode_fetch_response(7, 18, &response, &records[1..]).is_err());
    assert!(encode_fetch_response(7, 18, &FetchResponse::default(), &records).is_err());
}

#[test]
fn a_frame_resumes_after_any_partial_write() {
    let (response, records) = fetched(4);
    let want = encode_response(7, 4, &response).unwrap();
    for write_bytes in [1, 7, SHARED_BYTES_MIN, 5000, usize::MAX] {
        let mut frame = encode_fetch_response(7, 4, &response, &records).unwrap();
        let mut socket = Vec::<u8>::new();
        while frame.has_remaining() {
            let mut slots = [IoSlice::new(&[]); 3];
            let filled = frame.chunks_vectored(&mut slots);
            let before = socket.len();
            socket.extend(
                slots[..filled]
                    .iter()
                    .flat_map(|slot| slot.iter())
                    .take(write_bytes),
            );
            frame.advance(socket.len() - before);
        }
        assert!(socket == want.chunk(), "{write_bytes} bytes at a time");
        assert_eq!(frame.chunks_vectored(&mut [IoSlice::new(&[])]), 0);
    }
}

#[test]
fn error_codes_are_found_at_every_depth() {
    let partitions =
        [0, 3, 88].map(|code| OffsetFetchResponsePartitions::default().with_error_code(code));
    let topic = OffsetFetchResponseTopics::default().with_partitions(partitions.into());
    let group = OffsetFetchResponseGroup::default()
        .with_error_code(16)
        .with_topics(vec![topic]);
    let mut codes = Vec::new();
    OffsetFetchResponse::default()
        .with_groups(vec![group])
        .error_codes(|code| codes.push(code));
    fetched(18).0.error_codes(|code| codes.push(code));
    assert_eq!(codes, [16, 3, 88, 70, 6]);
}
