//! Opening a node's ports, and reading the secret that guards the one for other nodes.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use futures_util::future::join_all;
use tokio::net::TcpListener;

use crate::config::{Address, Settings, text_file};
use crate::controller::SESSION_TIMEOUT;
use crate::peer::{Port, Secret};
use crate::server;

pub fn read_secret(settings: &Settings) -> Result<Option<Secret>> {
    let Some(peering) = &settings.peering else {
        return Ok(None);
    };
    let path = &peering.secret_file;
    let read = || Secret::parse(&text_file::read(path)?);
    (read().map(Some)).with_context(|| format!("cannot use the secret in {}", path.display()))
}

pub async fn open_port(settings: &Settings, secret: Option<Secret>) -> Result<Option<Port>> {
    let Some((peering, secret)) = settings.peering.as_ref().zip(secret) else {
        return Ok(None);
    };
    let (socket, bound) = bind(&peering.listen, "other nodes", "--peer-listen").await?;
    let mut advertised = peering.advertised.clone();
    if advertised.port == 0 {
        advertised.port = bound.port();
    }
    Ok(Some(Port {
        socket,
        advertised,
        secret,
    }))
}

/// The wait for a cluster has no bound, and clients that queued here would not try its other nodes.
pub async fn send_clients_on(sockets: &[(TcpListener, SocketAddr)]) -> ! {
    tokio::time::sleep(SESSION_TIMEOUT).await;
    join_all(sockets.iter().map(|(socket, _)| server::turn_away(socket))).await;
    std::future::pending().await
}

pub async fn bind(
    address: &Address,
    purpose: &str,
    flag: &str,
) -> Result<(TcpListener, SocketAddr)> {
    let socket = server::bind(&address.host, address.port).await;
    let socket = socket.with_context(|| {
        format!("cannot listen for {purpose} on {address} ({flag} chooses another address)")
    })?;
    let bound = socket.local_addr()?;
    Ok((socket, bound))
}
