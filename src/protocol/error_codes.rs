//! Where each response keeps its error codes and its throttle time, so that each can be dealt with
//! in one place.

use kafka_protocol::messages::*;

pub trait ErrorCodes {
    /// Calls `each` with every code other than zero: the response's own, and those of its topics,
    /// partitions, groups or members.
    fn error_codes(&self, each: impl FnMut(i16));
}

pub trait ThrottleTime {
    /// Its `throttle_time_ms`, which a few responses lack. A version without it ignores the field.
    fn throttle_time(&mut self) -> Option<&mut i32>;
}

/// A shape lists the code fields of a structure, and for a list field the shape of its items.
macro_rules! visit {
    ($each:ident, $value:expr, { $($field:ident $({ $($items:tt)* })?),* }) => {
        $(visit!(@field $each, $value.$field $(, { $($items)* })?);)*
    };
    (@field $each:ident, $code:expr) => {
        if $code != 0 {
            $each($code);
        }
    };
    (@field $each:ident, $list:expr, $items:tt) => {
        for item in &$list {
            visit!($each, item, $items);
        }
    };
}

macro_rules! error_codes {
    ($($response:ident $shape:tt)* ; unthrottled: $($other:ident $other_shape:tt)*) => {
        $(error_codes!(@one $response $shape, |it| Some(&mut it.throttle_time_ms));)*
        $(error_codes!(@one $other $other_shape, |_it| None);)*
    };
    (@one $response:ident $shape:tt, |$it:ident| $throttle_time:expr) => {
        impl ErrorCodes for $response {
            fn error_codes(&self, mut each: impl FnMut(i16)) {
                visit!(each, self, $shape);
            }
        }

        impl ThrottleTime for $response {
            fn throttle_time(&mut self) -> Option<&mut i32> {
                let $it = self;
                $throttle_time
            }
        }
    };
}

error_codes! {
    AddOffsetsToTxnResponse { error_code }
    AddPartitionsToTxnResponse {
        results_by_topic_v3_and_below { results_by_partition { partition_error_code } }
    }
    AddRaftVoterResponse { error_code }
    AlterClientQuotasResponse { entries { error_code } }
    AlterConfigsResponse { responses { error_code } }
    AlterPartitionReassignmentsResponse { error_code, responses { partitions { error_code } } }
    AlterReplicaLogDirsResponse { results { partitions { error_code } } }
    AlterShareGroupOffsetsResponse { error_code, responses { partitions { error_code } } }
    AlterUserScramCredentialsResponse { results { error_code } }
    ApiVersionsResponse { error_code }
    ConsumerGroupDescribeResponse { groups { error_code } }
    ConsumerGroupHeartbeatResponse { error_code }
    CreateAclsResponse { results { error_code } }
    CreatePartitionsResponse { results { error_code } }
    CreateTopicsResponse { topics { error_code } }
    DeleteAclsResponse { filter_results { error_code } }
    DeleteGroupsResponse { results { error_code } }
    DeleteRecordsResponse { topics { partitions { error_code } } }
    DeleteShareGroupOffsetsResponse { error_code, responses { error_code } }
    DeleteTopicsResponse { responses { error_code } }
    DescribeAclsResponse { error_code }
    DescribeClientQuotasResponse { error_code }
    DescribeClusterResponse { error_code }
    DescribeConfigsResponse { results { error_code } }
    DescribeGroupsResponse { groups { error_code } }
    DescribeLogDirsResponse { error_code, results { error_code } }
    DescribeProducersResponse { topics { partitions { error_code } } }
    DescribeShareGroupOffsetsResponse {
        groups { error_code, topics { partitions { error_code } } }
    }
    DescribeTopicPartitionsResponse { topics { error_code, partitions { error_code } } }
    DescribeTransactionsResponse { transaction_states { error_code } }
    DescribeUserScramCredentialsResponse { error_code, results { error_code } }
    ElectLeadersResponse { error_code, replica_election_results { partition_result { error_code } } }
    EndTxnResponse { error_code }
    FetchResponse { error_code, responses { partitions { error_code } } }
    FindCoordinatorResponse { error_code, coordinators { error_code } }
    HeartbeatResponse { error_code }
    IncrementalAlterConfigsResponse { responses { error_code } }
    InitProducerIdResponse { error_code }
    JoinGroupResponse { error_code }
    LeaveGroupResponse { error_code, members { error_code } }
    ListConfigResourcesResponse { error_code }
    ListGroupsResponse { error_code }
    ListOffsetsResponse { topics { partitions { error_code } } }
    ListPartitionReassignmentsResponse { error_code }
    ListTransactionsResponse { error_code }
    MetadataResponse { error_code, topics { error_code, partitions { error_code } } }
    OffsetCommitResponse { topics { partitions { error_code } } }
    OffsetDeleteResponse { error_code, topics { partitions { error_code } } }
    OffsetFetchResponse {
        error_code,
        topics { partitions { error_code } },
        groups { error_code, topics { partitions { error_code } } }
    }
    OffsetForLeaderEpochResponse { topics { partitions { error_code } } }
    ProduceResponse { responses { partition_responses { error_code } } }
    RemoveRaftVoterResponse { error_code }
    ShareAcknowledgeResponse { error_code, responses { partitions { error_code } } }
    ShareFetchResponse {
        error_code,
        responses { partitions { error_code, acknowledge_error_code } }
    }
    ShareGroupDescribeResponse { groups { error_code } }
    ShareGroupHeartbeatResponse { error_code }
    SyncGroupResponse { error_code }
    TxnOffsetCommitResponse { topics { partitions { error_code } } }
    UnregisterBrokerResponse { error_code }
    UpdateFeaturesResponse { error_code }
    ;
    unthrottled:
    DescribeQuorumResponse { error_code, topics { partitions { error_code } } }
    SaslAuthenticateResponse { error_code }
    SaslHandshakeResponse { error_code }
    WriteTxnMarkersResponse { markers { topics { partitions { error_code } } } }
}
