use kafka_protocol::messages::SyncGroupResponse;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::*;

const WRITE: u8 = b'w';
const SILENT_WRITE: u8 = b's';
const PARKED: u8 = b'p';
/// Answered at once, and mutes its connection for a minute.
const THROTTLED: u8 = b't';
const BAD: u8 = b'!';
/// Answered with about a MiB.
const LONG_READ: u8 = b'l';

const MIB: usize = 1 << 20;

/// A request is a kind and a number. Writes are answered once `committed` reaches their number.
struct Script {
    started: Mutex<Vec<u8>>,
    committed: watch::Sender<u8>,
}

fn answer(number: u8) -> Reply {
    let response = kafka_protocol::messages::HeartbeatResponse::default();
    Reply::Send(crate::protocol::encode_response(number.into(), 0, &response).unwrap())
}

impl Handler for Script {
    type Session = Option<Instant>;

    fn open(&self, _: Peer) -> Self::Session {
        None
    }

    fn muted_until(&self, session: &Self::Session) -> Option<Instant> {
        *session
    }

    fn lane(&self, request: &[u8]) -> Option<Lane> {
        matches!(request[0], WRITE | SILENT_WRITE).then_some(Lane(0))
    }

    async fn handle(&self, muted: &mut Self::Session, request: Bytes) -> Reply {
        let (kind, number) = (request[0], request[1]);
        *muted = (kind == THROTTLED).then(|| crate::env::monotonic() + Duration::from_secs(60));
        self.started.lock().push(number);
        let mut committed = self.committed.subscribe();
        match kind {
            WRITE => Reply::Later(Box::pin(async move {
                committed.wait_for(|at| *at >= number).await.unwrap();
                answer(number)
            })),
            SILENT_WRITE => Reply::Nothing,
            PARKED => std::future::pending().await,
            BAD => Reply::Close,
            LONG_READ => {
                let response = SyncGroupResponse::default().with_assignment(vec![0; MIB].into());
                Reply::Send(crate::protocol::encode_response(0, 0, &response).unwrap())
            }
            _ => answer(number),
        }
    }
}

struct Client {
    script: Arc<Script>,
    stream: DuplexStream,
    stop: CancellationToken,
    served: JoinHandle<bool>,
}

/// Room for two requests of most of a MiB, and for two replies.
fn limits() -> Arc<Limits> {
    Arc::new(Limits {
        request_bytes: 4 * MIB,
        idle: Some(Duration::from_secs(600)),
        door: Arc::default(),
        connections: Share::new(100),
        windows: Share::new(MIB),
        requests: Share::new(2 * MIB),
        large_requests: Share::new(4 * MIB),
        replies: Share::new(2 * MIB),
    })
}

fn peer() -> Peer {
    let address = "127.0.0.1:1".parse().unwrap();
    Peer {
        listener: "TEST".into(),
        remote: address,
        local: address,
        certified: None,
    }
}

fn padded(kind: u8, number: u8, length: usize) -> Vec<u8> {
    let mut frame = (length as i32).to_be_bytes().to_vec();
    frame.extend([kind, number]);
    frame.resize(4 + length, 0);
    frame
}

async fn pass(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

impl Client {
    fn connect() -> Self {
        Self::within(&limits())
    }

    fn within(limits: &Arc<Limits>) -> Self {
        let script = Arc::new(Script {
            started: Mutex::default(),
            committed: watch::Sender::new(0),
        });
        let (stream, theirs) = tokio::io::duplex(1 << 16);
        let limits = limits.clone();
        let mut slot = limits.connections.try_lease(1).unwrap();
        let stop = CancellationToken::new();
        let (handler, token) = (script.clone(), stop.clone());
        let serve = async move {
            serve_connection(&*handler, theirs, peer(), &limits, &mut slot, &token).await
        };
        let served = tokio::spawn(serve);
        Self {
            script,
            stream,
            stop,
            served,
        }
    }

    /// Sends requests, and returns the numbers of all that have started once nothing more happens.
    async fn send(&mut self, requests: &[(u8, u8)]) -> Vec<u8> {
        for (kind, number) in requests {
            let frame = [0, 0, 0, 2, *kind, *number];
            self.stream.write_all(&frame).await.unwrap();
        }
        // The paused clock moves only when every task is idle.
        pass(1).await;
        self.script.started.lock().clone()
    }

    /// The numbers of all replies, up to the end of the connection.
    async fn replies(mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.stream.read_to_end(&mut bytes).await.unwrap();
        bytes.chunks(10).map(|frame| frame[7]).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn writes_overlap_and_anything_else_waits_its_turn() {
    let mut client = Client::connect();
    let requests = [
        (WRITE, 2),
        (SILENT_WRITE, 9),
        (WRITE, 1),
        (b'r', 3),
        (WRITE, 4),
    ];
    assert_eq!(client.send(&requests).await, [2, 9, 1]);
    client.script.committed.send_replace(1);
    assert_eq!(client.send(&[]).await, [2, 9, 1]);
    client.script.committed.send_replace(4);
    assert_eq!(client.send(&[]).await, [2, 9, 1, 3, 4]);
    assert_eq!(client.replies().await, [2, 1, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_never_reads_is_not_read_either() {
    let mut client = Client::connect();
    assert_eq!(client.send(&[(WRITE, 1); 500]).await.len(), 128);
}

#[tokio::test(start_paused = true)]
async fn a_bad_request_closes_the_connection_after_the_earlier_replies() {
    let mut client = Client::connect();
    assert_eq!(client.send(&[(b'r', 1), (BAD, 2), (b'r', 3)]).await, [1, 2]);
    assert_eq!(client.replies().await, [1]);
}

#[tokio::test(start_paused = true)]
async fn an_impossible_length_closes_the_connection() {
    for length in [-1, (4 << 20) + 1, i32::MAX] {
        let mut client = Client::connect();
        client.stream.write_i32(length).await.unwrap();
        client.send(&[]).await;
        assert!(client.served.is_finished(), "{length}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_request_arrives_whole_in_any_pieces() {
    let mut client = Client::connect();
    for piece in padded(b'r', 7, 300_000).repeat(3).chunks(7001) {
        client.stream.write_all(piece).await.unwrap();
    }
    assert_eq!(client.send(&[(b'r', 8)]).await, [7, 7, 7, 8]);
}

#[tokio::test(start_paused = true)]
async fn hanging_up_ends_a_parked_request_but_no_write() {
    let mut client = Client::connect();
    let requests = [[0, 0, 0, 2, SILENT_WRITE, 1], [0, 0, 0, 2, PARKED, 2]];
    client.stream.write_all(&requests.concat()).await.unwrap();
    client.stream.shutdown().await.unwrap();
    assert_eq!(client.send(&[]).await, [1, 2]);
    assert!(client.served.is_finished());
}

#[tokio::test(start_paused = true)]
async fn stopping_answers_the_writes_that_have_started() {
    let mut client = Client::connect();
    client.send(&[(WRITE, 1), (b'r', 2)]).await;
    client.stop.cancel();
    client.send(&[]).await;
    client.script.committed.send_replace(1);
    assert_eq!(client.replies().await, [1]);
}

#[tokio::test(start_paused = true)]
async fn requests_of_every_size_follow_one_another_and_leave_nothing_leased() {
    let limits = limits();
    let mut client = Client::within(&limits);
    let mut random = fastrand::Rng::with_seed(1);
    let mut bytes = Vec::new();
    for number in 0..200 {
        let length = 2 + (random.usize(..3 * MIB) >> random.u32(..20));
        bytes.extend(padded(*random.choice(b"rs").unwrap(), number, length));
    }
    bytes.extend(padded(b'r', 200, 4 * MIB));
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        let piece = rest.split_off(..random.usize(1..=rest.len().min(100_000)));
        client.stream.write_all(piece.unwrap()).await.unwrap();
        pass(random.u64(..400)).await;
    }
    assert_eq!(client.send(&[]).await, Vec::from_iter(0..=200));
    pass(30_000).await;
    let shares = [&limits.windows, &limits.requests, &limits.large_requests];
    assert_eq!(shares.map(Share::used), [0; 3]);
}

#[tokio::test(start_paused = true)]
async fn the_longest_stalled_sender_makes_way_and_no_other() {
    let limits = limits();
    let request = padded(b'r', 1, 900_000);
    let [mut announcer, mut first, mut second, mut healthy] =
        [(); 4].map(|()| Client::within(&limits));
    announcer.stream.write_all(&request[..100]).await.unwrap();
    for stalled in [&mut first, &mut second] {
        stalled.stream.write_all(&request[..800_000]).await.unwrap();
        pass(60_000).await;
    }
    healthy.stream.write_all(&request).await.unwrap();
    assert_eq!(healthy.send(&[]).await, [1]);
    let closed = [&announcer, &first, &second].map(|client| client.served.is_finished());
    assert_eq!(closed, [false, true, false]);
    second.stream.write_all(&request[800_000..]).await.unwrap();
    assert_eq!(second.send(&[]).await, [1]);
}

#[tokio::test(start_paused = true)]
async fn slow_senders_wait_for_memory_in_turn_and_one_that_trickles_is_closed() {
    let limits = limits();
    let senders = [100, 20_000, 20_000, 20_000, 20_000].map(|piece_bytes| {
        let mut client = Client::within(&limits);
        tokio::spawn(async move {
            for piece in padded(b'r', 1, 900_000).chunks(piece_bytes) {
                client.stream.write_all(piece).await.ok()?;
                pass(100).await;
            }
            client.stream.read_u32().await.ok()
        })
    });
    for (at, sender) in senders.into_iter().enumerate() {
        assert_eq!(sender.await.unwrap().is_some(), at > 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_parked_request_cannot_keep_memory_from_others() {
    let limits = limits();
    let [mut parked, mut healthy] = [(); 2].map(|()| Client::within(&limits));
    for (client, kind) in [(&mut parked, PARKED), (&mut healthy, b'r')] {
        let request = padded(kind, 1, 3 * MIB);
        client.stream.write_all(&request).await.unwrap();
        assert_eq!(client.send(&[]).await, [1]);
    }
    assert!(parked.served.is_finished());
}

#[tokio::test(start_paused = true)]
async fn unread_replies_are_bounded_and_do_not_crowd_the_node_for_long() {
    let limits = limits();
    let mut clients = [(); 10].map(|()| Client::within(&limits));
    for client in &mut clients {
        client.send(&[(LONG_READ, 1)]).await;
        assert!(limits.replies.used() < 4 * MIB);
    }
    pass(10_000).await;
    let open = clients.iter().filter(|client| !client.served.is_finished());
    assert_eq!(open.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_connection_is_answered_at_once_and_then_not_read() {
    let mut client = Client::connect();
    assert_eq!(client.send(&[(THROTTLED, 1), (b'r', 2)]).await, [1]);
    assert_eq!(client.stream.read(&mut [0; 64]).await.unwrap(), 10);
    pass(59_000).await;
    assert_eq!(client.send(&[]).await, [1]);
    pass(1000).await;
    assert_eq!(client.send(&[]).await, [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_connection_ends_with_its_client_or_when_its_slot_is_needed() {
    let limits = limits();
    let (mut leaving, mut staying) = (Client::within(&limits), Client::within(&limits));
    leaving.send(&[(THROTTLED, 1)]).await;
    leaving.stream.shutdown().await.unwrap();
    staying.send(&[(THROTTLED, 1)]).await;
    pass(1000).await;
    assert!(leaving.served.is_finished() && !staying.served.is_finished());
    let all = tokio::time::timeout(Duration::from_secs(1), limits.connections.claim(100));
    assert!(all.await.is_ok() && staying.stop.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_stranger_has_little_time_however_busy_it_keeps() {
    struct Locked;
    impl Handler for Locked {
        type Session = Standing;

        fn open(&self, _: Peer) -> Standing {
            Standing::Stranger
        }

        fn standing(&self, standing: &Standing) -> Standing {
            *standing
        }

        fn muted_until(&self, _: &Standing) -> Option<Instant> {
            None
        }

        fn lane(&self, _: &[u8]) -> Option<Lane> {
            None
        }

        async fn handle(&self, standing: &mut Standing, request: Bytes) -> Reply {
            if request[0] == WRITE {
                *standing = Standing::Known;
            }
            answer(0)
        }
    }
    for (kind, want) in [(b'r', 4), (WRITE, 10)] {
        let (limits, stop) = (limits(), CancellationToken::new());
        let mut slot = limits.connections.try_lease(1).unwrap();
        let (mut stream, theirs) = tokio::io::duplex(1 << 16);
        let ask = async move {
            let mut answered = 0;
            while answered < 10 && stream.write_all(&padded(kind, 0, 2)).await.is_ok() {
                answered += 1;
                pass(3000).await;
            }
            answered
        };
        let serve = serve_connection(&Locked, theirs, peer(), &limits, &mut slot, &stop);
        assert_eq!(tokio::join!(ask, serve).0, want);
    }
}
