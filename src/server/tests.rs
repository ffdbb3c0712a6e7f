use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::*;

const WRITE: u8 = b'w';
const SILENT_WRITE: u8 = b's';
const PARKED: u8 = b'p';
const BAD: u8 = b'!';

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
    type Session = ();

    fn open(&self, _: Peer) {}

    fn lane(&self, request: &[u8]) -> Option<Lane> {
        matches!(request[0], WRITE | SILENT_WRITE).then_some(Lane(0))
    }

    async fn handle(&self, _: &mut (), request: Bytes) -> Reply {
        let (kind, number) = (request[0], request[1]);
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
            _ => answer(number),
        }
    }
}

struct Client {
    script: Arc<Script>,
    stream: DuplexStream,
    stop: CancellationToken,
    served: JoinHandle<()>,
}

impl Client {
    fn connect() -> Self {
        let script = Arc::new(Script {
            started: Mutex::default(),
            committed: watch::Sender::new(0),
        });
        let (stream, theirs) = tokio::io::duplex(1 << 16);
        let address = "127.0.0.1:1".parse().unwrap();
        let peer = Peer {
            listener: "TEST".into(),
            remote: address,
            local: address,
        };
        let limits = Limits {
            request_bytes: 1 << 20,
            connections: 1,
            idle: Some(Duration::from_secs(600)),
        };
        let stop = CancellationToken::new();
        let (handler, token) = (script.clone(), stop.clone());
        let serve = async move { serve_connection(&*handler, theirs, peer, limits, token).await };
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
        tokio::time::sleep(Duration::from_millis(1)).await;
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
    for length in [-1, (1 << 20) + 1, i32::MAX] {
        let mut client = Client::connect();
        client.stream.write_i32(length).await.unwrap();
        client.send(&[]).await;
        assert!(client.served.is_finished(), "{length}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_request_arrives_whole_in_any_pieces() {
    let mut client = Client::connect();
    let mut frame = 300_000_i32.to_be_bytes().to_vec();
    frame.extend([b'r', 7]);
    frame.resize(4 + 300_000, 0);
    for piece in frame.repeat(3).chunks(7001) {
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
