//! What comes before every handler: the connection's login, the request's header and its quotas.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Decodable, StrBytes};

use super::call::Call;
use super::data::FetchSessions;
use super::security::Login;
use super::{Context, api_versions};
use crate::broker::Broker;
use crate::config::{Forwarders, Listener};
use crate::env::{Lease, Share, monotonic};
use crate::metrics::Metrics;
use crate::protocol::{self, Api};
use crate::security::sasl::Accounts;
use crate::server::{Handler, Lane, Peer, Reply, Standing};
use crate::types::{NodeId, Principal};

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
    pub(super) fn decode<T: Decodable>(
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
}
