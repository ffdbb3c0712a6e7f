//! Whether a client believes a broker's certificate.
//!
//! Beside what rustls accepts, it takes what `openssl req -x509` makes by default, as Java and
//! librdkafka do: a certificate that calls itself an authority, and may name its host only in its
//! subject. That holds only for one that the user's trust store has, byte for byte.

use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::store::Store;
use super::subject::subject;
use crate::config::ClientTls;

#[derive(Debug)]
pub struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    /// Those in the user's trust store, and never the machine's.
    pinned: Vec<CertificateDer<'static>>,
    checks_host: bool,
}

impl Verifier {
    /// Reads the trust store.
    pub fn new(settings: &ClientTls, provider: Arc<CryptoProvider>) -> Result<Self> {
        let (mut roots, mut pinned) = (RootCertStore::empty(), Vec::new());
        if settings.truststore.is_empty() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        } else {
            let store = Store::read(&settings.truststore)?;
            (roots, pinned) = (store.roots()?, store.certificates()?);
        }
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider)
            .build()
            .context("this machine trusts no certificate authority; name one with --tls-ca")?;
        Ok(Self {
            chains,
            pinned,
            checks_host: settings.checks_host,
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext, Other};
        use rustls::Error::InvalidCertificate;

        // rustls checks the dates first, then the role, then the signers, and the name last.
        let is_pinned = self.pinned.iter().any(|it| it[..] == certificate[..]);
        let verdict = match (self.chains).verify_server_cert(certificate, chain, name, ocsp, now) {
            Err(InvalidCertificate(Other(cause)))
                if is_pinned
                    && cause.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) =>
            {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
            }
            verdict => verdict.map(drop),
        };
        match verdict {
            Err(InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
                if !self.checks_host => {}
            Err(InvalidCertificate(NotValidForNameContext { presented, .. }))
                if is_pinned && presented.is_empty() && has_common_name(certificate, name) => {}
            verdict => verdict?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

/// As in Java, an address is never looked for there.
fn has_common_name(certificate: &[u8], name: &ServerName<'_>) -> bool {
    let (ServerName::DnsName(host), Some(subject)) = (name, subject(certificate)) else {
        return false;
    };
    // A value has its `=` escaped, so no part of one can pass for an attribute.
    let wanted = format!("CN={}", host.as_ref());
    subject
        .split(',')
        .any(|it| it.eq_ignore_ascii_case(&wanted))
}
