//! A connection without a socket, for a client that runs inside a node.

use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

const BUFFER_BYTES: usize = 256 << 10;

/// Takes requests to brokers by some other way than their listeners.
pub trait Carrier: Send + Sync + 'static {
    /// The request comes without its length, and the reply goes back with its own.
    fn carry(&self, address: &str, request: Vec<u8>) -> BoxFuture<'_, io::Result<Vec<u8>>>;
}

/// The stream ends when a request cannot be carried, as a broker's would.
pub fn open(carrier: Arc<dyn Carrier>, address: String) -> DuplexStream {
    let (near, far) = tokio::io::duplex(BUFFER_BYTES);
    tokio::spawn(async move { pump(far, &*carrier, &address).await });
    near
}

async fn pump(mut stream: DuplexStream, carrier: &dyn Carrier, address: &str) -> io::Result<()> {
    loop {
        let mut request = vec![0; stream.read_u32().await? as usize];
        stream.read_exact(&mut request).await?;
        let reply = carrier.carry(address, request).await?;
        stream.write_all(&reply).await?;
    }
}
