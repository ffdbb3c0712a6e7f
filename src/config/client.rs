//! How our commands get past a locked listener: flags, over a Kafka client's properties file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};

use super::listeners::Protocol;
use super::{Hidden, Supplied, jaas, properties, tls};
use crate::types::{Mechanism, ScramHash};

const PASSWORD_VARIABLE: &str = "KLAMM_PASSWORD";

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Security options")]
pub struct ClientArgs {
    /// Connect with TLS, trusting this machine's certificate authorities
    #[arg(long, global = true)]
    tls: bool,

    /// Connect with TLS, trusting the certificates in this PEM file
    #[arg(long, global = true, env = "KLAMM_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// Connect with TLS, and present the private key and certificates in these PEM files
    #[arg(long, global = true, value_name = "FILE,...", value_delimiter = ',')]
    tls_cert: Vec<PathBuf>,

    /// Log in as this user. The password is in $KLAMM_PASSWORD or a file, or else is asked for
    #[arg(long, global = true, env = "KLAMM_USERNAME", value_name = "NAME")]
    username: Option<String>,

    /// A file with the password
    #[arg(long, global = true, env = "KLAMM_PASSWORD_FILE", value_name = "FILE")]
    password_file: Option<PathBuf>,

    /// PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512 [default: SCRAM-SHA-256]
    #[arg(long, global = true, env = "KLAMM_SASL_MECHANISM", value_name = "NAME")]
    sasl_mechanism: Option<Mechanism>,

    /// A Java or librdkafka client's properties, for its TLS and SASL settings. Flags overrule it
    #[arg(long, global = true, env = "KLAMM_COMMAND_CONFIG", value_name = "FILE")]
    command_config: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClientSettings {
    pub tls: Option<ClientTls>,
    pub login: Option<ClientLogin>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientLogin {
    pub mechanism: Mechanism,
    pub user: String,
    pub password: Hidden,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientTls {
    /// None stands for the machine's own.
    pub truststore: Vec<Supplied>,
    pub keystore: Vec<Supplied>,
    /// Whether a broker's certificate must name the host that was dialled.
    pub checks_host: bool,
}

#[derive(Default)]
struct Properties(BTreeMap<String, String>);

impl ClientArgs {
    pub fn load(&self) -> Result<ClientSettings> {
        let mut file = Properties::default();
        if let Some(path) = &self.command_config {
            let keep = |key: &str, value: &str, _| drop(file.0.insert(key.into(), value.into()));
            properties::read(path, keep)
                .with_context(|| format!("cannot read {}", path.display()))?;
        }
        let named = file.get("security.protocol").unwrap_or("PLAINTEXT");
        let protocol = Protocol::named(named).with_context(|| {
            format!("security.protocol is {named:?}: expected PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
        })?;
        let has_login = protocol.has_sasl || self.username.is_some();
        let has_tls =
            protocol.has_tls || self.tls || self.tls_ca.is_some() || !self.tls_cert.is_empty();
        Ok(ClientSettings {
            tls: has_tls.then(|| self.tls(&file)),
            login: has_login.then(|| self.login(&file)).transpose()?,
        })
    }

    fn login(&self, file: &Properties) -> Result<ClientLogin> {
        let mechanism = match file.get("sasl.mechanism").or(file.get("sasl.mechanisms")) {
            Some(name) if self.sasl_mechanism.is_none() => (name.parse())
                .map_err(|expected| anyhow!("sasl.mechanism is {name:?}: {expected}"))?,
            _ => (self.sasl_mechanism).unwrap_or(Mechanism::Scram(ScramHash::Sha256)),
        };
        let java = file.get("sasl.jaas.config").map(jaas::login).transpose();
        let (user, password) = java
            .map_err(|why| anyhow!("sasl.jaas.config: {why}"))?
            .unzip();
        let user = (self.username.clone().or(user)).or(file.get("sasl.username").map(Into::into));
        let user = user.context("the properties ask for SASL and name no user; give --username")?;
        let variable = std::env::var(PASSWORD_VARIABLE)
            .ok()
            .filter(|it| !it.is_empty());
        let variable = (variable.as_deref().map(Hidden::from_line).transpose())
            .with_context(|| format!("cannot use ${PASSWORD_VARIABLE}"))?;
        let password = (variable.or(password)).or(file.get("sasl.password").map(Hidden::new));
        let password = match (&self.password_file, password) {
            (Some(path), _) => Supplied::File(path.clone()).read()?,
            (None, Some(password)) => password,
            (None, None) => Hidden::ask(&format!("Password of {user:?}")).with_context(|| {
                format!("{user:?} needs a password, in ${PASSWORD_VARIABLE} or --password-file")
            })?,
        };
        Ok(ClientLogin {
            mechanism,
            user,
            password,
        })
    }

    fn tls(&self, file: &Properties) -> ClientTls {
        let text = |key| file.get(key).unwrap_or_default();
        let store = |flagged: &[PathBuf], mut java: Vec<Supplied>, librdkafka: &[&str]| {
            if !flagged.is_empty() {
                return flagged.iter().cloned().map(Supplied::File).collect();
            }
            for name in librdkafka {
                let [path, pem] =
                    ["location", "pem"].map(|form| file.get(&format!("{name}.{form}")));
                java.extend(path.map(|path| Supplied::File(path.into())));
                java.extend(pem.map(|pem| Supplied::Text(Hidden::new(pem))));
            }
            java
        };
        let own = ["ssl.key", "ssl.certificate"];
        let (ca, trusted) = (self.tls_ca.as_slice(), tls::truststore(text));
        let algorithm = file.get("ssl.endpoint.identification.algorithm");
        ClientTls {
            truststore: store(ca, trusted, &["ssl.ca"]),
            keystore: store(&self.tls_cert, tls::keystore(text), &own),
            checks_host: !matches!(algorithm, Some("" | "none")),
        }
    }
}

impl Properties {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.trim())
    }
}
