//! The certificates, passwords and tokens that the settings name, read before anything is opened.

use std::sync::Arc;

use anyhow::Result;

use crate::config::{HTTP_LISTENER, Settings, Tls};
use crate::console::Lock;
use crate::metadata::Image;
use crate::security::sasl::Passwords;
use crate::security::tls::Acceptor;

pub struct Locks {
    /// For each listener.
    pub tls: Vec<Option<Arc<Acceptor>>>,
    pub passwords: Passwords,
    pub http_tls: Option<Arc<Acceptor>>,
    pub http: Arc<Lock>,
}

impl Locks {
    pub fn read(settings: &Settings) -> Result<Self> {
        let acceptor = |name: &str, tls: &Option<Tls>| {
            tls.as_ref().map(|tls| Acceptor::new(name, tls)).transpose()
        };
        let tls = settings
            .listeners
            .iter()
            .map(|it| acceptor(&it.name, &it.tls));
        Ok(Self {
            tls: tls.collect::<Result<_>>()?,
            passwords: Passwords::read(settings)?,
            http_tls: acceptor(HTTP_LISTENER, &settings.security.http_tls)?,
            http: Arc::new(Lock::new(&settings.security)?),
        })
    }
}

/// Kafka enforces no ACLs unless it is told to, so a file that was written for it may lack them.
pub fn warn_if_all_are_shut_out(settings: &Settings, image: &Image) {
    let security = &settings.security;
    let has_way_in = security.allows_unlisted || !security.super_users.is_empty();
    if security.authorizes && !has_way_in && image.acls().count() == 0 {
        tracing::warn!(
            "every client will be denied everything, since there is no ACL and nobody to add one: \
             set klamm.admin.password, super.users or allow.everyone.if.no.acl.found"
        );
    }
}
