//! Request frames: whatever decodes must encode again, and then decode to the same request.

use std::fmt::Debug;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;
use klamm::protocol::{self, Api, LENGTH_BYTES, RequestHeader};

use crate::{Input, Target};

pub const TARGET: Target = Target {
    run,
    seeds,
    heap_bytes: 8 << 20,
};

const FRAME_BYTES_MAX: usize = 100 << 20;

/// The code for one type of request.
struct Kind {
    key: i16,
    round_trip: fn(&RequestHeader, Bytes),
    seed: fn(&RequestHeader) -> Option<Bytes>,
}

macro_rules! kinds {
    ($($request:ty),* $(,)?) => {
        &[$(Kind {
            key: <$request>::KEY,
            round_trip: round_trip::<$request>,
            seed: |header| encode(header, &<$request>::default()).ok(),
        }),*]
    };
}

const KINDS: &[Kind] = kinds![
    AddOffsetsToTxnRequest,
    AddPartitionsToTxnRequest,
    AddRaftVoterRequest,
    AlterClientQuotasRequest,
    AlterConfigsRequest,
    AlterPartitionReassignmentsRequest,
    AlterReplicaLogDirsRequest,
    AlterShareGroupOffsetsRequest,
    AlterUserScramCredentialsRequest,
    ApiVersionsRequest,
    ConsumerGroupDescribeRequest,
    ConsumerGroupHeartbeatRequest,
    CreateAclsRequest,
    CreatePartitionsRequest,
    CreateTopicsRequest,
    DeleteAclsRequest,
    DeleteGroupsRequest,
    DeleteRecordsRequest,
    DeleteShareGroupOffsetsRequest,
    DeleteTopicsRequest,
    DescribeAclsRequest,
    DescribeClientQuotasRequest,
    DescribeClusterRequest,
    DescribeConfigsRequest,
    DescribeGroupsRequest,
    DescribeLogDirsRequest,
    DescribeProducersRequest,
    DescribeQuorumRequest,
    DescribeShareGroupOffsetsRequest,
    DescribeTopicPartitionsRequest,
    DescribeTransactionsRequest,
    DescribeUserScramCredentialsRequest,
    ElectLeadersRequest,
    EndTxnRequest,
    FetchRequest,
    FindCoordinatorRequest,
    HeartbeatRequest,
    IncrementalAlterConfigsRequest,
    InitProducerIdRequest,
    JoinGroupRequest,
    LeaveGroupRequest,
    ListConfigResourcesRequest,
    ListGroupsRequest,
    ListOffsetsRequest,
    ListPartitionReassignmentsRequest,
    ListTransactionsRequest,
    MetadataRequest,
    OffsetCommitRequest,
    OffsetDeleteRequest,
    OffsetFetchRequest,
    OffsetForLeaderEpochRequest,
    ProduceRequest,
    RemoveRaftVoterRequest,
    SaslAuthenticateRequest,
    SaslHandshakeRequest,
    ShareAcknowledgeRequest,
    ShareFetchRequest,
    ShareGroupDescribeRequest,
    ShareGroupHeartbeatRequest,
    SyncGroupRequest,
    TxnOffsetCommitRequest,
    UnregisterBrokerRequest,
    UpdateFeaturesRequest,
    WriteTxnMarkersRequest,
];

fn kind(api: Api) -> &'static Kind {
    let kind = KINDS.iter().find(|kind| kind.key == api.key());
    kind.unwrap_or_else(|| panic!("{api} is served: add its request to KINDS"))
}

fn run(Input(bytes): Input<'_>) {
    let Some((prefix, rest)) = bytes.split_first_chunk() else {
        return;
    };
    let Ok(length) = protocol::frame_length(*prefix, FRAME_BYTES_MAX) else {
        return;
    };
    assert!(length <= FRAME_BYTES_MAX);
    // The frame is what arrived, so that a mutation which changes its size needs no second one.
    let mut frame = Bytes::copy_from_slice(rest);
    if let Ok(header) = protocol::decode_request_header(&mut frame) {
        assert!(header.api.versions().contains(&header.version));
        (kind(header.api).round_trip)(&header, frame);
    }
}

fn round_trip<T: Request + PartialEq + Debug>(header: &RequestHeader, mut body: Bytes) {
    let Ok(request) = protocol::decode::<T>(&mut body, header.version) else {
        return;
    };
    let mut frame = encode(header, &request).unwrap();
    let prefix = frame.split_to(LENGTH_BYTES)[..].try_into().unwrap();
    let length = protocol::frame_length(prefix, FRAME_BYTES_MAX).unwrap();
    // kafka-protocol counts unknown tags from 2^31 up, yet leaves them out. Klamm never sends any.
    if length != frame.len() && format!("{request:?}").contains("unknown_tagged_fields: {-") {
        return;
    }
    assert_eq!(length, frame.len());
    assert_eq!(
        &protocol::decode_request_header(&mut frame).unwrap(),
        header
    );
    let again: T = protocol::decode(&mut frame, header.version).unwrap();
    // A quota may be NaN, which does not equal itself.
    assert!(again == request || format!("{again:?}") == format!("{request:?}"));
    assert_eq!(frame.len(), 0);
}

fn encode<T: Request>(header: &RequestHeader, request: &T) -> Result<Bytes, protocol::Error> {
    let (id, version) = (header.correlation_id, header.version);
    let mut frame = protocol::encode_request(id, version, &header.client_id, request)?;
    Ok(frame.copy_to_bytes(frame.remaining()))
}

/// An empty request in each version of each API, with zeros after it for lists to grow into.
fn seeds() -> Vec<Vec<u8>> {
    let headers = Api::ALL.into_iter().flat_map(|api| {
        api.versions().map(move |version| RequestHeader {
            api,
            version,
            correlation_id: 1,
            client_id: "c".into(),
        })
    });
    let frames = headers.flat_map(|header| (kind(header.api).seed)(&header));
    frames
        .map(|frame| [&frame[..], &[0; 48]].concat())
        .collect()
}
