//! `klamm.port.forwarders`: the peers that relay a port of the client's own machine.
//!
//! A connection to a container's published port arrives at the container's own address, which
//! its client may have no route to. What that client can reach is the port on its loopback address.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::given::{Given, Notice};
use super::setting::items;

const KEY: &str = "klamm.port.forwarders";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forwarders(Vec<IpAddr>);

impl Forwarders {
    pub(super) fn read(given: &Given) -> Result<Self, Notice> {
        let parse = |item: &str| match item.parse::<IpAddr>() {
            Ok(ip) => Ok(ip.to_canonical()),
            Err(_) => {
                let reason = format!("{item:?} is not allowed: expected an IP address");
                Err(given.refuse(KEY, reason))
            }
        };
        let addresses: Result<_, _> = items(given.text(KEY)).map(parse).collect();
        addresses.map(Self)
    }

    /// The address that the client connected to, for a connection from `remote` to `local`.
    pub fn reached(&self, remote: SocketAddr, local: SocketAddr) -> SocketAddr {
        match self.0.contains(&remote.ip().to_canonical()) {
            // Not `localhost`, which some clients resolve to ::1 alone.
            true => (Ipv4Addr::LOCALHOST, local.port()).into(),
            false => local,
        }
    }
}
