//! Settings from the environment, as the apache/kafka, Confluent and Bitnami images spell them.

use std::ffi::OsStr;

use super::given::{Given, Origin};
use super::setting::OURS;

/// The variables whose key is not their name in lower case.
const ALIASES: &[(&str, &str)] = &[
    ("CLUSTER_ID", "klamm.cluster.id"),
    ("KAFKA_CLUSTER_ID", "klamm.cluster.id"),
    ("KAFKA_KRAFT_CLUSTER_ID", "klamm.cluster.id"),
    ("KAFKA_CLIENT_PASSWORDS", "klamm.sasl.passwords"),
    ("KAFKA_CLIENT_USERS", "klamm.sasl.users"),
    ("KAFKA_TLS_CLIENT_AUTH", "ssl.client.auth"),
    ("KAFKA_CREATE_TOPICS", "klamm.create.topics"),
];

/// The variables that name a file in the folder where those images keep secrets.
const SECRET_FILES: &[(&str, &str)] = &[
    ("KAFKA_SSL_KEYSTORE_FILENAME", "ssl.keystore.location"),
    ("KAFKA_SSL_TRUSTSTORE_FILENAME", "ssl.truststore.location"),
];

/// The prefix of a variable and that of its key, strongest first.
const PREFIXES: &[(&str, &str)] = &[("KLAMM_", OURS), ("KAFKA_CFG_", ""), ("KAFKA_", "")];

/// Prefixes of the variables that are meant for the JVM, Kafka's scripts or our client commands.
const NOT_SETTINGS: &[&str] = &[
    "KAFKA_GC_LOG_OPTS",
    "KAFKA_HEAP_OPTS",
    "KAFKA_HOME",
    "KAFKA_JMX_",
    "KAFKA_JVM_PERFORMANCE_OPTS",
    "KAFKA_LOG4J_",
    "KAFKA_OPTS",
    "KAFKA_TOOLS_LOG4J_",
    "KAFKA_VERSION",
    "KLAMM_BROKERS",
    "KLAMM_COMMAND_CONFIG",
    "KLAMM_PASSWORD",
    "KLAMM_SASL_MECHANISM",
    "KLAMM_TLS_CA",
    "KLAMM_USERNAME",
];

pub(super) fn read(
    variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    given: &mut Given,
) {
    let mut found = Vec::new();
    for (name, value) in variables {
        let name = name.as_ref().to_string_lossy().into_owned();
        let value = value.as_ref().to_string_lossy().into_owned();
        // Compose turns `${UNSET}` into an empty value.
        if value.trim().is_empty() || is_service_link(&name, &value) {
            continue;
        }
        if let Some((key, path)) = file_in(&name, &value) {
            found.push((PREFIXES.len(), name, key.to_owned(), path));
        } else if let Some((rank, key)) = key_of(&name) {
            found.push((rank, name, key, value));
        }
    }
    found.sort();
    for (_, name, key, value) in found.into_iter().rev() {
        given.set(&key, &value, Origin::Variable(name));
    }
}

/// The key and the path, for a variable that names a file in a way of its own.
fn file_in(name: &str, value: &str) -> Option<(&'static str, String)> {
    if name == "KAFKA_OPTS" {
        let mut options = value.split_whitespace();
        let path = options.find_map(|it| it.strip_prefix("-Djava.security.auth.login.config="))?;
        return Some(("klamm.sasl.jaas.file", path.to_owned()));
    }
    let (_, key) = SECRET_FILES.iter().find(|(known, _)| *known == name)?;
    Some((key, format!("/etc/kafka/secrets/{}", value.trim())))
}

/// The key that a variable sets, after its rank: of two spellings, the lower rank wins.
fn key_of(name: &str) -> Option<(usize, String)> {
    if let Some((_, key)) = ALIASES.iter().find(|(alias, _)| *alias == name) {
        return Some((PREFIXES.len(), (*key).to_owned()));
    }
    if NOT_SETTINGS.iter().any(|prefix| name.starts_with(prefix)) {
        return None;
    }
    PREFIXES
        .iter()
        .enumerate()
        .find_map(|(rank, (prefix, key_prefix))| {
            let dotted = name.strip_prefix(prefix)?.to_lowercase().replace('_', ".");
            let key = dotted.replace("...", "-").replace("..", "_");
            Some((rank, format!("{key_prefix}{key}")))
        })
}

/// Whether Kubernetes injected the variable, for a Service whose name starts with one of ours.
fn is_service_link(name: &str, value: &str) -> bool {
    let words: Vec<&str> = name.split('_').collect();
    (name.ends_with("_PORT") && value.contains("://"))
        || words
            .windows(2)
            .any(|words| matches!(words, ["SERVICE", "HOST" | "PORT"]))
        || words
            .windows(3)
            .any(|words| matches!(words, ["PORT", _, "TCP" | "UDP" | "SCTP"]))
}
