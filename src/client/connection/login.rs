//! Logging in, and doing so again before the login runs out (KIP-368).

use std::future::poll_fn;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

use super::{Connection, RequestFrame};
use crate::client::{Error, Request, Result};
use crate::config::ClientLogin;
use crate::protocol;
use crate::security::sasl::plain;
use crate::security::sasl::scram::Attempt;
use crate::types::{ErrorCode, Mechanism};

pub enum Renewal {
    Never,
    At(Instant),
    /// If a send finds this, the last one was dropped half-way through the login.
    UnderWay,
}

impl Connection {
    pub(super) async fn renew_login(&mut self) -> Result<()> {
        match self.renewal {
            Renewal::At(due) if Instant::now() >= due => Box::pin(self.log_in()).await,
            Renewal::At(_) | Renewal::Never => Ok(()),
            Renewal::UnderWay => Err(self.disconnected(io::ErrorKind::ConnectionAborted.into())),
        }
    }

    /// The replies that are outstanding come first, and are kept for whoever awaits them.
    pub(super) async fn log_in(&mut self) -> Result<()> {
        let Some(login) = self.access.login.clone() else {
            return Ok(());
        };
        while let Some(awaited) = self.awaited.get(self.early.len()) {
            let frame = self.frame_by(awaited.deadline).await?;
            self.early.push_back(frame);
        }
        self.renewal = Renewal::UnderWay;
        self.choose_mechanism(&login).await?;
        let (started, password) = (Instant::now(), login.password.reveal());
        let lifetime = match login.mechanism {
            Mechanism::Plain => {
                self.offer(&login, plain::encode(&login.user, password))
                    .await?
                    .1
            }
            Mechanism::Scram(hash) => {
                let nonce = Uuid::new_v4().simple().to_string();
                let (attempt, token) = Attempt::new(hash, &login.user, nonce);
                let (challenge, _) = self.offer(&login, token).await?;
                let proved = attempt.prove(password, &challenge);
                let (expected, token) = proved.map_err(|fault| self.malformed(fault))?;
                let (proof, lifetime) = self.offer(&login, token).await?;
                expected
                    .check(&proof)
                    .map_err(|fault| self.malformed(fault))?;
                lifetime
            }
        };
        let due = lifetime.and_then(|lifetime| started.checked_add(lifetime / 4 * 3));
        self.renewal = due.map_or(Renewal::Never, Renewal::At);
        Ok(())
    }

    async fn choose_mechanism(&mut self, login: &ClientLogin) -> Result<()> {
        let request = SaslHandshakeRequest::default().with_mechanism(login.mechanism.name().into());
        let reply = self.ask(&request).await?;
        let offered = Vec::from_iter(reply.mechanisms.iter().map(|it| it.as_str())).join(", ");
        let advice = match ErrorCode::try_from_code(reply.error_code) {
            Some(ErrorCode::UnsupportedSaslMechanism) => {
                format!("it offers {offered}; choose with --sasl-mechanism")
            }
            _ => "that port asks for no login".to_owned(),
        };
        Error::check(reply.error_code, Some(&advice.into()), || {
            format!("log in to {} by {}", self.address, login.mechanism)
        })
    }

    /// Sends a token, and returns the broker's, with how long the login lasts.
    async fn offer(
        &mut self,
        login: &ClientLogin,
        token: Vec<u8>,
    ) -> Result<(Bytes, Option<Duration>)> {
        let request = SaslAuthenticateRequest::default().with_auth_bytes(token.into());
        let reply = self.ask(&request).await?;
        Error::check(reply.error_code, reply.error_message.as_ref(), || {
            // An editor shows no such blank, but it may be meant, and so is not trimmed.
            let password = login.password.reveal();
            let hint = match password.trim() == password {
                true => "",
                false => ", with a password that starts or ends with a blank",
            };
            format!("log in to {} as {:?}{hint}", self.address, login.user)
        })?;
        let millis = u64::try_from(reply.session_lifetime_ms)
            .ok()
            .filter(|&it| it > 0);
        Ok((reply.auth_bytes, millis.map(Duration::from_millis)))
    }

    async fn ask<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        let mut frame = RequestFrame::new(request, self.version::<R>()?, &self.client_id)?;
        self.write(&mut frame).await?;
        let reply = self.frame_by(Instant::now() + self.timeout).await?;
        let decoded = protocol::decode_response(reply, frame.version);
        Ok(decoded.map_err(|error| self.malformed(error))?.1)
    }

    async fn frame_by(&mut self, deadline: Instant) -> Result<Bytes> {
        let frame = timeout_at(deadline, poll_fn(|cx| self.poll_frame(cx))).await;
        frame.unwrap_or_else(|_| Err(self.timed_out()))
    }
}
