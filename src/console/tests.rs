use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use super::connections::CONNECTIONS_MAX;
use super::*;
use crate::config::Settings;
use crate::security::tls::Connector;
use crate::security::tls::tests::Certificates;

#[derive(Default)]
struct FakeNode {
    ready: AtomicBool,
}

impl Status for FakeNode {
    fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    async fn scrape(&self) -> String {
        "klamm_up 1\n".into()
    }
}

struct Port {
    address: SocketAddr,
    node: Arc<FakeNode>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Port {
    async fn open() -> Self {
        Self::with(None, Lock::default()).await
    }

    async fn with(tls: Option<Arc<Acceptor>>, lock: Lock) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (node, stop) = (Arc::new(FakeNode::default()), CancellationToken::new());
        let task = tokio::spawn(serve(
            listener,
            tls,
            Arc::new(lock),
            Arc::new(
                Console::new(
                    &Settings::from_pairs([("node.id", "1")]).unwrap().security,
                    address.ip(),
                )
                .unwrap(),
            ),
            Arc::clone(&node),
            stop.clone(),
        ));
        Self {
            address,
            node,
            stop,
            task,
        }
    }

    async fn send(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream
    }

    async fn get(&self, path: &str) -> String {
        until_closed(
            self.send(&format!("GET {path} HTTP/1.1\r\nhost: test\r\n\r\n"))
                .await,
        )
        .await
    }
}

async fn until_closed(mut stream: impl AsyncRead + Unpin) -> String {
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    response
}

#[tokio::test]
async fn each_path_answers() {
    let port = Port::open().await;
    for (path, status, text) in [
        ("/", 200, "href=\"metrics\""),
        ("/healthz", 200, "\r\n\r\nok\n"),
        ("/metrics", 200, "\r\n\r\nklamm_up 1\n"),
        ("/metrics", 200, "content-type: text/plain; version=0.0.4"),
        ("/", 200, "content-security-policy: default-src 'none'"),
        ("/assets/main.js", 200, "content-type: text/javascript"),
        ("/assets/../lib.rs", 404, "Not Found"),
        ("/api/topics", 405, "allow: POST"),
        ("/missing", 404, "Not Found"),
    ] {
        let response = port.get(path).await;
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status}")),
            "{path}: {response}"
        );
        assert!(response.contains(text), "{path}: {response}");
    }
}

#[tokio::test]
async fn readiness_follows_the_node() {
    let port = Port::open().await;
    assert!(port.get("/readyz").await.starts_with("HTTP/1.1 503"));
    port.node.ready.store(true, Ordering::Relaxed);
    assert!(port.get("/readyz").await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn a_client_that_closes_its_sending_side_is_answered() {
    let port = Port::open().await;
    let mut stream = port.send("GET /healthz HTTP/1.0\r\n\r\n").await;
    stream.shutdown().await.unwrap();
    assert!(until_closed(stream).await.ends_with("ok\n"));
}

#[tokio::test]
async fn what_is_not_http_is_refused() {
    let port = Port::open().await;
    let kafka_frame = port.send("\0\0\0\x0a\0\x12\0\0\0\0\0\x01\0\0").await;
    assert!(until_closed(kafka_frame).await.starts_with("HTTP/1.1 400"));
}

#[tokio::test(start_paused = true)]
async fn a_silent_connection_is_closed() {
    let port = Port::open().await;
    assert_eq!(until_closed(port.send("").await).await, "");
}

#[tokio::test]
async fn the_oldest_idle_connection_makes_way_for_a_health_check() {
    let port = Port::open().await;
    let mut idle = Vec::new();
    for _ in 0..CONNECTIONS_MAX {
        idle.push(port.send("").await);
    }
    assert!(port.get("/healthz").await.ends_with("ok\n"));
    assert_eq!(until_closed(idle.remove(0)).await, "");

    let mut second_oldest = idle.remove(0);
    second_oldest
        .write_all(b"GET /healthz HTTP/1.0\r\n\r\n")
        .await
        .unwrap();
    assert!(until_closed(second_oldest).await.ends_with("ok\n"));
}

#[tokio::test]
async fn stopping_closes_open_connections() {
    let port = Port::open().await;
    let idle = port.send("").await;
    // Connections are accepted in order, so the idle one has been.
    port.get("/healthz").await;
    port.stop.cancel();
    port.task.await.unwrap();
    assert_eq!(until_closed(idle).await, "");
    assert_eq!(Arc::strong_count(&port.node), 1);
}

#[tokio::test]
async fn with_tls_and_a_token_only_the_health_checks_need_neither() {
    let made = Certificates::new(&["a"]);
    let tls = made.acceptor(&[("ssl.keystore.location", "@a.key,@a.crt")]);
    let settings = Settings::from_pairs([("klamm.http.token", "right")]).unwrap();
    let port = Port::with(Some(tls.unwrap()), Lock::new(&settings.security).unwrap()).await;
    let connector = Connector::new(&made.trusting("a")).unwrap();
    for (path, has_tls, token, status) in [
        ("/healthz", false, "", 200),
        ("/healthz", true, "", 200),
        ("/readyz", false, "", 503),
        ("/metrics", true, "right", 200),
        ("/metrics", false, "right", 400),
        ("/metrics", true, "wrong", 401),
        ("/metrics", true, "", 401),
        ("/", true, "", 200),
        ("/", false, "", 400),
        ("/missing", true, "", 401),
    ] {
        let request = format!("GET {path} HTTP/1.1\r\nauthorization: Bearer {token}\r\n\r\n");
        let response = if has_tls {
            let mut stream = connector
                .connect("localhost", port.send("").await)
                .await
                .unwrap();
            stream.write_all(request.as_bytes()).await.unwrap();
            until_closed(stream).await
        } else {
            until_closed(port.send(&request).await).await
        };
        let wanted = format!("HTTP/1.1 {status}");
        assert!(response.starts_with(&wanted), "{request}{response}");
    }
}

#[test]
fn every_asset_is_built_in() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src/console/assets");
    let (mut unseen, mut found) = (vec![root.clone()], Vec::new());
    while let Some(path) = unseen.pop() {
        match path.read_dir() {
            Ok(entries) => unseen.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => found.push(path.strip_prefix(&root).unwrap().display().to_string()),
        }
    }
    found.retain(|path| path != "types.d.ts");
    found.sort();
    assert_eq!(found, Vec::from_iter(assets::FILES.iter().map(|it| it.0)));
}

#[test]
fn the_console_is_open_only_on_loopback_and_without_any_lock() {
    let (loopback, any) = ("127.0.0.1", "0.0.0.0");
    let nothing = ("num.partitions", "1");
    for (address, setting, asks_for, is_logged) in [
        (loopback, nothing, "nothing", false),
        ("::1", nothing, "nothing", false),
        (any, nothing, "token", true),
        ("::", nothing, "token", true),
        ("192.0.2.1", nothing, "token", true),
        (loopback, ("klamm.http.token", "t"), "token", true),
        (loopback, ("klamm.console.token", "t"), "token", false),
        (any, ("klamm.console.token", "t"), "token", false),
        (any, ("listeners", "SASL_PLAINTEXT://:0"), "password", false),
    ] {
        let settings = Settings::from_pairs([setting]).unwrap();
        let gate = gate::Gate::new(&settings.security, address.parse().unwrap()).unwrap();
        let got = (gate.asks_for(), gate.made_up_token().is_some());
        assert_eq!(got, (asks_for, is_logged), "{address} {setting:?}");
    }
    let both = [
        ("listeners", "SASL_PLAINTEXT://:0"),
        ("klamm.console.token", "t"),
    ];
    assert!(Settings::from_pairs(both).is_err());
}
