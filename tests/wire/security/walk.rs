//! Every API, asked by a stranger and by a user without rights. The match has no default, so a new
//! API does not compile until it says here how it is guarded.

use std::fmt::Debug;

use kafka_protocol::messages::*;
use klamm::protocol::share_tags::{Redrive, Tagged};
use klamm::protocol::{Api, ErrorCodes, PLACEMENT, PLACEMENT_KEY, QUOTA_STATUS_TAG};

use super::super::fetch::fetch;
use super::*;

/// The name of a topic, a group and a transactional id.
const SECRET: &str = "secret";

const ORDER: &str = r#"{"order": {"drain": 1}, "may_lower": false}"#;

enum Guard {
    /// With this error, and no other.
    Denies(ResponseError),
    /// It succeeds, and leaves out what the user may not see.
    Filters,
    /// It comes before a login.
    Greets,
}

const TOPIC: Guard = Guard::Denies(TopicAuthorizationFailed);
const GROUP: Guard = Guard::Denies(GroupAuthorizationFailed);
const TRANSACTION: Guard = Guard::Denies(TransactionalIdAuthorizationFailed);
const CLUSTER: Guard = Guard::Denies(ClusterAuthorizationFailed);

fn secret<T: From<StrBytes>>() -> T {
    StrBytes::from(SECRET).into()
}

fn push<T: Default>(list: &mut Vec<T>) -> &mut T {
    list.push(T::default());
    list.last_mut().unwrap()
}

/// Sends the request that `fill` makes, in the API's latest version.
fn check<R>(node: &Node, guard: Guard, fill: impl FnOnce(&mut R))
where
    R: Request<Response: ErrorCodes + Debug> + Default,
{
    let (api, mut request) = (Api::from_key(R::KEY).unwrap(), R::default());
    let version = *api.versions().end();
    fill(&mut request);

    let mut stranger = Wire::to(node);
    stranger.send(version, &request);
    let is_answered = stranger.frame().is_some();
    assert_eq!(is_answered, matches!(guard, Guard::Greets), "{api}");

    let response = Wire::of(node, "nobody").call(version, &request);
    let mut codes = std::collections::BTreeSet::new();
    response.error_codes(|code| _ = codes.insert(code));
    match guard {
        Guard::Denies(error) => assert_eq!(Vec::from_iter(codes), [error.code()], "{response:?}"),
        Guard::Filters => {
            let shows_secret = |response| format!("{response:?}").contains(SECRET);
            assert!(codes.is_empty() && !shows_secret(response), "{api}");
            assert!(
                shows_secret(Wire::of(node, "admin").call(version, &request)),
                "{api}"
            );
        }
        Guard::Greets => {}
    }
}

fn furnish(node: &Node) -> Topic {
    let mut admin = Wire::of(node, "admin");
    let topic = admin.create(SECRET, 1, &[]);
    for key_type in [0, 1] {
        let find = FindCoordinatorRequest::default().with_key(secret());
        admin.call(3, &find.with_key_type(key_type));
    }
    let mut commit = OffsetCommitRequest::default().with_group_id(secret());
    push(&mut push(&mut commit.topics).partitions);
    commit.topics[0].name = secret();
    while admin.call(8, &commit).topics[0].partitions[0].error_code != 0 {}
    let init = InitProducerIdRequest::default().with_transactional_id(Some(secret()));
    let init = init.with_transaction_timeout_ms(60_000);
    while admin.call(2, &init).error_code != 0 {}
    topic
}

#[test]
#[rustfmt::skip]
fn every_api_is_closed_to_a_stranger_and_to_a_user_without_rights() {
    let node = &locked(&[("offsets.topic.num.partitions", "1"), ("transaction.state.log.num.partitions", "1")]);
    let topic = furnish(node);
    // Gives a list a first item with a name, and that item's own list a first item too.
    macro_rules! name {
        ($list:expr, $field:ident $(, $inner:ident)?) => {{
            let item = push(&mut $list);
            item.$field = secret();
            $(push(&mut item.$inner);)?
        }};
    }
    for api in Api::ALL {
        match api {
            Api::ApiVersions => check(node, Guard::Greets, |_: &mut ApiVersionsRequest| ()),
            Api::SaslHandshake => check(node, Guard::Greets, |_: &mut SaslHandshakeRequest| ()),
            Api::SaslAuthenticate => check(node, Guard::Greets, |_: &mut SaslAuthenticateRequest| ()),

            Api::Metadata => {
                check(node, Guard::Filters, |r: &mut MetadataRequest| r.topics = None);
                check(node, TOPIC, |r: &mut MetadataRequest| push(r.topics.insert(vec![])).name = Some(secret()));
                check(node, TOPIC, |r: &mut MetadataRequest| push(r.topics.insert(vec![])).topic_id = topic.id);
            }
            Api::DescribeTopicPartitions => {
                check(node, Guard::Filters, |_: &mut DescribeTopicPartitionsRequest| ());
                check(node, TOPIC, |r: &mut DescribeTopicPartitionsRequest| name!(r.topics, name));
            }
            Api::ListGroups => check(node, Guard::Filters, |_: &mut ListGroupsRequest| ()),
            Api::ListTransactions => check(node, Guard::Filters, |_: &mut ListTransactionsRequest| ()),
            // Whoever has logged in may know the nodes, as from Metadata.
            Api::DescribeCluster => {
                let request = DescribeClusterRequest::default().with_include_cluster_authorized_operations(true);
                assert_eq!(Wire::of(node, "nobody").call(2, &request).cluster_authorized_operations, 0);
                let mut stranger = Wire::to(node);
                stranger.send(2, &request);
                assert_eq!(stranger.frame(), None);
            }

            Api::Produce => {
                let produce = topic.produce(0, batch(Codec::None, &[1]));
                check(node, TOPIC, |r: &mut ProduceRequest| *r = produce.clone());
                check(node, TRANSACTION, |r: &mut ProduceRequest| *r = produce.with_transactional_id(Some(secret())));
            }
            Api::Fetch => check(node, TOPIC, |r: &mut FetchRequest| *r = fetch(&topic, &[(0, 0)])),
            Api::ListOffsets => check(node, TOPIC, |r: &mut ListOffsetsRequest| name!(r.topics, name, partitions)),
            Api::OffsetForLeaderEpoch => check(node, TOPIC, |r: &mut OffsetForLeaderEpochRequest| name!(r.topics, topic, partitions)),
            Api::DeleteRecords => check(node, TOPIC, |r: &mut DeleteRecordsRequest| name!(r.topics, name, partitions)),
            Api::DescribeProducers => check(node, TOPIC, |r: &mut DescribeProducersRequest| name!(r.topics, name, partition_indexes)),
            Api::CreateTopics => check(node, TOPIC, |r: &mut CreateTopicsRequest| name!(r.topics, name)),
            Api::CreatePartitions => check(node, TOPIC, |r: &mut CreatePartitionsRequest| name!(r.topics, name)),
            Api::DeleteTopics => {
                check(node, TOPIC, |r: &mut DeleteTopicsRequest| push(&mut r.topics).name = Some(secret()));
                check(node, TOPIC, |r: &mut DeleteTopicsRequest| push(&mut r.topics).topic_id = topic.id);
            }
            Api::DescribeConfigs | Api::AlterConfigs | Api::IncrementalAlterConfigs => {
                for (kind, name, error) in [
                    (2, SECRET, TopicAuthorizationFailed), (32, SECRET, GroupAuthorizationFailed),
                    (4, "", ClusterAuthorizationFailed), (4, "1", ClusterAuthorizationFailed),
                ] {
                    macro_rules! configs {
                        ($request:ty) => { check(node, Guard::Denies(error), |r: &mut $request| {
                            let resource = push(&mut r.resources);
                            (resource.resource_type, resource.resource_name) = (kind, name.into());
                        }) };
                    }
                    match api {
                        Api::DescribeConfigs => configs!(DescribeConfigsRequest),
                        Api::AlterConfigs => configs!(AlterConfigsRequest),
                        _ => configs!(IncrementalAlterConfigsRequest),
                    }
                }
                macro_rules! order {
                    ($request:ty) => { check(node, CLUSTER, |r: &mut $request| {
                        push(&mut r.resources).resource_type = PLACEMENT;
                        let order = push(&mut r.resources[0].configs);
                        (order.name, order.value) = (PLACEMENT_KEY.into(), Some(ORDER.into()));
                    }) };
                }
                match api {
                    Api::DescribeConfigs => for (name, guard) in [("", CLUSTER), (SECRET, TOPIC)] {
                        check(node, guard, |r: &mut DescribeConfigsRequest| {
                            let resource = push(&mut r.resources);
                            (resource.resource_type, resource.resource_name) = (PLACEMENT, name.into());
                        });
                    },
                    Api::AlterConfigs => order!(AlterConfigsRequest),
                    _ => order!(IncrementalAlterConfigsRequest),
                }
            }

            Api::FindCoordinator => {
                let find = FindCoordinatorRequest::default().with_coordinator_keys(vec![secret()]);
                check(node, GROUP, |r: &mut FindCoordinatorRequest| *r = find.clone());
                check(node, TRANSACTION, |r: &mut FindCoordinatorRequest| *r = find.with_key_type(1));
            }
            Api::JoinGroup => check(node, GROUP, |_: &mut JoinGroupRequest| ()),
            Api::SyncGroup => check(node, GROUP, |r: &mut SyncGroupRequest| (r.protocol_type, r.protocol_name) = (Some(secret()), Some(secret()))),
            Api::Heartbeat => check(node, GROUP, |_: &mut HeartbeatRequest| ()),
            Api::LeaveGroup => check(node, GROUP, |_: &mut LeaveGroupRequest| ()),
            Api::ConsumerGroupHeartbeat => check(node, GROUP, |_: &mut ConsumerGroupHeartbeatRequest| ()),
            Api::DescribeGroups => check(node, GROUP, |r: &mut DescribeGroupsRequest| r.groups.push(secret())),
            Api::ConsumerGroupDescribe => check(node, GROUP, |r: &mut ConsumerGroupDescribeRequest| r.group_ids.push(secret())),
            Api::DeleteGroups => check(node, GROUP, |r: &mut DeleteGroupsRequest| r.groups_names.push(secret())),
            Api::OffsetCommit => check(node, GROUP, |r: &mut OffsetCommitRequest| _ = push(&mut push(&mut r.topics).partitions)),
            Api::OffsetFetch => check(node, GROUP, |r: &mut OffsetFetchRequest| name!(r.groups, group_id)),
            Api::OffsetDelete => check(node, GROUP, |_: &mut OffsetDeleteRequest| ()),

            Api::ShareGroupHeartbeat => check(node, GROUP, |_: &mut ShareGroupHeartbeatRequest| ()),
            Api::ShareGroupDescribe => check(node, GROUP, |r: &mut ShareGroupDescribeRequest| r.group_ids.push(secret())),
            Api::ShareFetch => check(node, GROUP, |r: &mut ShareFetchRequest| r.group_id = Some(secret())),
            Api::ShareAcknowledge => check(node, GROUP, |r: &mut ShareAcknowledgeRequest| r.group_id = Some(secret())),
            Api::DescribeShareGroupOffsets => check(node, GROUP, |r: &mut DescribeShareGroupOffsetsRequest| name!(r.groups, group_id)),
            Api::DeleteShareGroupOffsets => check(node, GROUP, |_: &mut DeleteShareGroupOffsetsRequest| ()),
            Api::AlterShareGroupOffsets => {
                check(node, GROUP, |_: &mut AlterShareGroupOffsetsRequest| ());
                check(node, GROUP, |r: &mut AlterShareGroupOffsetsRequest| r.unknown_tagged_fields = Redrive::default().to_fields());
            }

            Api::InitProducerId => {
                check(node, CLUSTER, |r: &mut InitProducerIdRequest| r.transactional_id = None);
                check(node, TRANSACTION, |r: &mut InitProducerIdRequest| r.transactional_id = Some(secret()));
            }
            Api::AddPartitionsToTxn => check(node, TRANSACTION, |r: &mut AddPartitionsToTxnRequest| name!(r.v3_and_below_topics, name, partitions)),
            Api::AddOffsetsToTxn => check(node, TRANSACTION, |_: &mut AddOffsetsToTxnRequest| ()),
            Api::TxnOffsetCommit => check(node, TRANSACTION, |r: &mut TxnOffsetCommitRequest| _ = push(&mut push(&mut r.topics).partitions)),
            Api::EndTxn => check(node, TRANSACTION, |_: &mut EndTxnRequest| ()),
            Api::DescribeTransactions => check(node, TRANSACTION, |r: &mut DescribeTransactionsRequest| r.transactional_ids.push(secret())),
            Api::WriteTxnMarkers => check(node, CLUSTER, |r: &mut WriteTxnMarkersRequest| name!(push(&mut r.markers).topics, name, partition_indexes)),

            Api::ListConfigResources => check(node, CLUSTER, |_: &mut ListConfigResourcesRequest| ()),
            Api::DescribeLogDirs => check(node, CLUSTER, |_: &mut DescribeLogDirsRequest| ()),
            Api::AlterReplicaLogDirs => check(node, CLUSTER, |r: &mut AlterReplicaLogDirsRequest| name!(push(&mut r.dirs).topics, name, partitions)),
            Api::ElectLeaders => check(node, CLUSTER, |_: &mut ElectLeadersRequest| ()),
            Api::AlterPartitionReassignments => check(node, CLUSTER, |r: &mut AlterPartitionReassignmentsRequest| name!(r.topics, name, partitions)),
            Api::ListPartitionReassignments => check(node, CLUSTER, |_: &mut ListPartitionReassignmentsRequest| ()),
            Api::DescribeQuorum => check(node, CLUSTER, |r: &mut DescribeQuorumRequest| {
                push(&mut push(&mut r.topics).partitions);
                r.topics[0].topic_name = TopicName("__cluster_metadata".into());
            }),
            Api::UpdateFeatures => check(node, CLUSTER, |_: &mut UpdateFeaturesRequest| ()),
            Api::UnregisterBroker => check(node, CLUSTER, |_: &mut UnregisterBrokerRequest| ()),
            Api::AddRaftVoter => check(node, CLUSTER, |_: &mut AddRaftVoterRequest| ()),
            Api::RemoveRaftVoter => check(node, CLUSTER, |_: &mut RemoveRaftVoterRequest| ()),

            Api::DescribeClientQuotas => {
                check(node, CLUSTER, |_: &mut DescribeClientQuotasRequest| ());
                check(node, CLUSTER, |r: &mut DescribeClientQuotasRequest| _ = r.unknown_tagged_fields.insert(QUOTA_STATUS_TAG, Bytes::new()));
            }
            Api::AlterClientQuotas => check(node, CLUSTER, |r: &mut AlterClientQuotasRequest| push(&mut push(&mut r.entries).entity).entity_type = "user".into()),

            Api::DescribeAcls => check(node, CLUSTER, |r: &mut DescribeAclsRequest| (r.resource_type_filter, r.operation, r.permission_type) = (1, 1, 1)),
            Api::CreateAcls => check(node, CLUSTER, |r: &mut CreateAclsRequest| {
                let acl = push(&mut r.creations);
                (acl.resource_type, acl.operation, acl.permission_type) = (2, 2, 3);
            }),
            Api::DeleteAcls => check(node, CLUSTER, |r: &mut DeleteAclsRequest| {
                let filter = push(&mut r.filters);
                (filter.resource_type_filter, filter.operation, filter.permission_type) = (1, 1, 1);
            }),
            Api::DescribeUserScramCredentials => check(node, CLUSTER, |_: &mut DescribeUserScramCredentialsRequest| ()),
            Api::AlterUserScramCredentials => check(node, CLUSTER, |r: &mut AlterUserScramCredentialsRequest| push(&mut r.upsertions).mechanism = 1),
        }
    }
}
