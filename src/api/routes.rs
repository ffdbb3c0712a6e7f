//! Which handler answers which API.

use bytes::Bytes;
use kafka_protocol::messages::{FindCoordinatorRequest, ProduceRequest};

use super::call::Call;
use super::{Context, Dispatcher};
use super::{admin, api_versions, cut_off, data, group, security, share, transaction};
use crate::protocol::{self, Api};
use crate::quota::Flow;
use crate::server::Reply;

impl Dispatcher {
    pub(super) async fn answer(
        &self,
        cx: &Context,
        call: Call,
        body: Bytes,
    ) -> Result<Reply, protocol::Error> {
        let broker = &*self.broker;
        let mut fields = None;

        macro_rules! request {
            () => {
                self.decode(body, cx.version, &mut fields)?
            };
        }
        // Boxed, so that a connection's task need not have room for the largest of these.
        macro_rules! answer {
            ($part:ident, $($handler:ident)::+) => {
                answer!(@with &broker.$part, $($handler)::+)
            };
            (@with $broker:expr, $($handler:ident)::+) => {{
                let request = request!();
                call.reply(cx, Box::pin($($handler)::+::handle($broker, cx, request)).await)
            }};
        }
        Ok(match call.api {
            Api::Produce => {
                cx.account.await_turn(Flow::Produce).await;
                let bytes = body.len() as u64;
                let request = request!();
                self.produce(cx, request, bytes, call).await
            }
            Api::Fetch => {
                cx.account.await_turn(Flow::Consume).await;
                let request = request!();
                // It drops the request before it waits, and counts what it keeps.
                drop(fields);
                let fetch = data::fetch::handle(&broker.records, &self.sessions, cx, request);
                call.reply_with_records(cx, fetch.await, protocol::encode_fetch_response)
            }
            Api::ShareFetch => {
                cx.account.await_turn(Flow::Consume).await;
                let request = request!();
                drop(fields);
                let fetch = Box::pin(share::fetch::handle(&broker.shares, cx, request));
                call.reply_with_records(cx, fetch.await, protocol::encode_share_fetch_response)
            }
            Api::OffsetCommit => {
                let request = request!();
                let committed = group::offset_commit::handle(&broker.groups, cx, request).await;
                call.reply_later(cx, committed)
            }
            Api::Metadata => {
                let request = request!();
                let mut response =
                    Box::pin(admin::metadata::handle(&broker.admin, cx, request)).await;
                let hangs_up = cut_off::disown_partitions(&broker.records, &mut response);
                call.reply(cx, response).last_if(hangs_up)
            }
            Api::FindCoordinator => {
                let request: FindCoordinatorRequest = request!();
                let (key_type, key) = (request.key_type, request.key.clone());
                let finding = group::find_coordinator::handle(&broker.groups, cx, request);
                let mut response = Box::pin(finding).await;
                let hangs_up =
                    cut_off::disown_keys(&broker.records, (key_type, &key), &mut response);
                call.reply(cx, response).last_if(hangs_up)
            }
            Api::ApiVersions => {
                let image = broker.admin.image();
                let cluster_id = image.cluster_id().unwrap_or_default();
                call.reply(
                    cx,
                    api_versions::handle(cluster_id, self.node, cx, request!()),
                )
            }

            Api::SaslHandshake => call.reply(cx, security::needless_handshake()),
            Api::SaslAuthenticate => call.reply(cx, security::needless_token()),

            Api::AlterUserScramCredentials => {
                answer!(admin, security::alter_user_scram_credentials)
            }
            Api::CreateAcls => answer!(admin, security::create_acls),
            Api::DeleteAcls => answer!(admin, security::delete_acls),
            Api::DescribeAcls => answer!(admin, security::describe_acls),
            Api::DescribeUserScramCredentials => {
                answer!(admin, security::describe_user_scram_credentials)
            }

            Api::DeleteRecords => answer!(records, data::delete_records),
            Api::ListOffsets => answer!(records, data::list_offsets),
            Api::OffsetForLeaderEpoch => answer!(records, data::offset_for_leader_epoch),

            Api::AddRaftVoter => answer!(admin, admin::add_raft_voter),
            Api::AlterConfigs => answer!(admin, admin::alter_configs),
            Api::AlterPartitionReassignments => {
                answer!(admin, admin::alter_partition_reassignments)
            }
            Api::CreatePartitions => answer!(admin, admin::create_partitions),
            Api::CreateTopics => answer!(admin, admin::create_topics),
            Api::DeleteTopics => answer!(admin, admin::delete_topics),
            Api::DescribeCluster => answer!(admin, admin::describe_cluster),
            Api::DescribeConfigs => answer!(admin, admin::describe_configs),
            Api::DescribeQuorum => answer!(admin, admin::describe_quorum),
            Api::DescribeTopicPartitions => answer!(admin, admin::describe_topic_partitions),
            Api::ElectLeaders => answer!(admin, admin::elect_leaders),
            Api::IncrementalAlterConfigs => answer!(admin, admin::incremental_alter_configs),
            Api::ListConfigResources => answer!(admin, admin::list_config_resources),
            Api::ListPartitionReassignments => answer!(admin, admin::list_partition_reassignments),
            Api::RemoveRaftVoter => answer!(admin, admin::remove_raft_voter),
            Api::UnregisterBroker => answer!(admin, admin::unregister_broker),
            Api::UpdateFeatures => answer!(admin, admin::update_features),

            Api::AlterReplicaLogDirs => answer!(log_dir, admin::alter_replica_log_dirs),
            Api::DescribeLogDirs => answer!(log_dir, admin::describe_log_dirs),

            Api::AlterClientQuotas => answer!(quotas, admin::alter_client_quotas),
            Api::DescribeClientQuotas => answer!(quotas, admin::describe_client_quotas),

            Api::ConsumerGroupDescribe => answer!(groups, group::consumer_group_describe),
            Api::ConsumerGroupHeartbeat => answer!(groups, group::consumer_group_heartbeat),
            Api::DeleteGroups => answer!(groups, group::delete_groups),
            Api::DescribeGroups => answer!(groups, group::describe_groups),
            Api::Heartbeat => answer!(groups, group::heartbeat),
            Api::JoinGroup => answer!(groups, group::join_group),
            Api::LeaveGroup => answer!(groups, group::leave_group),
            Api::ListGroups => answer!(groups, group::list_groups),
            Api::OffsetDelete => answer!(groups, group::offset_delete),
            Api::OffsetFetch => answer!(groups, group::offset_fetch),
            Api::SyncGroup => answer!(groups, group::sync_group),

            Api::AlterShareGroupOffsets => answer!(@with broker, share::alter_offsets),
            Api::DeleteShareGroupOffsets => answer!(@with broker, share::delete_offsets),
            Api::DescribeShareGroupOffsets => answer!(shares, share::describe_offsets),
            Api::ShareAcknowledge => answer!(shares, share::acknowledge),
            Api::ShareGroupDescribe => answer!(groups, share::describe),
            Api::ShareGroupHeartbeat => answer!(groups, share::heartbeat),

            Api::AddOffsetsToTxn => answer!(transactions, transaction::add_offsets_to_txn),
            Api::AddPartitionsToTxn => answer!(transactions, transaction::add_partitions_to_txn),
            Api::DescribeProducers => answer!(transactions, transaction::describe_producers),
            Api::DescribeTransactions => answer!(transactions, transaction::describe_transactions),
            Api::EndTxn => answer!(transactions, transaction::end_txn),
            Api::InitProducerId => answer!(transactions, transaction::init_producer_id),
            Api::ListTransactions => answer!(transactions, transaction::list_transactions),
            Api::TxnOffsetCommit => answer!(transactions, transaction::txn_offset_commit),
            Api::WriteTxnMarkers => answer!(transactions, transaction::write_txn_markers),
        })
    }

    async fn produce(
        &self,
        cx: &Context,
        request: ProduceRequest,
        bytes: u64,
        call: Call,
    ) -> Reply {
        let wants_reply = request.acks != 0;
        let enlisted = match &request.transactional_id {
            Some(id) => {
                Some(Box::pin(transaction::produce::enlist(&self.broker, cx, id, &request)).await)
            }
            None => None,
        };
        let placed =
            data::produce::handle(&self.broker.records, cx, request, enlisted.as_ref()).await;
        cx.account.charge(Flow::Produce, bytes, placed.weight);
        if wants_reply {
            return call.reply_later(cx, placed.committed());
        }
        // There is no response to say it in, but the connection is muted all the same.
        cx.account.throttle_millis();
        call.count(&placed.response);
        // Losing its connection is the only way for such a producer to hear of an error.
        match placed.is_all_accepted() {
            true => Reply::Nothing,
            false => Reply::Close,
        }
    }
}
