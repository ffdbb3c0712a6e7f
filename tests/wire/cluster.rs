//! What a node answers for a partition that another leads.

use std::net::TcpListener;

use kafka_protocol::ResponseError::NotLeaderOrFollower;
use kafka_protocol::messages::create_topics_request::CreatableReplicaAssignment;
use klamm::config::Settings;
use tempfile::NamedTempFile;

use super::fetch::fetch;
use super::*;

pub fn three_nodes() -> [Node; 3] {
    let secret = NamedTempFile::new().unwrap();
    std::fs::write(&secret, Uuid::new_v4().to_string().repeat(2)).unwrap();
    let ports = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let addresses = ports.map(|port| port.local_addr().unwrap().to_string());
    let start = |at: usize| {
        let settings = Settings::from_pairs([
            ("node.id", (at + 1).to_string().as_str()),
            ("klamm.ephemeral", "true"),
            ("listeners", "PLAINTEXT://127.0.0.1:0"),
            ("klamm.http.listen", "127.0.0.1:0"),
            ("klamm.peer.listen", &addresses[at]),
            ("klamm.peer.join", &addresses.join(",")),
            ("klamm.peer.secret.file", secret.path().to_str().unwrap()),
        ]);
        Node::start(settings.unwrap()).unwrap()
    };
    std::thread::scope(|scope| {
        let starting = [0, 1, 2].map(|at| scope.spawn(move || start(at)));
        starting.map(|node| node.join().unwrap())
    })
}

/// Each node hears of a change a moment after the controller.
pub fn first_answer<T>(mut ask: impl FnMut() -> T, is_final: impl Fn(&T) -> bool) -> T {
    let mut answers = std::iter::repeat_with(&mut ask).take(100_000);
    answers.find(is_final).expect("no final answer")
}

#[test]
fn others_name_the_leader_and_a_follower_serves_only_what_it_has() {
    let nodes = three_nodes();
    let [mut leader, mut follower, mut stranger] = nodes.each_ref().map(Wire::to);
    let replicas = CreatableReplicaAssignment::default().with_broker_ids(vec![1.into(), 2.into()]);
    let name = TopicName("orders".into());
    let topic = (CreatableTopic::default().with_name(name.clone()))
        .with_num_partitions(-1)
        .with_replication_factor(-1)
        .with_assignments(vec![replicas]);
    let created = leader.call(7, &CreateTopicsRequest::default().with_topics(vec![topic]));
    let id = created.topics[0].topic_id;
    let topic = Topic { name, id };
    let produce = (topic.produce(0, batch(Codec::None, &[1, 2]))).with_timeout_ms(30_000);
    assert_eq!(leader.produce(13, &produce).base_offset, 0);
    let (elsewhere, port) = (
        NotLeaderOrFollower.code(),
        i32::from(nodes[0].address().port()),
    );

    for wire in [&mut follower, &mut stranger] {
        first_answer(
            || wire.produce(9, &produce),
            |it| it.error_code == elsewhere,
        );
        let response = wire.call(10, &produce);
        let named = &response.responses[0].partition_responses[0].current_leader;
        assert_eq!((named.leader_id.0, named.leader_epoch), (1, 0));
        assert_eq!(response.node_endpoints[0].port, port);
    }

    let response = stranger.call(16, &fetch(&topic, &[(0, 0)]));
    let refused = &response.responses[0].partitions[0];
    assert_eq!(
        (refused.error_code, refused.current_leader.leader_id.0),
        (elsewhere, 1)
    );
    assert_eq!(response.node_endpoints[0].port, port);

    let mut read = |version, offset| {
        let response = follower.call(
            version,
            &fetch(&topic, &[(0, offset)]).with_max_wait_ms(30_000),
        );
        let partition = &response.responses[0].partitions[0];
        (partition.error_code, partition.high_watermark)
    };
    assert_eq!(first_answer(|| read(11, 0), |it| it.0 == 0), (0, 2));
    assert_eq!(read(10, 0).0, elsewhere, "it predates reads from followers");
    assert_eq!(
        read(11, 3).0,
        elsewhere,
        "it is not for a follower to say out of range"
    );
}
