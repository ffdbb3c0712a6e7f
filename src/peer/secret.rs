//! TLS from a shared secret alone.
//!
//! A secret is the seed of an Ed25519 key pair, which TLS uses as a raw public key (RFC 7250) at
//! both ends. A node signs with the first secret in its file and accepts any of them, so that the
//! secret can be changed one node at a time.

use std::sync::Arc;

use anyhow::{Result, ensure};
use aws_lc_rs::hkdf;
use aws_lc_rs::signature::Ed25519KeyPair;
use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, CipherSuite, ClientConfig, DigitallySignedStruct};
use rustls::{DistinguishedName, ServerConfig, SignatureScheme};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// Whoever reaches the port sees the public key, and can test guesses against it at leisure.
const SECRET_BYTES_MIN: usize = 32;

pub struct Secret {
    pub(super) connector: TlsConnector,
    pub(super) acceptor: TlsAcceptor,
}

impl Secret {
    /// Takes the text of a file with a secret on each line.
    pub fn parse(text: &str) -> Result<Self> {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let secrets: Vec<_> = lines.collect();
        ensure!(
            !secrets.is_empty() && secrets.iter().all(|it| it.len() >= SECRET_BYTES_MIN),
            "expected at least {SECRET_BYTES_MIN} random characters on each line, as from \
             `openssl rand -hex 32`"
        );
        let keys: Vec<_> = secrets.into_iter().map(derive).collect::<Result<_>>()?;

        let mut provider = crypto::aws_lc_rs::default_provider();
        // Every replicated byte is encrypted, and this is the cheapest.
        (provider.cipher_suites).retain(|it| it.suite() == CipherSuite::TLS13_AES_128_GCM_SHA256);
        let holders = Arc::new(Holders {
            public_keys: keys.iter().map(|key| key.cert[0].clone()).collect(),
            algorithms: provider.signature_verification_algorithms,
        });
        let provider = Arc::new(provider);
        let own = &keys[0];

        let client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(holders.clone())
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(
                own.clone(),
            )));
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(holders)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(
                own.clone(),
            )));
        // Each connection proves the secret afresh.
        server.send_tls13_tickets = 0;
        Ok(Self {
            connector: Arc::new(client).into(),
            acceptor: Arc::new(server).into(),
        })
    }
}

fn derive(secret: &str) -> Result<Arc<CertifiedKey>> {
    let mut seed = [0; 32];
    hkdf::Salt::new(hkdf::HKDF_SHA256, b"klamm peer")
        .extract(secret.as_bytes())
        .expand(&[b"ed25519"], hkdf::HKDF_SHA256)?
        .fill(&mut seed)?;
    let pair = Ed25519KeyPair::from_seed_unchecked(&seed)?.to_pkcs8v1()?;
    let key = crypto::aws_lc_rs::sign::any_eddsa_type(&pair.as_ref().into())?;
    let public = key.public_key().expect("an Ed25519 key has one").to_vec();
    Ok(Arc::new(CertifiedKey::new(vec![public.into()], key)))
}

/// Accepts those who can sign for one of the keys.
#[derive(Debug)]
struct Holders {
    public_keys: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Holders {
    fn check(&self, public_key: &CertificateDer<'_>) -> Result<(), rustls::Error> {
        let known = self.public_keys.iter().any(|own| own == public_key);
        (known.then_some(())).ok_or(CertificateError::ApplicationVerificationFailure.into())
    }
}

/// Whether a handshake failed because one end did not know the other's secret.
pub(super) fn is_mismatch(error: &std::io::Error) -> bool {
    matches!(
        error.get_ref().and_then(|inner| inner.downcast_ref()),
        Some(
            rustls::Error::InvalidCertificate(_)
                | rustls::Error::AlertReceived(rustls::AlertDescription::AccessDenied)
        )
    )
}

/// What the verifiers of both ends have in common.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            public_key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            let key = public_key.as_ref().into();
            crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Holders {
    fn verify_server_cert(
        &self,
        public_key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        (self.check(public_key)).map(|()| ServerCertVerified::assertion())
    }

    verify_signatures!();
}

impl ClientCertVerifier for Holders {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        public_key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        (self.check(public_key)).map(|()| ClientCertVerified::assertion())
    }

    verify_signatures!();
}
