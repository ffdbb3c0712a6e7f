//! A node's static settings, typed. Each field's meaning is in its row of the table.

use std::ffi::OsStr;
use std::num::NonZero;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use super::forwarders::Forwarders;
use super::given::{Error, Given, Notice, Origin};
use super::listeners::{self, Address, Listener};
use super::peering::{self, Peering};
use super::quotas::ConnectionLimits;
use super::security::{HTTP_LISTENER, Security};
use super::setting::{items, typed};
use super::startup_topics::{self, StartupTopic};
use super::{
    Budget, ConsumerGroups, Defaults, GroupDefaults, Overrides, ServeArgs, ShareGroups,
    environment, properties,
};
use crate::types::{NodeId, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};

/// What a node is started with.
///
/// ```
/// let settings = klamm::config::Settings::from_pairs([
///     ("listeners", "PLAINTEXT://127.0.0.1:0"),
///     ("num.partitions", "4"),
/// ])?;
/// assert_eq!(settings.num_partitions, 4);
/// # Ok::<(), klamm::config::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub node_id: NodeId,
    pub cluster_id: Option<String>,
    pub rack: Option<String>,
    /// Not to be touched when `ephemeral` is set.
    pub data_dir: PathBuf,
    pub ephemeral: bool,
    pub create_topics: Vec<StartupTopic>,

    /// Never empty.
    pub listeners: Vec<Listener>,
    pub security: Security,
    pub forwarders: Forwarders,
    pub http: Address,
    /// `None` for a node that runs alone.
    pub peering: Option<Peering>,
    pub network_threads: usize,
    pub socket_request_max_bytes: usize,
    /// `None` never closes an idle connection.
    pub connections_max_idle: Option<Duration>,
    pub max_connections: usize,
    pub connection_limits: ConnectionLimits,
    pub fetch_max_bytes: usize,
    pub fetch_session_slots: usize,

    pub log_format: LogFormat,
    pub log_level: tracing::Level,

    pub auto_create_topics: bool,
    pub delete_topic_enable: bool,
    pub num_partitions: i32,
    /// This and the counts for internal topics are `None` unless they were set.
    pub default_replication_factor: Option<usize>,
    /// How long a node must have been up to get its leaderships back. `None` is never.
    pub preferred_leader_delay: Option<Duration>,
    pub replica_lag_max: Duration,
    pub serves_nearest_replica: bool,

    pub journal_bytes: u64,
    pub memory: Budget,
    pub retention_check_interval: Duration,
    pub cleaner_backoff: Duration,
    pub cleaner_dedupe_buffer_bytes: u64,
    pub producer_id_expiration: Duration,

    pub offsets_topic_partitions: i32,
    pub offsets_topic_segment_bytes: u64,
    pub offsets_topic_replicas: Option<usize>,
    pub offsets_retention: Duration,
    pub offsets_retention_check_interval: Duration,
    pub offset_metadata_max_bytes: usize,
    pub group_min_session_timeout: Duration,
    pub group_max_session_timeout: Duration,
    pub group_max_size: usize,
    /// `None` unless it was set, which asks for Kafka's rule.
    pub group_initial_rebalance_delay: Option<Duration>,
    pub group_problem_delay: Duration,
    pub group_defaults: GroupDefaults,
    pub consumer_groups: ConsumerGroups,
    pub share_group_defaults: GroupDefaults,
    pub share_groups: ShareGroups,

    pub transaction_topic_partitions: i32,
    pub transaction_topic_segment_bytes: u64,
    pub transaction_topic_replicas: Option<usize>,
    pub transaction_topic_min_isr: Option<usize>,
    pub transaction_max_timeout: Duration,
    pub transactional_id_expiration: Duration,

    /// The keys that have no meaning here, for the node to log once. Their values are not kept.
    pub ignored: Vec<Notice>,
    /// The values that were given, as DescribeConfigs spells them. Secret ones are left out.
    pub(super) given: Overrides,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

impl Settings {
    /// Reads the files that `args` names, then `variables` (as from `std::env::vars_os`), then the
    /// flags. Each overrules those before it.
    pub fn load(
        args: &ServeArgs,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Result<Self, Error> {
        let mut given = Given::default();
        for path in &args.config {
            let set = |key: &str, value: &str, origin| given.set(key, value, origin);
            properties::read(path, set).map_err(|cause| Error::File {
                path: path.clone(),
                cause,
            })?;
        }
        environment::read(variables, &mut given);
        args.read(&mut given)?;
        Ok(Self::from_given(given)?)
    }

    /// The defaults with these keys and values laid over them. Nothing else is read.
    pub fn from_pairs(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, Error> {
        let mut given = Given::default();
        for (key, value) in pairs {
            given.set(key.as_ref(), value.as_ref(), Origin::Program);
        }
        Ok(Self::from_given(given)?)
    }

    fn from_given(mut given: Given) -> Result<Self, Notice> {
        let mut ignored = given.check()?;
        let listeners = listeners::read(&given)?;
        let names = listeners.iter().map(|it| it.name.as_str());
        ignored.extend(given.for_no_listener(names.chain([HTTP_LISTENER])));
        let security = Security::read(&given, &listeners)?;
        ignored.extend(security.unenforced(&given));
        let node_id = node_id(&given);
        let count = |key| given.explicit(key).map(typed);
        let settings = Self {
            node_id,
            cluster_id: given.optional("klamm.cluster.id"),
            rack: given.optional("broker.rack"),
            data_dir: data_dir(&given)?,
            ephemeral: given.get("klamm.ephemeral"),
            create_topics: startup_topics::read(&given)?,

            security,
            listeners,
            forwarders: Forwarders::read(&given)?,
            http: given.address("klamm.http.listen", given.text("klamm.http.listen"))?,
            peering: peering::read(&given, node_id)?,
            network_threads: given
                .optional("num.network.threads")
                .unwrap_or_else(network_threads),
            socket_request_max_bytes: given.get("socket.request.max.bytes"),
            connections_max_idle: u64::try_from(given.get::<i64>("connections.max.idle.ms"))
                .ok()
                .map(Duration::from_millis),
            max_connections: given.get("max.connections"),
            connection_limits: ConnectionLimits::read(&given)?,
            fetch_max_bytes: given.get("fetch.max.bytes"),
            fetch_session_slots: given.get("max.incremental.fetch.session.cache.slots"),

            log_format: match given.text("klamm.log.format") {
                "json" => LogFormat::Json,
                _ => LogFormat::Text,
            },
            log_level: given.get("klamm.log.level"),

            auto_create_topics: given.get("auto.create.topics.enable"),
            delete_topic_enable: given.get("delete.topic.enable"),
            num_partitions: given.get("num.partitions"),
            default_replication_factor: count("default.replication.factor"),
            preferred_leader_delay: (given.get::<bool>("auto.leader.rebalance.enable"))
                .then(|| Duration::from_secs(given.get("leader.imbalance.check.interval.seconds"))),
            replica_lag_max: Duration::from_millis(given.get("replica.lag.time.max.ms")),
            serves_nearest_replica: (given.get::<String>("replica.selector.class"))
                .ends_with("RackAwareReplicaSelector"),

            journal_bytes: given.get("klamm.journal.bytes"),
            memory: (given.optional("klamm.memory.bytes"))
                .map_or_else(Budget::for_this_machine, |bytes| Budget { bytes }),
            retention_check_interval: given.millis("log.retention.check.interval.ms"),
            cleaner_backoff: given.millis("log.cleaner.backoff.ms"),
            cleaner_dedupe_buffer_bytes: given.get("log.cleaner.dedupe.buffer.size"),
            producer_id_expiration: given.millis("producer.id.expiration.ms"),

            offsets_topic_partitions: given.get("offsets.topic.num.partitions"),
            offsets_topic_segment_bytes: given.get("offsets.topic.segment.bytes"),
            offsets_topic_replicas: count("offsets.topic.replication.factor"),
            offsets_retention: Duration::from_mins(given.get("offsets.retention.minutes")),
            offsets_retention_check_interval: given.millis("offsets.retention.check.interval.ms"),
            offset_metadata_max_bytes: given.get("offset.metadata.max.bytes"),
            group_min_session_timeout: given.millis("group.min.session.timeout.ms"),
            group_max_session_timeout: given.millis("group.max.session.timeout.ms"),
            group_max_size: given.get("group.max.size"),
            group_initial_rebalance_delay: given
                .optional("group.initial.rebalance.delay.ms")
                .map(Duration::from_millis),
            group_problem_delay: given.millis("klamm.group.problem.delay.ms"),
            group_defaults: GroupDefaults::for_consumers(&given)?,
            consumer_groups: ConsumerGroups::read(&given)?,
            share_group_defaults: GroupDefaults::for_share_groups(&given)?,
            share_groups: ShareGroups::read(&given)?,

            transaction_topic_partitions: given.get("transaction.state.log.num.partitions"),
            transaction_topic_segment_bytes: given.get("transaction.state.log.segment.bytes"),
            transaction_topic_replicas: count("transaction.state.log.replication.factor"),
            transaction_topic_min_isr: count("transaction.state.log.min.isr"),
            transaction_max_timeout: given.millis("transaction.max.timeout.ms"),
            transactional_id_expiration: given.millis("transactional.id.expiration.ms"),

            ignored,
            given: given.values(),
        };
        given.in_order(
            "group.min.session.timeout.ms",
            "group.max.session.timeout.ms",
        )?;
        given.in_order(
            "log.cleaner.min.compaction.lag.ms",
            "log.cleaner.max.compaction.lag.ms",
        )?;
        Ok(settings)
    }

    /// The replica count that was set for a topic that is created without one.
    pub fn replicas_of(&self, topic: &str) -> Option<usize> {
        match topic {
            OFFSETS_TOPIC => self.offsets_topic_replicas,
            TRANSACTIONS_TOPIC => self.transaction_topic_replicas,
            _ => self.default_replication_factor,
        }
    }

    /// Those of `keys` that were given, with their values.
    pub fn given_for(&self, keys: &[&str]) -> Overrides {
        let mut given = self.given.clone();
        given.retain(|key, _| keys.contains(&key.as_str()));
        given
    }

    /// The defaults of topics where there are no dynamic configs.
    pub fn defaults(&self) -> Defaults<'_> {
        static NONE: Overrides = Overrides::new();
        Defaults {
            settings: self,
            broker: &NONE,
            cluster: &NONE,
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::from_given(Given::default()).expect("the table's defaults are valid")
    }
}

fn node_id(given: &Given) -> NodeId {
    let older = given.optional("broker.id").and_then(NodeId::from_wire);
    older
        .filter(|_| given.explicit("node.id").is_none())
        .unwrap_or_else(|| NodeId(given.get("node.id")))
}

fn data_dir(given: &Given) -> Result<PathBuf, Notice> {
    let key = match (given.explicit("log.dirs"), given.explicit("log.dir")) {
        (None, Some(_)) => "log.dir",
        _ => "log.dirs",
    };
    let dirs = given.text(key);
    if items(dirs).count() > 1 {
        let reason =
            format!("{dirs:?} is not supported: a node's logs share one journal, in one directory");
        return Err(given.refuse(key, reason));
    }
    Ok(dirs.into())
}

/// Leaves a core for the threads that write to disk.
fn network_threads() -> usize {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    (cores - 1).clamp(1, 8)
}
