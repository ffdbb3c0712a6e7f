use kafka_protocol::messages::{
    ApiVersionsResponse, FindCoordinatorRequest, HeartbeatRequest, HeartbeatResponse,
    LeaveGroupRequest, ProduceRequest,
};
use tokio::net::{TcpListener, TcpStream};

use super::*;

const LIMIT: Duration = Duration::from_secs(60);

/// The far end of a connection, which a test plays by hand.
struct Broker(TcpStream);

impl Broker {
    /// Reads a request, and returns its version and correlation id.
    async fn read(&mut self) -> (i16, i32) {
        let mut frame = vec![0; self.0.read_u32().await.unwrap() as usize];
        self.0.read_exact(&mut frame).await.unwrap();
        let mut header = &frame[2..];
        (header.get_i16(), header.get_i32())
    }

    /// Answers a heartbeat, with a throttle time to know the reply by.
    async fn answer(&mut self, (version, id): (i16, i32), mark: i32) {
        let reply = HeartbeatResponse::default().with_throttle_time_ms(mark);
        let mut frame = protocol::encode_response(id, version, &reply).unwrap();
        self.0.write_all_buf(&mut frame).await.unwrap();
    }
}

async fn connected() -> (Connection, Broker) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let greet = async {
        let mut broker = Broker(listener.accept().await.unwrap().0);
        let (version, id) = broker.read().await;
        let served = [
            (ApiKey::Heartbeat, 0, 3),
            (ApiKey::FindCoordinator, 0, 99),
            (ApiKey::LeaveGroup, 3, 5),
        ];
        let served = served.map(|(key, min, max)| {
            ApiVersion::default()
                .with_api_key(key as i16)
                .with_min_version(min)
                .with_max_version(max)
        });
        let reply = ApiVersionsResponse::default().with_api_keys(served.into());
        let mut frame = protocol::encode_response(id, version, &reply).unwrap();
        broker.0.write_all_buf(&mut frame).await.unwrap();
        broker
    };
    let (connection, broker) =
        tokio::join!(Connection::open(&address, Arc::default(), LIMIT), greet);
    (connection.unwrap(), broker)
}

async fn send(connection: &mut Connection, held: Duration) {
    let request = HeartbeatRequest::default();
    connection.send(&request, held).await.unwrap();
}

async fn receive(connection: &mut Connection) -> std::result::Result<i32, String> {
    let reply = connection.receive::<HeartbeatRequest>().await;
    reply.map(|r| r.throttle_time_ms).map_err(|e| e.kind())
}

#[tokio::test]
async fn it_speaks_the_newest_version_that_both_know() {
    let (connection, _broker) = connected().await;
    assert_eq!(connection.version::<HeartbeatRequest>().unwrap(), 3);
    assert_eq!(connection.version::<FindCoordinatorRequest>().unwrap(), 3);
    assert!(connection.version::<LeaveGroupRequest>().is_err());
    assert!(connection.version::<ProduceRequest>().is_err());
}

#[tokio::test]
async fn requests_go_ahead_of_their_replies() {
    let (mut connection, mut broker) = connected().await;
    let mut requests = Vec::new();
    for _ in 0..3 {
        send(&mut connection, Duration::ZERO).await;
        requests.push(broker.read().await);
    }
    for (mark, request) in (0..).zip(requests) {
        broker.answer(request, mark).await;
    }
    for mark in 0..3 {
        assert_eq!(receive(&mut connection).await, Ok(mark));
    }
    assert_eq!(connection.in_flight(), 0);
}

#[tokio::test]
async fn each_request_has_a_deadline_of_its_own() {
    let (mut connection, mut broker) = connected().await;
    tokio::time::pause();
    send(&mut connection, 10 * LIMIT).await;
    let request = broker.read().await;
    assert!(timeout(5 * LIMIT, receive(&mut connection)).await.is_err());
    tokio::time::resume();
    broker.answer(request, 7).await;
    assert_eq!(receive(&mut connection).await, Ok(7));

    tokio::time::pause();
    send(&mut connection, Duration::ZERO).await;
    let outcome = timeout(2 * LIMIT, receive(&mut connection)).await;
    assert_eq!(outcome, Ok(Err("TimedOut".into())));
}

#[tokio::test]
async fn a_bad_reply_is_an_error() {
    for (reply, kind) in [
        (&b"HTTP/1.1 400 Bad Request\r\n"[..], "MalformedReply"),
        (b"\xff\xff\xff\xff", "MalformedReply"),
        (b"\0\0\0\x02ab", "MalformedReply"),
        (b"\0\0\0\x0a\0\0\0\x09\0\0\0\0\0\0", "MalformedReply"),
        (b"\0\0\0\x0a\0\0", "Disconnected"),
    ] {
        let (mut connection, mut broker) = connected().await;
        send(&mut connection, Duration::ZERO).await;
        broker.read().await;
        broker.0.write_all(reply).await.unwrap();
        drop(broker);
        assert_eq!(
            receive(&mut connection).await,
            Err(kind.into()),
            "{reply:?}"
        );
    }
}

#[tokio::test]
async fn a_throttle_time_holds_back_the_next_request_and_excuses_those_under_way() {
    let (mut connection, mut broker) = connected().await;
    send(&mut connection, Duration::ZERO).await;
    send(&mut connection, Duration::ZERO).await;
    let (first, throttle) = (broker.read().await, 10 * LIMIT);
    broker.answer(first, throttle.as_millis() as i32).await;
    receive(&mut connection).await.unwrap();

    tokio::time::pause();
    assert!(timeout(4 * LIMIT, receive(&mut connection)).await.is_err());
    assert!(
        timeout(4 * LIMIT, send(&mut connection, Duration::ZERO))
            .await
            .is_err()
    );
    assert!(
        timeout(4 * LIMIT, send(&mut connection, Duration::ZERO))
            .await
            .is_ok()
    );
}
