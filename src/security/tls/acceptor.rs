//! A listener's end of the handshake, with certificates that follow their files.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::version::{TLS12, TLS13};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;

use super::store::Store;
use super::stream::{ReadAhead, SEALED_BYTES_MAX, Stream};
use super::subject::{Rules, subject};
use crate::config::{ClientAuth, Tls};

const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

pub struct Acceptor {
    listener: String,
    settings: Tls,
    rules: Rules,
    current: Mutex<Loaded>,
}

#[derive(PartialEq)]
struct Stores {
    keys: Store,
    trusted: Store,
}

struct Loaded {
    stores: Stores,
    acceptor: TlsAcceptor,
}

impl Acceptor {
    /// Reads the files.
    pub fn new(listener: &str, settings: &Tls) -> Result<Arc<Self>> {
        let loaded = Stores::read(settings).and_then(|stores| Loaded::new(settings, stores));
        let loaded = loaded.with_context(|| format!("cannot set up TLS for {listener}"))?;
        let rules = Rules::parse(&settings.principal_rules);
        Ok(Arc::new(Self {
            listener: listener.to_owned(),
            settings: settings.clone(),
            rules: rules.context("cannot use ssl.principal.mapping.rules")?,
            current: Mutex::new(loaded),
        }))
    }

    /// With the user that the client's certificate stands for, if it showed one. The error is
    /// `InvalidData` unless the client merely left.
    pub async fn accept<S>(&self, socket: S) -> io::Result<(Stream<S>, Option<String>)>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let acceptor = self.current.lock().acceptor.clone();
        let accepting = acceptor.accept_with(ReadAhead::new(socket), |connection| {
            connection.set_buffer_limit(Some(SEALED_BYTES_MAX));
        });
        let stream = Stream::new(accepting.await?.into());
        let user = stream.certificate().map(|certificate| {
            let subject = subject(certificate).ok_or("its certificate's subject is malformed")?;
            (self.rules.user(&subject))
                .ok_or_else(|| format!("no rule in ssl.principal.mapping.rules matches {subject}"))
        });
        let user =
            (user.transpose()).map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why))?;
        Ok((stream, user))
    }

    /// Gives new connections whatever the files hold, until it is dropped. Files that cannot be
    /// used change nothing: a key and its certificate may be replaced one after the other.
    pub async fn follow_files(self: Arc<Self>) {
        let (listener, mut complaint) = (&self.listener, None);
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let acceptor = self.clone();
            let Ok(reloaded) = tokio::task::spawn_blocking(move || acceptor.reload()).await else {
                return;
            };
            let reloaded = reloaded.map_err(|error| format!("{error:#}"));
            match &reloaded {
                Ok(true) => tracing::info!(listener, "read new certificates"),
                Err(error) if complaint.as_ref() != Some(error) => {
                    tracing::warn!(listener, "keeping the old certificates: {error}");
                }
                Ok(false) | Err(_) => {}
            }
            complaint = reloaded.err();
        }
    }

    /// Says whether the files had changed.
    pub(super) fn reload(&self) -> Result<bool> {
        let stores = Stores::read(&self.settings)?;
        if stores == self.current.lock().stores {
            return Ok(false);
        }
        let loaded = Loaded::new(&self.settings, stores)?;
        *self.current.lock() = loaded;
        Ok(true)
    }
}

impl Stores {
    fn read(settings: &Tls) -> Result<Self> {
        Ok(Self {
            keys: Store::read(&settings.keystore)?,
            trusted: Store::read(&settings.truststore)?,
        })
    }
}

impl Loaded {
    fn new(settings: &Tls, stores: Stores) -> Result<Self> {
        let mut provider = super::provider();
        let suites = &settings.cipher_suites;
        (provider.cipher_suites)
            .retain(|suite| suites.is_empty() || suites.contains(&super::iana_name(*suite)));
        let versions = [("TLSv1.2", &TLS12), ("TLSv1.3", &TLS13)].into_iter();
        let versions = versions.filter(|(name, _)| settings.versions.iter().any(|it| it == name));
        let provider = Arc::new(provider);
        let verifying =
            |roots| WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone());
        let verifier = match settings.client_auth {
            ClientAuth::None => WebPkiClientVerifier::no_client_auth(),
            ClientAuth::Requested => verifying(stores.trusted.roots()?)
                .allow_unauthenticated()
                .build()?,
            ClientAuth::Required => verifying(stores.trusted.roots()?).build()?,
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&Vec::from_iter(versions.map(|(_, version)| version)))
            .context("ssl.enabled.protocols and ssl.cipher.suites leave nothing that is spoken")?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(stores.keys.identity()?);
        config.ignore_client_order = true;
        // Kafka's connections last, so resuming one would save little.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        let acceptor = Arc::new(config).into();
        Ok(Self { stores, acceptor })
    }
}
