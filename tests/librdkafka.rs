//! A real client against a node in this process.

use std::path::Path;
use std::time::Duration;

use klamm::Node;
use klamm::config::Settings;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const PATIENCE: Duration = Duration::from_secs(60);

fn start(data_dir: &Path) -> Node {
    let settings = Settings::from_pairs([
        ("log.dirs", data_dir.to_str().unwrap()),
        ("listeners", "PLAINTEXT://127.0.0.1:0"),
        ("klamm.http.listen", "127.0.0.1:0"),
    ]);
    Node::start(settings.unwrap()).unwrap()
}

fn config(node: &Node) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", node.address().to_string());
    config
}

fn produce(node: &Node, values: impl Iterator<Item = u32>) {
    let producer: BaseProducer = config(node).create().unwrap();
    for value in values {
        let text = value.to_string();
        let headers = OwnedHeaders::new().insert(Header {
            key: "copy",
            value: Some(&text),
        });
        let record = BaseRecord::to("orders").key("k").payload(&text);
        producer.send(record.headers(headers)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

/// Reads `count` records in a group, and commits.
fn consume(node: &Node, count: usize) -> Vec<u32> {
    let consumer: BaseConsumer = (config(node).set("group.id", "billing"))
        .set("auto.offset.reset", "earliest")
        // Dropping a consumer drains what it has fetched, and it would commit that too.
        .set("enable.auto.commit", "false")
        .create()
        .unwrap();
    consumer.subscribe(&["orders"]).unwrap();
    let values = (0..count).map(|_| {
        // A poll also ends, with nothing, when the group has rebalanced.
        let message = (0..3).find_map(|_| consumer.poll(PATIENCE));
        let message = message.expect("no record came").unwrap();
        assert_eq!(message.headers().unwrap().get(0).value, message.payload());
        message
            .payload_view::<str>()
            .unwrap()
            .unwrap()
            .parse()
            .unwrap()
    });
    let values = values.collect();
    consumer.commit_consumer_state(CommitMode::Sync).unwrap();
    values
}

async fn scrape(node: &Node) -> String {
    let mut stream = tokio::net::TcpStream::connect(node.addresses().http)
        .await
        .unwrap();
    stream
        .write_all(b"GET /metrics HTTP/1.0\r\n\r\n")
        .await
        .unwrap();
    let mut text = String::new();
    stream.read_to_string(&mut text).await.unwrap();
    text
}

#[tokio::test]
async fn a_group_resumes_where_it_committed_after_a_restart() {
    let data_dir = tempfile::tempdir().unwrap();
    let node = start(data_dir.path());
    produce(&node, 0..1000);
    assert_eq!(consume(&node, 600), Vec::from_iter(0..600));

    let metrics = scrape(&node).await;
    for series in [
        "klamm_topic_received_records_total{topic=\"orders\"} 1000\n",
        "kafka_consumergroup_lag{consumergroup=\"billing\",topic=\"orders\",partition=\"0\"} 400\n",
    ] {
        assert!(metrics.contains(series), "{series} is not in {metrics}");
    }
    node.stop().unwrap();

    let node = start(data_dir.path());
    produce(&node, 1000..1100);
    assert_eq!(consume(&node, 500), Vec::from_iter(600..1100));
}
