//! Looks up the names of other nodes.
//!
//! The name of a container that has gone can take many seconds to fail, and a look-up cannot be
//! cancelled. On the runtime's blocking threads, retries would soon leave none for reading records.

use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::config::Address;

/// Has at most one look-up under way for each host.
#[derive(Default)]
pub struct Names(Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>);

impl Names {
    pub async fn resolve(&self, address: &Address) -> io::Result<Vec<SocketAddr>> {
        let Address { host, port } = address.clone();
        if let Ok(ip) = host.parse() {
            return Ok(vec![SocketAddr::new(ip, port)]);
        }
        let turn = self.0.lock().entry(host.clone()).or_default().clone();
        let turn = turn.lock_owned().await;
        let (found, finding) = oneshot::channel();
        thread::Builder::new().name("names".into()).spawn(move || {
            let _ = found.send((host, port).to_socket_addrs().map(Vec::from_iter));
            drop(turn);
        })?;
        finding.await.map_err(io::Error::other)?
    }
}
