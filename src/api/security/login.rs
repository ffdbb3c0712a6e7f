//! SaslHandshake, v0-1, and SaslAuthenticate, v0-2. After a handshake in v0, tokens travel in bare
//! frames. From v1, SaslAuthenticate says how long the login lasts, and the client logs in again on
//! the same connection (KIP-368).

use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};

use crate::api::Context;
use crate::config::Sasl;
use crate::env::monotonic;
use crate::protocol::{self, Api};
use crate::security::sasl::{Accounts, Exchange, Failure, Fault, Step};
use crate::server::{Reply, Standing};
use crate::types::{ErrorCode, Mechanism, Principal, Refusal};

/// Where a connection to a SASL listener stands.
pub struct Login {
    accounts: Arc<Accounts>,
    mechanisms: Vec<(Mechanism, Option<Duration>)>,
    pub standing: Standing,
    ends: Option<Instant>,
    /// The login that is under way, and how long it is to last.
    pending: Option<(Exchange, Option<Duration>)>,
    has_bare_tokens: bool,
}

/// The answer on a listener without SASL.
pub fn needless_handshake() -> SaslHandshakeResponse {
    SaslHandshakeResponse::default().with_error_code(ErrorCode::IllegalSaslState.code())
}

/// The answer on a listener without SASL.
pub fn needless_token() -> SaslAuthenticateResponse {
    let message = "This listener has no SASL: expected the protocol PLAINTEXT or SSL.";
    respond(Err(Refusal::new(ErrorCode::IllegalSaslState, message)))
}

fn respond(outcome: Result<(Vec<u8>, Option<Duration>), Refusal>) -> SaslAuthenticateResponse {
    let response = SaslAuthenticateResponse::default()
        .with_error_code(Refusal::code_of(&outcome))
        .with_error_message(Refusal::message_of(&outcome));
    let (token, lifetime) = outcome.unwrap_or_default();
    response
        .with_auth_bytes(token.into())
        .with_session_lifetime_ms(lifetime.unwrap_or_default().as_millis() as i64)
}

impl Login {
    pub fn new(accounts: Arc<Accounts>, settings: &Sasl) -> Self {
        Self {
            accounts,
            mechanisms: settings.mechanisms.clone(),
            standing: Standing::Stranger,
            ends: None,
            pending: None,
            has_bare_tokens: false,
        }
    }

    /// Whether a request is for the broker. If not, it is part of a login or is turned away.
    pub fn passes(&self, api: Api, now: Instant) -> bool {
        match api {
            Api::ApiVersions => true,
            Api::SaslHandshake | Api::SaslAuthenticate => false,
            _ => self.standing == Standing::Known && self.ends.is_none_or(|end| now < end),
        }
    }

    pub fn turn_away(&mut self, cx: &Context) -> Reply {
        match self.standing {
            Standing::Known => self.dismiss(cx, Some(cx.principal.user()), "its login has run out"),
            _ => self.dismiss(
                cx,
                None,
                "it has not logged in, and this listener needs SASL",
            ),
        }
        Reply::Close
    }

    pub fn handshake(
        &mut self,
        cx: &Context,
        request: SaslHandshakeRequest,
    ) -> SaslHandshakeResponse {
        let names = self.mechanisms.iter().map(|(it, _)| it.name().into());
        let response = SaslHandshakeResponse::default().with_mechanisms(names.collect());
        let chosen =
            (self.mechanisms.iter()).find(|(it, _)| it.name() == request.mechanism.as_str());
        let is_late =
            self.pending.is_some() || (cx.version == 0 && self.standing == Standing::Known);
        let (code, fault) = match chosen {
            _ if is_late => (ErrorCode::IllegalSaslState, "its handshake is out of turn"),
            None => (
                ErrorCode::UnsupportedSaslMechanism,
                "its mechanism is not enabled",
            ),
            Some(&(mechanism, lifetime)) => {
                self.pending = Some((Exchange::Begun(mechanism), lifetime));
                self.has_bare_tokens = cx.version == 0;
                return response;
            }
        };
        self.dismiss(cx, None, fault);
        response.with_error_code(code.code())
    }

    pub async fn authenticate(
        &mut self,
        cx: &mut Context,
        request: SaslAuthenticateRequest,
    ) -> SaslAuthenticateResponse {
        respond(self.advance(cx, &request.auth_bytes).await)
    }

    pub fn awaits_bare_token(&self) -> bool {
        self.has_bare_tokens && self.pending.is_some()
    }

    /// Such a client can be told of a failure only by hanging up.
    pub async fn take_bare_token(&mut self, cx: &mut Context, token: &[u8]) -> Reply {
        let answer = self.advance(cx, token).await.ok();
        let frame = answer.and_then(|(token, _)| protocol::encode_token(&token).ok());
        frame.map_or(Reply::Close, Reply::Send)
    }

    /// The token to answer with, and the lifetime of a login that this completes.
    async fn advance(
        &mut self,
        cx: &mut Context,
        token: &[u8],
    ) -> Result<(Vec<u8>, Option<Duration>), Refusal> {
        let Some((exchange, lifetime)) = self.pending.take() else {
            self.dismiss(cx, None, "it sent a token before a handshake");
            return Err(ErrorCode::IllegalSaslState.into());
        };
        let started = monotonic();
        let Failure { user, fault } = match self.accounts.step(&cx.listener, exchange, token).await
        {
            Ok(Step::Continue(exchange, token)) => {
                self.pending = Some((exchange, lifetime));
                return Ok((token, None));
            }
            Ok(Step::Verified(user, _))
                if self.standing == Standing::Known && user != cx.principal.user() =>
            {
                Failure {
                    user: Some(user),
                    fault: "the connection belongs to another user",
                }
            }
            Ok(Step::Verified(user, token)) => {
                cx.principal = Principal::new(&user, cx.peer.ip());
                self.standing = Standing::Known;
                self.ends = lifetime.and_then(|lifetime| monotonic().checked_add(lifetime));
                return Ok((token, lifetime));
            }
            Err(failure) => failure,
        };
        self.dismiss(cx, user.as_deref(), fault);
        self.accounts.delay_failure(started).await;
        let message = "Authentication failed: the user name or the password is wrong.";
        Err(Refusal::new(ErrorCode::SaslAuthenticationFailed, message))
    }

    fn dismiss(&mut self, cx: &Context, user: Option<&str>, fault: Fault) {
        self.standing = Standing::Dismissed;
        (self.accounts.audit).refused(&cx.listener, user, cx.peer.ip(), fault);
    }
}
