//! The variables that people give Kafka's container images.

use std::path::Path;
use std::time::Duration;

use super::*;
use crate::types::NodeId;

#[test]
fn apache_and_confluent() {
    let settings = load("", "
        CLUSTER_ID=MkU3OEVBNTcwNTJENDM2Qk
        KAFKA_NODE_ID=1
        KAFKA_PROCESS_ROLES=broker,controller
        KAFKA_LISTENERS=PLAINTEXT://broker:29092,CONTROLLER://broker:29093,PLAINTEXT_HOST://0.0.0.0:9092
        KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://broker:29092,PLAINTEXT_HOST://localhost:9092
        KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:SSL,PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT,SSL:SSL
        KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER
        KAFKA_CONTROLLER_QUORUM_VOTERS=1@broker:29093
        KAFKA_INTER_BROKER_LISTENER_NAME=PLAINTEXT
        KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1
        KAFKA_TRANSACTION_STATE_LOG_MIN_ISR=1
        KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS=0
        KAFKA_LOG_DIRS=/tmp/kraft-combined-logs
        KAFKA_JMX_PORT=9101 KAFKA_HEAP_OPTS=-Xmx1G KAFKA_LOG4J_ROOT_LOGLEVEL=WARN
        KAFKA_ONE_TWO__THREE___FOUR=x
    ", "").unwrap();
    assert_eq!(
        listeners(&settings),
        [
            "PLAINTEXT broker:29092 broker:29092",
            "PLAINTEXT_HOST 0.0.0.0:9092 localhost:9092"
        ]
    );
    assert_eq!(
        settings.cluster_id.as_deref(),
        Some("MkU3OEVBNTcwNTJENDM2Qk")
    );
    assert_eq!(settings.data_dir, Path::new("/tmp/kraft-combined-logs"));
    assert_eq!(settings.group_initial_rebalance_delay, Some(Duration::ZERO));
    assert_eq!(
        ignored(&settings),
        ["inter.broker.listener.name", "one.two_three-four"]
    );
}

#[test]
fn bitnami() {
    let settings = load("", "
        KAFKA_KRAFT_CLUSTER_ID=abcdefghijklmnopqrstuv
        KAFKA_CFG_NODE_ID=0
        KAFKA_CFG_PROCESS_ROLES=controller,broker
        KAFKA_CFG_CONTROLLER_QUORUM_VOTERS=0@kafka:9093
        KAFKA_CFG_LISTENERS=PLAINTEXT://:9092,CTRL://:9093,EXTERNAL://:9094
        KAFKA_CFG_ADVERTISED_LISTENERS=PLAINTEXT://:9092,EXTERNAL://my_host:19094
        KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP=CTRL:PLAINTEXT,EXTERNAL:PLAINTEXT,PLAINTEXT:PLAINTEXT
        KAFKA_CFG_CONTROLLER_LISTENER_NAMES=CTRL
        KAFKA_CFG_AUTO_CREATE_TOPICS_ENABLE=false
        ALLOW_PLAINTEXT_LISTENER=yes
    ", "").unwrap();
    assert_eq!(
        listeners(&settings),
        [
            "PLAINTEXT 0.0.0.0:9092 *:9092",
            "EXTERNAL 0.0.0.0:9094 my_host:19094"
        ]
    );
    assert_eq!(
        settings.cluster_id.as_deref(),
        Some("abcdefghijklmnopqrstuv")
    );
    assert_eq!(settings.node_id, NodeId(0));
    assert!(!settings.auto_create_topics);
    assert_eq!(settings.ignored, []);
}

#[test]
fn testcontainers() {
    let settings = load(
        "",
        "
        KAFKA_BROKER_ID=1
        KAFKA_ZOOKEEPER_CONNECT=localhost:2181
        KAFKA_LISTENERS=PLAINTEXT://0.0.0.0:9093,BROKER://0.0.0.0:9092
        KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:32771,BROKER://0f3a9c:9092
        KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT
        KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS=1
        KAFKA_LOG_FLUSH_INTERVAL_MESSAGES=9223372036854775807
    ",
        "",
    )
    .unwrap();
    assert_eq!(
        listeners(&settings),
        [
            "PLAINTEXT 0.0.0.0:9093 localhost:32771",
            "BROKER 0.0.0.0:9092 0f3a9c:9092"
        ]
    );
    assert_eq!(settings.offsets_topic_partitions, 1);
    assert_eq!(ignored(&settings), ["zookeeper.connect"]);
}

#[test]
fn only_the_images_own_variable_opens_advertised_ports() {
    let image = "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka:29092";
    let bitnami = "KAFKA_CFG_ADVERTISED_LISTENERS=PLAINTEXT://kafka:29092";
    for (file, variables, flags, bind) in [
        ("", image, "", "0.0.0.0:29092"),
        ("listeners=PLAINTEXT://:9092", image, "", "0.0.0.0:29092"),
        (
            "listeners=PLAINTEXT://127.0.0.1:9092",
            image,
            "",
            "127.0.0.1:9092",
        ),
        ("", image, "--listen :9092", "0.0.0.0:9092"),
        ("listeners=PLAINTEXT://:9092", bitnami, "", "0.0.0.0:9092"),
        (
            "advertised.listeners=PLAINTEXT://kafka:29092",
            "",
            "",
            "127.0.0.1:9092",
        ),
        ("", "", "--advertise kafka:29092", "127.0.0.1:9092"),
    ] {
        let settings = load(file, variables, flags).unwrap();
        assert_eq!(
            listeners(&settings),
            [format!("PLAINTEXT {bind} kafka:29092")],
            "{file} {variables} {flags}"
        );
    }
}

#[test]
fn a_wildcard_with_nothing_advertised_is_left_to_the_broker() {
    let settings = load("", "", "--listen 0.0.0.0:0").unwrap();
    assert_eq!(listeners(&settings), ["PLAINTEXT 0.0.0.0:0 *:*"]);
}

#[test]
fn a_client_behind_a_forwarder_reached_its_own_loopback_address() {
    let forwarders = settings("klamm.port.forwarders=172.17.0.1,fd00::1").forwarders;
    for (remote, local, reached) in [
        ("172.17.0.1:5", "172.17.0.2:9092", "127.0.0.1:9092"),
        (
            "[::ffff:172.17.0.1]:5",
            "[::ffff:172.17.0.2]:9092",
            "127.0.0.1:9092",
        ),
        ("[fd00::1]:5", "[fd00::2]:9092", "127.0.0.1:9092"),
        ("172.17.0.3:5", "172.17.0.2:9092", "172.17.0.2:9092"),
        ("10.244.7.9:5", "10.244.1.2:9092", "10.244.1.2:9092"),
    ] {
        let found = forwarders.reached(remote.parse().unwrap(), local.parse().unwrap());
        assert_eq!(found.to_string(), reached, "from {remote}");
    }
    let error = load("", "KLAMM_PORT_FORWARDERS=gateway", "").unwrap_err();
    assert!(error.ends_with("expected an IP address"), "{error}");
}

#[test]
fn a_users_file_and_variables_overrule_the_images_file() {
    let mounted = tempfile::NamedTempFile::new().unwrap();
    fs::write(&mounted, "log.dirs=/mounted").unwrap();
    let flag = format!("--config {}", mounted.path().display());
    for (variables, flags, data_dir) in [
        ("", "", "/image"),
        ("", &*flag, "/mounted"),
        ("KAFKA_LOG_DIR=/variable", "", "/variable"),
        ("KAFKA_LOG_DIRS=/variable", &*flag, "/variable"),
    ] {
        let settings = load("log.dir=/image\nnum.partitions=3", variables, flags).unwrap();
        assert_eq!(settings.data_dir, Path::new(data_dir));
        assert_eq!(settings.num_partitions, 3);
    }
}

#[test]
fn what_kubernetes_injects_is_not_a_setting() {
    let settings = load(
        "",
        "
        KLAMM_PORT=tcp://10.0.0.1:9092 KLAMM_SERVICE_HOST=10.0.0.1 KLAMM_SERVICE_PORT=9092
        KLAMM_SERVICE_PORT_KAFKA=9092 KLAMM_PORT_9092_TCP=tcp://10.0.0.1:9092
        KLAMM_PORT_9092_TCP_PORT=9092 KLAMM_HTTP_PORT=tcp://10.0.0.2:9644
        KAFKA_PORT=tcp://10.0.0.3:9092 KAFKA_UI_PORT_80_TCP_ADDR=10.0.0.4
    ",
        "",
    );
    assert_eq!(settings, Ok(Settings::default()));
}

#[test]
fn topics_to_create() {
    let variables = [(
        "KAFKA_CREATE_TOPICS",
        "orders:6:1, users:1:1:compact,\nplain\n",
    )];
    let settings = Settings::load(&ServeArgs::default(), variables).unwrap();
    let topic = |name: &str, partitions, replication_factor, configs| StartupTopic {
        name: name.into(),
        partitions,
        replication_factor,
        configs: pairs(configs),
    };
    assert_eq!(
        settings.create_topics,
        [
            topic("orders", Some(6), Some(1), ""),
            topic("users", Some(1), Some(1), "cleanup.policy=compact"),
            topic("plain", None, None, ""),
        ]
    );
}
