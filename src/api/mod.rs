//! The Kafka APIs, a file for each. A handler converts, calls the broker, and converts back.

pub mod admin;
pub mod api_versions;
mod call;
mod cut_off;
pub mod data;
mod dispatch;
pub mod group;
mod items;
pub mod relay;
mod routes;
pub mod security;
pub mod share;
mod standing;
pub mod transaction;

use std::net::SocketAddr;
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;

pub use dispatch::Dispatcher;

use crate::broker::shares::Tether;
use crate::quota::Account;
use crate::types::Principal;

/// Who is asking, from where, and in which version of the API.
#[derive(Clone, Debug)]
pub struct Context {
    pub version: i16,
    pub principal: Principal,
    /// The listener that the client came in on, which decides the addresses it is given.
    pub listener: Arc<str>,
    pub peer: SocketAddr,
    /// The address that the client reached, which stands in for a wildcard listener's.
    pub local: SocketAddr,
    pub client_id: StrBytes,
    pub account: Account,
    pub tether: Tether,
}

impl Context {
    /// Before the first request.
    fn new(principal: Principal, listener: Arc<str>, peer: SocketAddr, local: SocketAddr) -> Self {
        Self {
            version: 0,
            principal,
            listener,
            peer,
            local,
            client_id: StrBytes::default(),
            account: Account::default(),
            tether: Default::default(),
        }
    }

    /// Of a client at `peer` that has reached `local`, without a login.
    #[cfg(test)]
    fn anonymous(version: i16, peer: &str, local: &str) -> Self {
        let [peer, local] = [peer, local].map(|address| address.parse().unwrap());
        Self {
            version,
            ..Self::new(Principal::anonymous(), "PLAINTEXT".into(), peer, local)
        }
    }
}

fn text(text: impl AsRef<str>) -> StrBytes {
    StrBytes::from_string(text.as_ref().to_owned())
}
