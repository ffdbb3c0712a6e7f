//! A listener's `ssl.` settings. The files that they name are read later, and again as they change.

use super::given::{Given, Notice};
use super::setting::items;
use super::{Hidden, Supplied};

const KEYSTORE: &str = "ssl.keystore.location";
const TRUSTSTORE: &str = "ssl.truststore.location";
const CLIENT_AUTH: &str = "ssl.client.auth";

/// Whether a client must have a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    None,
    Requested,
    Required,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    /// Between them, a private key and its chain.
    pub keystore: Vec<Supplied>,
    /// Who may sign clients' certificates. Empty if none is asked for.
    pub truststore: Vec<Supplied>,
    pub client_auth: ClientAuth,
    pub principal_rules: String,
    /// By Java's names.
    pub versions: Vec<String>,
    /// By IANA's names. None stands for all.
    pub cipher_suites: Vec<String>,
}

/// The settings of the listener `name`, which `asked_in` says is to have TLS. As in Kafka, one that
/// `has_login` asks for certificates only by a setting of its own.
pub(super) fn read(
    given: &Given,
    name: &str,
    asked_in: &str,
    has_login: bool,
) -> Result<Tls, Notice> {
    let text = |key| given.text(given.key_for(name, key));
    let list = |key| items(text(key)).map(str::to_owned).collect();
    let keystore = keystore(text);
    if keystore.is_empty() {
        let reason = format!(
            "{name} is to have TLS: name a PEM file with its key and certificates in {KEYSTORE}"
        );
        return Err(given.refuse(asked_in, reason));
    }
    let key = given.key_for(name, CLIENT_AUTH);
    let client_auth = match given.text(key).to_ascii_lowercase().as_str() {
        _ if has_login && key == CLIENT_AUTH => ClientAuth::None,
        "none" => ClientAuth::None,
        "requested" => ClientAuth::Requested,
        "required" => ClientAuth::Required,
        _ => return Err(given.refuse(key, "expected none, requested or required")),
    };
    let truststore = match truststore(text) {
        _ if client_auth == ClientAuth::None => Vec::new(),
        none if none.is_empty() => {
            let reason = format!("name a PEM file with the authorities to trust in {TRUSTSTORE}");
            return Err(given.refuse(key, reason));
        }
        some => some,
    };
    Ok(Tls {
        keystore,
        truststore,
        client_auth,
        principal_rules: match has_login {
            true => "DEFAULT".into(),
            false => text("ssl.principal.mapping.rules").into(),
        },
        versions: list("ssl.enabled.protocols"),
        cipher_suites: list("ssl.cipher.suites"),
    })
}

pub(super) fn keystore<'a>(text: impl Fn(&'static str) -> &'a str) -> Vec<Supplied> {
    let inline = ["ssl.keystore.key", "ssl.keystore.certificate.chain"].map(&text);
    store(text(KEYSTORE), inline)
}

pub(super) fn truststore<'a>(text: impl Fn(&'static str) -> &'a str) -> Vec<Supplied> {
    let inline = text("ssl.truststore.certificates");
    store(text(TRUSTSTORE), [inline])
}

fn store<'a>(paths: &str, texts: impl IntoIterator<Item = &'a str>) -> Vec<Supplied> {
    let texts = texts.into_iter().filter(|text| !text.is_empty());
    let files = items(paths).map(|path| Supplied::File(path.into()));
    (files.chain(texts.map(|text| Supplied::Text(Hidden::new(text))))).collect()
}
