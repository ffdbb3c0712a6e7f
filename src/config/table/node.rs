//! The settings that a node reads once, at its start.

use bytesize::ByteSize;

use super::{INT_MAX, LONG_MAX, MIB, int, long};
use crate::config::setting::Kind::{AnyOf, Boolean, Int, List, OneOf, Size, Text};
use crate::config::setting::Setting;
use crate::config::{Split, ThroughputLimit};

#[rustfmt::skip]
pub const NODE: &[Setting] = &[
    // Identity and data
    Setting::new("node.id", int(0)).default("1")
        .doc("This node's id."),
    Setting::new("broker.id", int(-1))
        .doc("The older name of `node.id`, used when that is unset. -1 counts as unset."),
    Setting::new("klamm.cluster.id", Text)
        .doc("The id that a new data directory gives its cluster. Unset, it is random."),
    Setting::new("broker.rack", Text)
        .doc("The node's rack. A partition's replicas go to different racks where they can."),
    Setting::new("log.dirs", List).default("./klamm-data")
        .doc("The data directory. A second entry is refused."),
    Setting::new("log.dir", List)
        .doc("The data directory, when `log.dirs` is unset."),
    Setting::new("klamm.ephemeral", Boolean).default("false")
        .doc("Leave the data directory alone and keep nothing once the node stops. For tests."),
    Setting::new("klamm.create.topics", List)
        .doc("Topics to create at start if they are missing, each as \
              `name[:partitions[:replicas[:cleanup.policy]]]`."),

    // Network
    Setting::new("listeners", List).default("PLAINTEXT://127.0.0.1:9092")
        .doc("Where to serve Kafka clients, each as `NAME://host:port`. An empty host is every \
              interface, and port 0 is any free port."),
    Setting::new("advertised.listeners", List)
        .doc("The address that each listener tells clients to use. Unset, it is the listener's \
              own. For a listener on every interface it is the address that the client reached, or \
              in a cluster the host of `klamm.peer.advertise`."),
    Setting::new("klamm.port.forwarders", List)
        .doc("IP addresses that relay a port of the client's own machine, such as a container's \
              gateway. A client that arrives from one counts as having reached 127.0.0.1."),
    Setting::new("listener.security.protocol.map", List)
        .doc("Each listener's protocol, as `NAME:PROTOCOL`. A listener that is named after its protocol needs no entry."),
    Setting::new("controller.listener.names", List).default("CONTROLLER")
        .doc("Listeners meant for Kafka's controller. In a cluster that Kafka's settings describe, \
              the first stands for `klamm.peer.listen`. A single node does not open them."),
    Setting::new("klamm.http.listen", Text).default("127.0.0.1:9644")
        .doc("Where to serve the console, `/metrics`, `/healthz` and `/readyz`, as `host:port`."),
    Setting::new("num.network.threads", Int { min: 1, max: 1024 })
        .doc("Threads that serve connections. Unset, one fewer than the cores, from 1 to 8."),
    Setting::new("socket.request.max.bytes", int(1)).default("104857600")
        .doc("The largest request, up to a quarter of `klamm.memory.bytes`. A larger one closes its \
              connection."),
    Setting::new("connections.max.idle.ms", long(-1)).default("600000")
        .doc("How long a connection may stay idle before it is closed. -1 is for ever."),
    Setting::new("max.connections", int(0)).default(INT_MAX)
        .doc("The most client connections open at once."),
    Setting::new("fetch.max.bytes", int(1024)).default("57671680")
        .doc("The most bytes of records in a fetch response, unless its first batch is larger."),
    Setting::new("max.incremental.fetch.session.cache.slots", int(0)).default("1000")
        .doc("The most fetch sessions kept at once."),

    // Quotas
    Setting::new("max.connections.per.ip", int(0)).default(INT_MAX)
        .doc("The most connections open at once from one address."),
    Setting::new("max.connections.per.ip.overrides", Text).default("")
        .doc("Addresses with a limit of their own, as `IP:COUNT,...`."),
    Setting::new("max.connection.creation.rate", int(1)).default(INT_MAX)
        .doc("The most new connections a second. Further ones wait."),
    Setting::new(ThroughputLimit::KEY, long(0)).default("0").cluster_wide()
        .doc("The most messages a second in the whole cluster, or 0 for no limit. `klamm quota limit` \
              changes it while the cluster runs."),
    Setting::new(ThroughputLimit::SPLIT_KEY, OneOf(Split::ALL)).default("5:5").cluster_wide()
        .doc("The parts of that limit for producing and for consuming."),

    // Logging
    Setting::new("klamm.log.format", OneOf(&["text", "json"])).default("text")
        .doc("How the node's own log lines are written."),
    Setting::new("klamm.log.level", OneOf(&["error", "warn", "info", "debug", "trace"])).default("info")
        .doc("The least severe log line that is written."),

    // Topics
    Setting::new("auto.create.topics.enable", Boolean).default("true")
        .doc("Whether a client's request for a topic's metadata may create it."),
    Setting::new("delete.topic.enable", Boolean).default("true")
        .doc("Whether topics may be deleted."),
    Setting::new("num.partitions", int(1)).default("1")
        .doc("Partitions of a topic that is created without a count."),
    Setting::new("default.replication.factor", Int { min: 1, max: i16::MAX as i32 }).default("1")
        .doc("Replicas of a topic that is created without a count. Unless it is set, such a topic \
              has one on each node, up to 3, and gains them as nodes join."),

    // Storage
    Setting::new("klamm.journal.bytes", Size { min: ByteSize::mib(1) }).default("1073741824")
        .doc("The size of the journal, which bounds the work of recovery."),
    Setting::new("klamm.memory.bytes", Size { min: ByteSize::mib(1) })
        .doc("The budget for records, requests and replies in memory, from which the limits in \
              `docs/limits.md` follow. Unset, half of the container's limit, up to 512 MiB."),
    Setting::new("log.retention.check.interval.ms", long(1)).default("300000")
        .doc("How often logs are checked for segments that retention can delete."),
    Setting::new("log.cleaner.backoff.ms", long(0)).default("15000")
        .doc("How long compaction waits between rounds, unless a pass had no room for all keys."),
    Setting::new("log.cleaner.dedupe.buffer.size", long(1024)).default("33554432")
        .doc("Memory for the keys of one compaction pass, up to a sixteenth of \
              `klamm.memory.bytes`. The default holds 1.8 million keys. Kafka's is four times as large."),
    Setting::new("producer.id.expiration.ms", int(1)).default("86400000")
        .doc("How long a partition remembers an idempotent producer that has stopped writing."),
    Setting::new("log.retention.minutes", int(-1))
        .doc("The default `retention.ms` in minutes, when `log.retention.ms` is unset."),
    Setting::new("log.retention.hours", int(-1)).default("168")
        .doc("The default `retention.ms` in hours, when `log.retention.ms` and \
              `log.retention.minutes` are unset."),
    Setting::new("log.roll.hours", int(1)).default("168")
        .doc("The default `segment.ms` in hours, when `log.roll.ms` is unset."),
    Setting::new("log.roll.jitter.hours", int(0)).default("0").harmless()
        .doc("The default `segment.jitter.ms` in hours, when `log.roll.jitter.ms` is unset."),
    Setting::new("log.flush.scheduler.interval.ms", long(0)).default(LONG_MAX)
        .doc("The default `flush.ms`, when `log.flush.interval.ms` is unset."),

    // Groups
    Setting::new("offsets.topic.num.partitions", int(1)).default("50")
        .doc("Partitions of `__consumer_offsets`, read when that topic is created."),
    Setting::new("offsets.topic.segment.bytes", int(MIB)).default("104857600")
        .doc("The `segment.bytes` of `__consumer_offsets`, read when that topic is created."),
    Setting::new("offsets.retention.minutes", int(1)).default("10080")
        .doc("How long committed offsets are kept once their group no longer uses them."),
    Setting::new("offsets.retention.check.interval.ms", long(1)).default("600000")
        .doc("How often committed offsets are checked for expiry."),
    Setting::new("offset.metadata.max.bytes", int(0)).default("4096")
        .doc("The longest text that may be committed with an offset."),
    Setting::new("group.min.session.timeout.ms", int(0)).default("6000")
        .doc("The shortest session time-out that a member may ask for."),
    Setting::new("group.max.session.timeout.ms", int(0)).default("1800000")
        .doc("The longest session time-out that a member may ask for."),
    Setting::new("group.max.size", int(1)).default(INT_MAX)
        .doc("The most members of one classic group."),
    Setting::new("group.initial.rebalance.delay.ms", int(0))
        .doc("How long an empty group's first rebalance waits for more members, by Kafka's rule. \
              Unset, a lone member waits 100 ms and members that arrive together still share a \
              rebalance."),
    Setting::new("group.consumer.session.timeout.ms", int(1)).default("45000")
        .doc("The `consumer.session.timeout.ms` of a group that does not set it."),
    Setting::new("group.consumer.min.session.timeout.ms", int(1)).default("45000")
        .doc("The lowest `consumer.session.timeout.ms` of any group."),
    Setting::new("group.consumer.max.session.timeout.ms", int(1)).default("60000")
        .doc("The highest `consumer.session.timeout.ms` of any group."),
    Setting::new("group.consumer.heartbeat.interval.ms", int(1)).default("5000")
        .doc("The `consumer.heartbeat.interval.ms` of a group that does not set it."),
    Setting::new("group.consumer.min.heartbeat.interval.ms", int(1)).default("5000")
        .doc("The lowest `consumer.heartbeat.interval.ms` of any group."),
    Setting::new("group.consumer.max.heartbeat.interval.ms", int(1)).default("15000")
        .doc("The highest `consumer.heartbeat.interval.ms` of any group."),
    Setting::new("group.consumer.assignment.interval.ms", int(0)).default("1000")
        .doc("The `consumer.assignment.interval.ms` of a group that does not set it."),
    Setting::new("group.consumer.min.assignment.interval.ms", int(0)).default("0")
        .doc("The lowest `consumer.assignment.interval.ms` of any group."),
    Setting::new("group.consumer.max.assignment.interval.ms", int(0)).default("15000")
        .doc("The highest `consumer.assignment.interval.ms` of any group."),
    Setting::new("group.consumer.max.size", int(1)).default(INT_MAX)
        .doc("The most members of one group of the consumer protocol."),
    Setting::new("group.consumer.assignors", AnyOf(&["uniform", "range", "roundrobin"]))
        .default("uniform,range,roundrobin")
        .doc("The assignors that members may name. The first serves a group that names none. Kafka \
              has no `roundrobin`."),
    Setting::new("group.consumer.migration.policy", Text).default("bidirectional")
        .doc("Which way a group with members may change protocols: `upgrade` to the consumer \
              protocol, `downgrade` to the classic one, `bidirectional` or `disabled`."),
    Setting::new("klamm.group.problem.delay.ms", int(0)).default("300000")
        .doc("How long members must subscribe to different topics, or fence each other, before it is \
              logged and shown in `klamm_group_problem`."),

    // Transactions
    Setting::new("transaction.state.log.num.partitions", int(1)).default("50")
        .doc("Partitions of `__transaction_state`, read when that topic is created."),
    Setting::new("transaction.state.log.segment.bytes", int(MIB)).default("104857600")
        .doc("The `segment.bytes` of `__transaction_state`, read when that topic is created."),
    Setting::new("transaction.max.timeout.ms", int(1)).default("900000")
        .doc("The longest transaction time-out that a producer may ask for."),
    Setting::new("transactional.id.expiration.ms", int(1)).default("604800000")
        .doc("How long a transactional id is kept after its last transaction."),

    // The cluster
    Setting::new("klamm.peer.listen", Text)
        .doc("Where to listen for other nodes, as `host:port`. Unset, the node runs alone."),
    Setting::new("klamm.peer.advertise", Text)
        .doc("The address that other nodes are told to use. Unset, it is `klamm.peer.listen`."),
    Setting::new("klamm.peer.join", List)
        .doc("Peer addresses: of all the nodes of a new cluster, in the same order on each, or of \
              some nodes of a running one."),
    Setting::new("klamm.peer.secret.file", Text)
        .doc("A file with the cluster's secret, of at least 32 characters. Secrets on further \
              lines are accepted too, so that it can be changed."),
    Setting::new("process.roles", AnyOf(&["broker", "controller"])).default("broker,controller")
        .doc("A node has both roles. One alone is refused."),
    Setting::new("controller.quorum.voters", List)
        .doc("Kafka's voters, each as `id@host:port`. If it names another node, it stands for \
              `klamm.peer.join`, and this node's entry for `klamm.peer.advertise`."),
    Setting::new("controller.quorum.bootstrap.servers", List)
        .doc("The addresses of Kafka's voters. More than one stand for `klamm.peer.join`."),
    Setting::new("offsets.topic.replication.factor", int(1)).default("3")
        .doc("Replicas of `__consumer_offsets`, as far as there are nodes. A node that runs alone \
              refuses to be given more than 1."),
    Setting::new("transaction.state.log.replication.factor", int(1)).default("3")
        .doc("The same for `__transaction_state`."),
    Setting::new("transaction.state.log.min.isr", int(1))
        .doc("The `min.insync.replicas` of `__transaction_state`, read when that topic is created."),
    Setting::new("auto.leader.rebalance.enable", Boolean).default("true")
        .doc("Whether a partition's first replica is made its leader again once it is in sync."),
    Setting::new("leader.imbalance.check.interval.seconds", int(1)).default("5")
        .doc("How long a node must have been up before it gets those leaderships back. Kafka's \
              default is 300."),
    Setting::new("replica.lag.time.max.ms", int(1)).default("5000")
        .doc("How long a follower may hold up a write before it leaves the in-sync set. Kafka's \
              default is 30000."),
    Setting::new("replica.selector.class", OneOf(&["", "org.apache.kafka.common.replica.RackAwareReplicaSelector"])).default("")
        .doc("Set, a consumer with a `client.rack` is sent to an in-sync replica in that rack."),

    // To ignore these would weaken security or durability.
    Setting::new("create.topic.policy.class.name", Text).only("")
        .doc("Klamm cannot run a Java class, and would create topics that the policy forbids."),
    Setting::new("alter.config.policy.class.name", Text).only("")
        .doc("Klamm cannot run a Java class, and would make changes that the policy forbids."),
    Setting::new("client.quota.callback.class", Text).only("")
        .doc("Klamm cannot run a Java class, and would not hold clients to its quotas."),
];
