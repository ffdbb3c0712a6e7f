//! What a connection needs to get past a locked listener.

use std::io;
use std::sync::Arc;

use tokio::io::DuplexStream;
use tokio::net::TcpStream;
use tokio_util::either::Either;

use super::tunnel::{self, Carrier};
use crate::client::{Error, Result};
use crate::config::{ClientLogin, ClientSettings};
use crate::security::tls;

pub type Socket = Either<TcpStream, Either<Box<tls::Stream<TcpStream>>, DuplexStream>>;

/// By default, nothing.
#[derive(Default)]
pub struct Access {
    tls: Option<tls::Connector>,
    pub(super) login: Option<ClientLogin>,
    carrier: Option<Arc<dyn Carrier>>,
}

impl Access {
    /// Reads the files that `settings` names.
    pub fn new(settings: ClientSettings) -> anyhow::Result<Self> {
        Ok(Self {
            tls: settings.tls.as_ref().map(tls::Connector::new).transpose()?,
            login: settings.login,
            carrier: None,
        })
    }

    /// Past the listeners, and so with no TLS and no login.
    pub fn through(carrier: Arc<dyn Carrier>) -> Self {
        let carrier = Some(carrier);
        Self {
            carrier,
            ..Self::default()
        }
    }

    pub(super) async fn dial(&self, address: &str) -> Result<Socket> {
        if let Some(carrier) = &self.carrier {
            let stream = tunnel::open(carrier.clone(), address.to_owned());
            return Ok(Either::Right(Either::Right(stream)));
        }
        let unreachable = |cause| Error::unreachable(address, cause);
        let socket = TcpStream::connect(address).await.map_err(unreachable)?;
        socket.set_nodelay(true).map_err(unreachable)?;
        let Some(connector) = &self.tls else {
            return Ok(Either::Left(socket));
        };
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        match connector
            .connect(host.trim_matches(['[', ']']), socket)
            .await
        {
            Ok(stream) => Ok(Either::Right(Either::Left(Box::new(stream)))),
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => Err(Error::Untrusted {
                address: address.to_owned(),
                cause,
            }),
            Err(cause) => Err(unreachable(io::Error::other(format!(
                "the TLS handshake ended ({cause}), as it does on a port without TLS"
            )))),
        }
    }
}
