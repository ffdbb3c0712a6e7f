//! From a request's frame to its handler, and from the response to a frame and the metrics.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, FindCoordinatorRequest, ProduceRequest};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};

use super::data::FetchSessions;
use super::security::{self, Login};
use super::{Context, admin, api_versions, cut_off, data, group, share, transaction};
use crate::broker::Broker;
use crate::config::{Forwarders, Listener};
use crate::env::{Lease, Share, monotonic};
use crate::metrics::Metrics;
use crate::protocol::{self, Api, ErrorCodes, Frame, ThrottleTime};
use crate::quota::Flow;
use crate::security::sasl::Accounts;
use crate::server::{Handler, Lane, Peer, Reply, Standing};
use crate::types::{ErrorCode, NodeId, Principal};

/// A request with this many fields is handled without being counted.
const FIELDS_FREE: usize = 1024;

/// The Kafka API of one node.
pub struct Dispatcher {
    pub broker: Arc<Broker>,
    pub node: NodeId,
    pub forwarders: Forwarders,
    pub listeners: Vec<Listener>,
    pub accounts: Arc<Accounts>,
    pub sessions: FetchSessions,
    /// The fields of the long requests that are being handled.
    pub fields: Share,
    pub metrics: Arc<Metrics>,
}

/// What is kept for one connection.
pub struct Session {
    cx: Context,
    /// `None` on a listener without SASL.
    login: Option<Box<Login>>,
}

impl Session {
    /// For a principal that has been vouched for already.
    pub(super) fn known(cx: Context) -> Self {
        Self { cx, login: None }
    }
}

trait Response: Encodable + HeaderVersion + ErrorCodes + ThrottleTime {}

impl<T: Encodable + HeaderVersion + ErrorCodes + ThrottleTime> Response for T {}

/// A request that is owed an answer.
struct Call {
    api: Api,
    version: i16,
    correlation_id: i32,
    started: Instant,
    metrics: Arc<Metrics>,
}

impl Handler for Dispatcher {
    type Session = Session;

    fn open(&self, peer: Peer) -> Session {
        let listener = self.listeners.iter().find(|it| *it.name == *peer.listener);
        let sasl = &listener.expect("it came in on one").sasl;
        let login = (sasl.as_ref()).map(|sasl| Box::new(Login::new(self.accounts.clone(), sasl)));
        let user = peer.certified.as_deref().unwrap_or(Principal::ANONYMOUS);
        let principal = Principal::new(user, peer.remote.ip());
        let local = self.forwarders.reached(peer.remote, peer.local);
        let cx = Context::new(principal, peer.listener, peer.remote, local);
        Session { cx, login }
    }

    fn standing(&self, session: &Session) -> Standing {
        (session.login.as_ref()).map_or(Standing::Known, |login| login.standing)
    }

    fn lane(&self, request: &[u8]) -> Option<Lane> {
        let key = i16::from_be_bytes(*request.first_chunk()?);
        let overlaps = key == ApiKey::Produce as i16 || key == ApiKey::OffsetCommit as i16;
        overlaps.then_some(Lane(key))
    }

    fn muted_until(&self, session: &Session) -> Option<Instant> {
        session.cx.account.muted_until()
    }

    async fn handle(&self, session: &mut Session, mut request: Bytes) -> Reply {
        let is_known = self.standing(session) == Standing::Known;
        let Session { cx, login } = session;
        if let Some(login) = login.as_mut().filter(|it| it.awaits_bare_token()) {
            return Box::pin(login.take_bare_token(cx, &request)).await;
        }
        let outcome = match (self.begin(cx, &mut request), login) {
            (Ok(call), Some(login)) if !login.passes(call.api, call.started) => {
                Box::pin(self.log_in(login, cx, call, request)).await
            }
            (Ok(call), _) => {
                // Strangers would share one user's quota, and could hold up each other's logins.
                if is_known {
                    let throttles = &self.broker.quotas.throttles;
                    cx.account.refresh(throttles, &cx.principal, &cx.client_id);
                }
                let stopwatch = cx.account.stopwatch();
                let mut answering = pin!(self.answer(cx, call, request));
                poll_fn(|task| stopwatch.time(|| answering.as_mut().poll(task))).await
            }
            (Err(error), _) => Err(error),
        };
        match outcome {
            Ok(reply) => reply,
            Err(protocol::Error::UnsupportedVersion {
                api: Api::ApiVersions,
                correlation_id,
                ..
            }) => Reply::Send(api_versions::unsupported_version(correlation_id)),
            Err(error) => {
                let (remote, client_id) = (cx.peer, cx.client_id.as_str());
                tracing::info!(%remote, client_id, "closing a connection: {error}");
                Reply::Close
            }
        }
    }
}

impl Dispatcher {
    /// Takes the header off a request.
    fn begin(&self, cx: &mut Context, request: &mut Bytes) -> Result<Call, protocol::Error> {
        let started = monotonic();
        let header = protocol::decode_request_header(request)?;
        cx.version = header.version;
        if cx.client_id != header.client_id {
            cx.client_id = StrBytes::from_string(header.client_id.to_string());
            cx.account.forget();
        }
        Ok(Call {
            api: header.api,
            version: header.version,
            correlation_id: header.correlation_id,
            started,
            metrics: self.metrics.clone(),
        })
    }

    async fn answer(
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
                let data::fetch::Answer {
                    mut response,
                    records,
                } = fetch.await;
                response.throttle_time_ms = cx.account.throttle_millis();
                let (id, version) = (call.correlation_id, call.version);
                call.count(&response);
                call.send(protocol::encode_fetch_response(
                    id, version, &response, &records,
                ))
            }
            Api::ShareFetch => {
                cx.account.await_turn(Flow::Consume).await;
                let request = request!();
                drop(fields);
                let fetch = Box::pin(share::fetch::handle(&broker.shares, cx, request));
                let share::fetch::Answer {
                    mut response,
                    records,
                } = fetch.await;
                response.throttle_time_ms = cx.account.throttle_millis();
                let (id, version) = (call.correlation_id, call.version);
                call.count(&response);
                call.send(protocol::encode_share_fetch_response(
                    id, version, &response, &records,
                ))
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

    /// For a request that a connection's login keeps from the broker.
    async fn log_in(
        &self,
        login: &mut Login,
        cx: &mut Context,
        call: Call,
        body: Bytes,
    ) -> Result<Reply, protocol::Error> {
        Ok(match call.api {
            Api::SaslHandshake => {
                let response = login.handshake(cx, self.decode(body, cx.version, &mut None)?);
                call.reply_throttled(response, 0)
            }
            Api::SaslAuthenticate => {
                let request = self.decode(body, cx.version, &mut None)?;
                let response = login.authenticate(cx, request).await;
                call.reply_throttled(response, 0)
            }
            _ => login.turn_away(cx),
        })
    }

    /// A long request takes far more memory decoded than on the wire, and gets a `lease` for it.
    fn decode<T: Decodable>(
        &self,
        mut body: Bytes,
        version: i16,
        lease: &mut Option<Lease>,
    ) -> Result<T, protocol::Error> {
        let (request, fields) = protocol::decode_counted(&mut body, version, self.fields.limit())?;
        if fields > FIELDS_FREE {
            let leased = self.fields.try_lease(fields);
            *lease = Some(leased.ok_or(protocol::Error::NoRoom(fields))?);
        }
        Ok(request)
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

impl Call {
    fn reply(&self, cx: &Context, response: impl Response) -> Reply {
        self.reply_throttled(response, cx.account.throttle_millis())
    }

    fn reply_throttled(&self, mut response: impl Response, throttle_millis: i32) -> Reply {
        if let Some(field) = response.throttle_time() {
            *field = throttle_millis;
        }
        self.count(&response);
        self.send(protocol::encode_response(
            self.correlation_id,
            self.version,
            &response,
        ))
    }

    fn reply_later<T: Response>(
        self,
        cx: &Context,
        response: impl Future<Output = T> + Send + 'static,
    ) -> Reply {
        let millis = cx.account.throttle_millis();
        Reply::Later(Box::pin(async move {
            self.reply_throttled(response.await, millis)
        }))
    }

    fn count(&self, response: &impl ErrorCodes) {
        let api = self.api.api_key();
        self.metrics.record_request(api, monotonic() - self.started);
        response.error_codes(|code| {
            if let Some(error) = ErrorCode::try_from_code(code) {
                self.metrics.record_error(api, error);
            }
        });
    }

    fn send(&self, frame: Result<Frame, protocol::Error>) -> Reply {
        frame.map(Reply::Send).unwrap_or_else(|error| {
            let (api, version) = (self.api, self.version);
            tracing::error!(%api, version, "cannot answer: {error}");
            Reply::Close
        })
    }
}
