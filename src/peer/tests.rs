use bytes::Bytes;
use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Barrier;
use uuid::Uuid;

use super::*;
use crate::config::Settings;
use crate::metadata::{Broker, BrokerEpoch, Record, Registration};

const OLD: &str = "an old secret of more than 32 characters";
const NEW: &str = "a new secret of more than 32 characters";
const LONG: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Double(u32);

impl Call for Double {
    type Reply = u32;
}

impl Service for Double {
    const NAME: &'static str = "double";
}

struct Node {
    peers: Peers,
    broker: Broker,
}

impl Node {
    async fn start(id: i32, secrets: &[&str]) -> Self {
        Self::with_directory(id, Uuid::new_v4(), secrets).await
    }

    async fn with_directory(id: i32, directory: Uuid, secrets: &[&str]) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let advertised: Address = socket.local_addr().unwrap().to_string().parse().unwrap();
        let registration = Registration {
            id: NodeId(id),
            peer: Some(advertised.clone()),
            ..Registration::new(&Settings::default(), [1])
        };
        let broker = Broker::new(registration, BrokerEpoch(id as u64), directory);
        let port = Port {
            socket,
            advertised,
            secret: Secret::parse(&secrets.join("\n")).unwrap(),
        };
        let peers = Peers::start(broker.member(), Some(port), &Image::default());
        Self { peers, broker }
    }

    fn address(&self) -> &Address {
        self.broker.registration.peer.as_ref().unwrap()
    }

    fn learn(&self, record: Record) {
        let mut image = Image::default();
        image.replay(&record);
        self.peers.learn(&image);
    }

    fn meet(&self, other: &Self) {
        self.learn(Record::RegisterBroker(Arc::new(other.broker.clone())));
    }

    fn doubles(self) -> Self {
        self.peers.serve(|Double(n)| async move { 2 * n });
        self
    }
}

async fn pair() -> (Node, Node) {
    let (one, two) = (Node::start(1, &[OLD]).await, Node::start(2, &[OLD]).await);
    one.meet(&two);
    (one, two)
}

#[tokio::test]
async fn calls_overlap_and_each_gets_its_own_reply() {
    let (one, two) = pair().await;
    let early = one.peers.call(NodeId(2), Double(1), LONG).await;
    assert!(matches!(early, Err(Error::Unreachable(why)) if why.contains("does not serve")));

    let all_arrived = Arc::new(Barrier::new(200));
    two.peers.serve(move |Double(n)| {
        let all_arrived = all_arrived.clone();
        async move {
            all_arrived.wait().await;
            2 * n
        }
    });
    // Half of them come from the node itself.
    let callers = [&one, &two].into_iter().cycle();
    let calls = (0..200).zip(callers);
    let calls = calls.map(|(n, from)| from.peers.call(NodeId(2), Double(n), LONG));
    let doubled: Vec<_> = (0..200).map(|n| Ok(2 * n)).collect();
    assert_eq!(join_all(calls).await, doubled);
}

#[tokio::test]
async fn a_call_that_arrived_is_never_reported_as_not_carried_out() {
    let (one, two) = pair().await;
    let arrived = CancellationToken::new();
    let arriving = arrived.clone();
    two.peers.serve(move |Double(_)| {
        arriving.cancel();
        std::future::pending()
    });
    assert!(!one.peers.is_refused_by(two.broker.member()).await);
    let stop = async {
        arrived.cancelled().await;
        two.peers.stop().await;
    };
    let (cut, ()) = tokio::join!(one.peers.call(NodeId(2), Double(1), LONG), stop);
    assert!(matches!(cut, Err(Error::Unanswered(_))));
    let late = one.peers.call(NodeId(2), Double(1), LONG).await;
    assert!(matches!(late, Err(Error::Unreachable(_))));
    while !one.peers.is_refused_by(two.broker.member()).await {
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn a_connection_is_made_though_each_caller_gives_up_before_it_is() {
    let (one, two) = pair().await;
    let two = two.doubles();
    // It takes one connection, and only once the first callers have gone.
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let callee = Callee::At(relay.local_addr().unwrap().to_string().parse().unwrap());
    for _ in 0..3 {
        assert_eq!(one.peers.ask(&callee, Double(1)).now_or_never(), None);
    }
    let (mut inbound, _) = relay.accept().await.unwrap();
    drop(relay);
    let mut outbound = TcpStream::connect(two.address().to_string()).await.unwrap();
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut inbound, &mut outbound).await });
    assert_eq!(one.peers.ask(&callee, Double(2)).await, Ok(4));
}

#[tokio::test]
async fn a_stream_carries_frames_of_any_size() {
    let (one, two) = pair().await;
    two.peers.serve_streams(|from, mut stream| async move {
        let from = Bytes::from(vec![from.0 as u8]);
        while let Ok(frame) = stream.reader.read().await {
            stream.writer.write(&[from.clone(), frame]).await.unwrap();
        }
    });
    let mut stream = one.peers.open_stream(NodeId(2)).await.unwrap();
    for size in [0, 1, 4092, 4093, 3 << 20, 5] {
        let part = Bytes::from(vec![7; size]);
        let parts = [part.clone(), Bytes::new(), part];
        stream.writer.write(&parts).await.unwrap();
        let echo = stream.reader.read().await.unwrap();
        assert_eq!((echo[0], &echo[1..]), (1, &*vec![7; 2 * size]));
    }
    let too_many = vec![Bytes::from(vec![0; 1 << 20]); (FRAME_BYTES_MAX >> 20) + 1];
    assert!(stream.writer.write(&too_many).await.is_err());
}

#[tokio::test]
async fn two_nodes_talk_only_if_each_knows_the_first_secret_of_the_other() {
    let steps: [&[&str]; 4] = [&[OLD], &[OLD, NEW], &[NEW, OLD], &[NEW]];
    for (step, ours) in steps.iter().enumerate() {
        for (other_step, theirs) in steps.iter().enumerate() {
            let (one, two) = (Node::start(1, ours).await, Node::start(2, theirs).await);
            let greeted = one.peers.greet(two.address()).await;
            let neighbours = step.abs_diff(other_step) <= 1;
            assert_eq!(greeted.is_ok(), neighbours, "{ours:?} to {theirs:?}");
            let heard = |by: &Node, of: &Node| by.peers.address_of(of.broker.member()).is_some();
            assert!(neighbours || !heard(&one, &two) && !heard(&two, &one));
        }
    }
    let (one, two) = (Node::start(1, &[OLD]).await, Node::start(2, &[NEW]).await);
    let refusal = one.peers.greet(two.address()).await.unwrap_err();
    assert!(refusal.to_string().ends_with("have different secrets"));
    for weak in ["", "\n", "short", &format!("{OLD}\nshort")] {
        assert!(Secret::parse(weak).is_err());
    }
}

#[tokio::test]
async fn a_node_is_found_by_name() {
    let (one, two) = pair().await;
    let named = format!("localhost:{}", two.address().port).parse().unwrap();
    let hello = one.peers.greet(&named).await.unwrap();
    assert_eq!(hello.member, two.broker.member());
}

#[tokio::test]
async fn what_is_not_tls_is_turned_away() {
    let (one, two) = pair().await;
    let two = two.doubles();
    let mut socket = TcpStream::connect(two.address().to_string()).await.unwrap();
    socket.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    let _ = socket.read_to_end(&mut Vec::new()).await;
    assert_eq!(one.peers.call(NodeId(2), Double(2), LONG).await, Ok(4));
}

#[tokio::test]
async fn other_clusters_and_versions_are_refused() {
    let (one, two) = pair().await;
    one.learn(Record::FoundCluster { id: "a".into() });
    let hello = two.peers.greet(one.address()).await.unwrap();
    assert_eq!(hello.cluster_id.as_deref(), Some("a"));
    two.learn(Record::FoundCluster { id: "b".into() });
    two.meet(&one);
    let refusal = two
        .peers
        .call(NodeId(1), Double(1), LONG)
        .await
        .unwrap_err();
    assert!(refusal.to_string().contains("belongs to cluster \"a\""));

    let speaking = |versions| Hello {
        versions,
        ..hello.clone()
    };
    for (theirs, want) in [
        (1..=2, Some(2)),
        (3..=9, Some(3)),
        (1..=1, None),
        (4..=5, None),
    ] {
        assert_eq!(speaking(2..=3).agree(&speaking(theirs)).ok(), want);
    }
}

#[tokio::test]
async fn a_node_is_followed_to_a_new_address_but_a_namesake_is_not() {
    let (one, two) = pair().await;
    two.peers.stop().await;
    let namesake = Node::start(2, &[OLD]).await.doubles();
    namesake.peers.greet(one.address()).await.unwrap();
    assert!(one.peers.call(NodeId(2), Double(1), LONG).await.is_err());

    let moved = Node::with_directory(2, two.broker.directory, &[OLD]).await;
    let moved = moved.doubles();
    one.peers.greet(moved.address()).await.unwrap();
    one.meet(&two);
    assert_eq!(one.peers.call(NodeId(2), Double(1), LONG).await, Ok(2));

    one.peers
        .0
        .book
        .lock()
        .heard(two.broker.member(), namesake.address());
    let refusal = one
        .peers
        .call(NodeId(2), Double(1), LONG)
        .await
        .unwrap_err();
    assert!(refusal.to_string().contains("is not the node 2"));
}
