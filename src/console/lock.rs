//! Who may read `/metrics`.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::problem::Problem;
use crate::config::{HTTP_LISTENER, Hidden, Security, Supplied};
use crate::env::monotonic;
use crate::security::sasl::{Accounts, keys};
use crate::security::{Action, Audit, Authorizer};
use crate::types::Principal;

/// By default it is open.
#[derive(Default)]
pub struct Lock {
    is_closed: bool,
    token: Option<Hidden>,
    /// Empty until the node has its metadata.
    users: OnceLock<(Arc<Accounts>, Authorizer)>,
    audit: Audit,
}

/// What is known of a request's connection.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub from: IpAddr,
    /// The port has TLS, and this connection does not.
    pub lacks_tls: bool,
}

impl Caller {
    pub fn require_tls(self) -> Result<(), Problem> {
        match self.lacks_tls {
            true => Err(Problem::new(
                StatusCode::BAD_REQUEST,
                "this port needs https",
            )),
            false => Ok(()),
        }
    }
}

enum Refused {
    Unknown,
    Denied,
    Starting,
}

impl Lock {
    /// Reads the token's file.
    pub fn new(settings: &Security) -> Result<Self> {
        Ok(Self {
            is_closed: settings.authorizes || settings.http_token.is_some(),
            token: settings
                .http_token
                .as_ref()
                .map(Supplied::read)
                .transpose()?,
            ..Self::default()
        })
    }

    pub fn admit_users(&self, accounts: Arc<Accounts>, authorizer: Authorizer) {
        self.users.get_or_init(|| (accounts, authorizer));
    }

    async fn check(&self, headers: &HeaderMap, caller: Caller) -> Result<(), Refused> {
        if !self.is_closed {
            return Ok(());
        }
        let offered = headers.get(header::AUTHORIZATION);
        let offered = offered.and_then(|it| it.to_str().ok()?.split_once(' '));
        let (scheme, offered) = offered.ok_or(Refused::Unknown)?;
        match scheme.to_ascii_lowercase().as_str() {
            "bearer" => self.check_token(offered.trim(), caller.from),
            "basic" => self.check_login(offered.trim(), caller.from).await,
            _ => Err(Refused::Unknown),
        }
    }

    fn check_token(&self, offered: &str, from: IpAddr) -> Result<(), Refused> {
        let is_offered =
            |token: &Hidden| keys::is_same(token.reveal().as_bytes(), offered.as_bytes());
        if self.token.as_ref().is_some_and(is_offered) {
            return Ok(());
        }
        (self.audit).refused(HTTP_LISTENER, None, from, "the token is wrong");
        Err(Refused::Unknown)
    }

    async fn check_login(&self, offered: &str, from: IpAddr) -> Result<(), Refused> {
        let decoded = BASE64_STANDARD.decode(offered).unwrap_or_default();
        let login = str::from_utf8(&decoded)
            .ok()
            .and_then(|it| it.split_once(':'));
        let (user, password) = login.ok_or(Refused::Unknown)?;
        let (accounts, authorizer) = self.users.get().ok_or(Refused::Starting)?;
        let started = monotonic();
        if let Err(fault) = accounts.check_password(HTTP_LISTENER, user, password).await {
            (self.audit).refused(HTTP_LISTENER, Some(user), from, fault);
            accounts.delay_failure(started).await;
            return Err(Refused::Unknown);
        }
        // Where there are no ACLs, anybody could have stored this user.
        let principal = Principal::new(user, from);
        match authorizer.is_on()
            && authorizer
                .check_cluster(&principal, Action::ReadMetrics)
                .is_ok()
        {
            true => Ok(()),
            false => Err(Refused::Denied),
        }
    }
}

pub(super) async fn guard(
    State(lock): State<Arc<Lock>>,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Response {
    if let Err(problem) = caller.require_tls() {
        return problem.into_response();
    }
    let (head, body) = request.into_parts();
    match lock.check(&head.headers, caller).await {
        Ok(()) => next.run(Request::from_parts(head, body)).await,
        Err(Refused::Unknown) => {
            let challenge = [(
                header::WWW_AUTHENTICATE,
                "Basic realm=\"Klamm\", charset=\"UTF-8\"",
            )];
            let text =
                "this needs a user's name and password, or the bearer token in klamm.http.token\n";
            (StatusCode::UNAUTHORIZED, challenge, text).into_response()
        }
        Err(Refused::Denied) => (
            StatusCode::FORBIDDEN,
            "this needs an ACL to describe the cluster\n",
        )
            .into_response(),
        Err(Refused::Starting) => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n").into_response(),
    }
}
