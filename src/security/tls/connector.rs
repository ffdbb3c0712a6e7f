//! A client's end of the handshake.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use super::store::Store;
use super::stream::{ReadAhead, SEALED_BYTES_MAX, Stream};
use crate::config::ClientTls;

#[derive(Clone)]
pub struct Connector(TlsConnector);

impl Connector {
    /// Reads the files.
    pub fn new(settings: &ClientTls) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        if settings.truststore.is_empty() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        } else {
            roots = Store::read(&settings.truststore)?.roots()?;
        }
        let provider = Arc::new(super::provider());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        let verifier = (verifier.build())
            .context("this machine trusts no certificate authority; name one with --tls-ca")?;
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let builder = match settings.checks_host {
            true => builder.with_webpki_verifier(verifier),
            false => {
                (builder.dangerous()).with_custom_certificate_verifier(Arc::new(AnyHost(verifier)))
            }
        };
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

/// Checks all but the name in a certificate, which rustls does last.
#[derive(Debug)]
struct AnyHost(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for AnyHost {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match (self.0).verify_server_cert(certificate, chain, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        (self.0).verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        (self.0).verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
