//! Who may use the console, and as which principal.
//!
//! A session travels in a header that only the console's own scripts can fill, so another site
//! cannot ride on it. Where there is no login, the `Host` is what tells such a site from ours.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use serde::Deserialize;

use super::problem::Problem;
use crate::config::{HTTP_LISTENER, Hidden, Security};
use crate::env::monotonic;
use crate::security::sasl::{Accounts, keys};
use crate::types::Principal;

const SESSION_HEADER: &str = "klamm-session";
const SESSION_TIME: Duration = Duration::from_hours(12);
/// A further login ends the oldest: of that user, and of all.
const SESSIONS_OF_USER_MAX: usize = 64;
const SESSIONS_MAX: usize = 1024;

pub struct Gate {
    key: Key,
    /// The oldest first.
    sessions: Mutex<VecDeque<Session>>,
}

/// What a visitor must show.
enum Key {
    Nothing,
    Token { token: Hidden, is_made_up: bool },
    Password,
}

struct Session {
    id: String,
    user: String,
    /// Of the user's password, so that a new one ends the session.
    fingerprint: Vec<u8>,
    ends: Instant,
}

#[derive(Deserialize)]
pub struct Login {
    #[serde(default)]
    user: String,
    /// The password or the token.
    secret: String,
}

impl Gate {
    /// For a port that is bound to `address`. It reads the token's file.
    pub fn new(settings: &Security, address: IpAddr) -> Result<Self> {
        let is_private = address.to_canonical().is_loopback() && settings.http_token.is_none();
        let key = match &settings.console_token {
            _ if settings.authorizes => Key::Password,
            None if is_private => Key::Nothing,
            None => Key::Token {
                token: Hidden::new(unguessable()),
                is_made_up: true,
            },
            Some(token) => Key::Token {
                token: token.read()?,
                is_made_up: false,
            },
        };
        let sessions = Mutex::default();
        Ok(Self { key, sessions })
    }

    pub fn asks_for(&self) -> &'static str {
        match self.key {
            Key::Nothing => "nothing",
            Key::Token { .. } => "token",
            Key::Password => "password",
        }
    }

    pub fn made_up_token(&self) -> Option<&Hidden> {
        match &self.key {
            Key::Token { token, is_made_up } => is_made_up.then_some(token),
            _ => None,
        }
    }

    /// Refuses a request that a page of another site could have made.
    pub fn check_site(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let text = |name| headers.get(name).map(|it| it.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        // The scheme may differ, behind a proxy that ends TLS.
        let is_ours = |origin: &str| origin.split_once("://").is_some_and(|it| it.1 == host);
        if !text(header::ORIGIN).is_none_or(is_ours) {
            let text = "the request comes from another site; a proxy must pass the Host header on";
            return Err(Problem::new(StatusCode::FORBIDDEN, text));
        }
        if matches!(self.key, Key::Nothing) && !is_beyond_dns(host) {
            let text = "without a login the console answers only at localhost or an IP address; \
                        set klamm.console.token to reach it by another name";
            return Err(Problem::new(StatusCode::FORBIDDEN, text));
        }
        // A browser sends this type to another site only if that site agrees first.
        if text(header::CONTENT_TYPE).and_then(|it| it.split(';').next())
            != Some("application/json")
        {
            let text = "the request must be application/json";
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, text));
        }
        Ok(())
    }

    /// Returns the id of a new session.
    pub async fn log_in(
        &self,
        login: Login,
        from: IpAddr,
        accounts: &Accounts,
    ) -> Result<String, Problem> {
        let (started, Login { user, secret }) = (monotonic(), login);
        let has_users = matches!(self.key, Key::Password);
        let user = if has_users {
            &user
        } else {
            Principal::ANONYMOUS
        };
        let fingerprint = accounts.fingerprint(user);
        let checked = match &self.key {
            Key::Nothing => Ok(()),
            Key::Token { token, .. } => {
                let is_right = keys::is_same(token.reveal().as_bytes(), secret.as_bytes());
                is_right.then_some(()).ok_or("the console's token is wrong")
            }
            Key::Password => accounts.check_password(HTTP_LISTENER, user, &secret).await,
        };
        if let Err(fault) = checked {
            (accounts.audit).refused(HTTP_LISTENER, has_users.then_some(user), from, fault);
            accounts.delay_failure(started).await;
            let text = match has_users {
                true => "the user or the password is wrong",
                false => {
                    "the token is wrong; unless one is set, each start of the node has its own"
                }
            };
            return Err(Problem::new(StatusCode::UNAUTHORIZED, text));
        }

        let (id, mut sessions) = (unguessable(), self.sessions.lock());
        let own = Vec::from_iter((0..sessions.len()).filter(|&at| sessions[at].user == user));
        if own.len() == SESSIONS_OF_USER_MAX {
            sessions.remove(own[0]);
        } else if sessions.len() == SESSIONS_MAX {
            sessions.pop_front();
        }
        sessions.push_back(Session {
            id: id.clone(),
            user: user.to_owned(),
            fingerprint,
            ends: started + SESSION_TIME,
        });
        Ok(id)
    }

    pub fn log_out(&self, headers: &HeaderMap) {
        (self.sessions.lock()).retain(|session| !session.is_in(headers));
    }

    /// `None` for a visitor who has yet to log in.
    pub fn admit(
        &self,
        headers: &HeaderMap,
        from: IpAddr,
        accounts: &Accounts,
    ) -> Option<Principal> {
        if matches!(self.key, Key::Nothing) {
            return Some(Principal::new(Principal::ANONYMOUS, from));
        }
        let sessions = self.sessions.lock();
        let session = sessions.iter().find(|session| session.is_in(headers))?;
        let holds = monotonic() < session.ends
            && session.fingerprint == accounts.fingerprint(&session.user);
        holds.then(|| Principal::new(&session.user, from))
    }
}

impl Session {
    fn is_in(&self, headers: &HeaderMap) -> bool {
        let offered = headers.get(SESSION_HEADER);
        offered.is_some_and(|id| keys::is_same(id.as_bytes(), self.id.as_bytes()))
    }
}

/// Any other name could be one that a foreign site has pointed at this machine.
fn is_beyond_dns(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host();
        name == "localhost" || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}

fn unguessable() -> String {
    let mut bytes = [0; 24];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has random numbers");
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
