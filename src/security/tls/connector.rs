//! A client's end of the handshake.

use std::io;
use std::sync::Arc;

use anyhow::Result;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use super::store::Store;
use super::stream::{ReadAhead, SEALED_BYTES_MAX, Stream};
use super::verifier::Verifier;
use crate::config::ClientTls;

#[derive(Clone)]
pub struct Connector(TlsConnector);

impl Connector {
    /// Reads the files.
    pub fn new(settings: &ClientTls) -> Result<Self> {
        let provider = Arc::new(super::provider());
        let verifier = Verifier::new(settings, provider.clone())?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match settings.keystore.is_empty() {
            true => builder.with_no_client_auth(),
            false => {
                builder.with_client_cert_resolver(Store::read(&settings.keystore)?.identity()?)
            }
        };
        Ok(Self(Arc::new(config).into()))
    }

    pub async fn connect<S>(&self, host: &str, socket: S) -> io::Result<Stream<S>>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let connecting = self
            .0
            .connect_with(name, ReadAhead::new(socket), |connection| {
                connection.set_buffer_limit(Some(SEALED_BYTES_MAX));
            });
        Ok(Stream::new(connecting.await?.into()))
    }
}
