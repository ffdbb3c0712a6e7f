//! Settings from the environment, as the apache/kafka, Confluent and Bitnami images spell them.

use std::ffi::OsStr;

use super::given::{Given, Origin};
use super::setting::OURS;

/// The variables whose key is not their name in lower case.
const ALIASES: &[(&str, &str)] = &[
    ("CLUSTER_ID", "klamm.cluster.id"),
    ("KAFKA_CLUSTER_ID", "klamm.cluster.id"),
    ("KAFKA_KRAFT_CLUSTER_ID", "klamm.cluster.id"),
    ("KAFKA_CREATE_TOPICS", "klamm.create.topics"),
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
        if let Some((rank, key)) = key_of(&name) {
            found.push((rank, name, key, value));
        }
    }
    found.sort();
    for (_, name, key, value) in found.into_iter().rev() {
        given.set(&key, &value, Origin::Variable(name));
    }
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
