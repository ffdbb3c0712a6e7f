//! `docs/limits.md`, against a process with 1,024 descriptors and the budget that a container of
//! 128 MiB gives. Each test ends by checking that it never took more than that.
#![cfg(target_os = "linux")]

mod coordinators;

use std::io::{BufRead, BufReader, ErrorKind};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{ApiVersionsRequest, FetchRequest, MetadataRequest};
use klamm::types::{ErrorCode, ProducerId};

use super::fetch::fetch;
use super::*;

const MIB: usize = 1 << 20;
const CROWD: usize = 1000;

struct Broker {
    process: Child,
    address: SocketAddr,
}

impl Broker {
    fn start(settings: &[&str]) -> Self {
        klamm::env::machine::raise_open_files_max();
        let script = "ulimit -n 1024 && exec \"$0\" serve --ephemeral --log-format json \
                      --listen 127.0.0.1:0 --http 127.0.0.1:0 --set klamm.memory.bytes=64MiB \"$@\"";
        let mut process = Command::new("/bin/sh")
            .env_clear()
            .args(["-c", script, env!("CARGO_BIN_EXE_klamm")])
            .args(settings.iter().flat_map(|setting| ["--set", setting]))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let first: serde_json::Value =
            serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        thread::spawn(|| lines.map_while(Result::ok).count());
        let address = first["kafka"].as_str().unwrap().parse().unwrap();
        Self { process, address }
    }

    /// `None` if the connection is refused.
    fn try_connect(&self) -> Option<Wire> {
        let mut wire = Wire::at(self.address);
        let hello = encode(0, &ApiVersionsRequest::default());
        wire.0.write_all(&hello).ok()?;
        wire.frame().map(|_| wire)
    }

    /// Tries again, as clients do.
    fn connect(&self) -> Wire {
        let mut attempts = (0..1200).map(|attempt| {
            thread::sleep(Duration::from_millis(attempt.min(1) * 50));
            self.try_connect()
        });
        attempts.find_map(|wire| wire).expect("always refused")
    }

    fn check_memory(&self) {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()));
        let status = status.unwrap();
        let field = |name| -> usize {
            let value = status.split(name).nth(1).expect("it has ended");
            value.split_whitespace().next().unwrap().parse().unwrap()
        };
        // Without its code, which is 50 MiB in a debug build and a quarter of that in a release.
        let kib = field("VmHWM:") - field("RssFile:");
        println!("{}: {} MiB", thread::current().name().unwrap(), kib >> 10);
        assert!(kib << 10 < 100 * MIB, "{kib} KiB");
    }

    /// Runs `work` beside a crowd of which each sends one of `inputs`, and reads nothing.
    fn beside_crowd(&self, inputs: &[&[u8]], work: impl FnOnce()) {
        let connect = |input| {
            let stream = TcpStream::connect(self.address).unwrap();
            stream.set_nonblocking(true).unwrap();
            // Or the test's own sockets would take gigabytes.
            klamm::env::machine::limit_unsent(&stream, 128 << 10);
            (stream, input)
        };
        let mut crowd: Vec<_> = (inputs.iter().copied().cycle().take(CROWD).map(connect)).collect();
        let mut send = || {
            crowd.retain_mut(|(stream, rest)| match stream.write(rest) {
                Ok(sent) => rest.split_off(..sent).is_some(),
                Err(error) => error.kind() == ErrorKind::WouldBlock,
            });
        };
        send();
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    send();
                    thread::sleep(Duration::from_millis(20));
                }
            });
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            done.store(true, Relaxed);
            outcome.unwrap();
        });
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        // It removes its data on the way out.
        let pid = rustix::process::Pid::from_child(&self.process);
        let _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
        let _ = self.process.wait();
    }
}

fn one_record(codec: Codec, bytes: usize) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    builder.push(Timestamp(1), None, Some(&vec![0; bytes]), &[]);
    builder.finish().bytes().clone()
}

/// Writes batches of 500 KB over one connection, and reads each back.
fn round_trips(broker: &Broker, name: &str, count: i64) {
    let mut wire = broker.connect();
    let topic = wire.create(name, 1, &[]);
    let records = one_record(Codec::None, 500_000);
    for offset in 0..count {
        let written = wire.produce(13, &topic.produce(0, records.clone()));
        assert_eq!((written.error_code, written.base_offset), (0, offset));
        let read = wire.call(13, &fetch(&topic, &[(0, offset)]));
        let read = read.responses[0].partitions[0].records.as_ref().unwrap();
        assert_eq!(read[16..], records[16..]);
    }
}

#[test]
fn a_thousand_clients_that_stall_mid_request_leave_room_for_others() {
    let broker = Broker::start(&[]);
    let inputs = [
        (15 * MIB, 0),
        (15 * MIB, 14 * MIB),
        (MIB, MIB - 1),
        (60_000, 59_000),
    ]
    .map(|(length, sent)| [&(length as u32).to_be_bytes()[..], &vec![0; sent]].concat());
    let inputs = inputs.each_ref().map(Vec::as_slice);
    broker.beside_crowd(&inputs, || round_trips(&broker, "healthy", 10));
    broker.check_memory();
}

#[test]
fn a_thousand_clients_that_never_read_leave_room_for_others() {
    let broker = Broker::start(&[]);
    let mut wire = broker.connect();
    let topic = wire.create("backlog", 32, &[]);
    wire.create("wide", 10_000, &[]);
    let records = one_record(Codec::None, 100_000);
    for index in (0..32).cycle().take(320) {
        let request = topic.produce(index, records.clone());
        assert_eq!(wire.produce(13, &request).error_code, 0);
    }
    let everything = fetch(&topic, &Vec::from_iter((0..32).map(|index| (index, 0))));
    let fetches = encode(13, &everything).repeat(8);
    let metadata = encode(12, &MetadataRequest::default().with_topics(None)).repeat(2);
    let mut inputs = vec![&fetches[..]; 49];
    inputs.push(&metadata);
    broker.beside_crowd(&inputs, || round_trips(&broker, "healthy", 10));
    broker.check_memory();
}

#[test]
fn producers_that_outrun_memory_are_held_back_and_lose_nothing() {
    let broker = &Broker::start(&[]);
    thread::scope(|scope| {
        for client in 0..100 {
            scope.spawn(move || round_trips(broker, &format!("t{client}"), 4));
        }
    });
    broker.check_memory();
}

#[test]
fn what_is_too_large_is_refused_and_the_largest_allowed_is_served() {
    let broker = Broker::start(&[]);
    let mut wire = broker.connect();
    let usual = wire.create("usual", 1, &[]);
    let roomy = wire.create("roomy", 1, &[("max.message.bytes", "100000000")]);
    let too_large = ErrorCode::MessageTooLarge.code();
    for (topic, codec, bytes, want) in [
        (&usual, Codec::None, MIB + 1, too_large),
        (&usual, Codec::Zstd, 16 * MIB, too_large),
        (&usual, Codec::Zstd, 16 * MIB - 100, 0),
        (&roomy, Codec::None, 16 * MIB - 1000, 0),
    ] {
        let request = topic.produce(0, one_record(codec, bytes));
        assert_eq!(wire.produce(13, &request).error_code, want, "{bytes}");
    }

    let asking = |count| {
        let topic = MetadataRequestTopic::default().with_name(Some(usual.name.clone()));
        MetadataRequest::default().with_topics(Some(vec![topic; count]))
    };
    assert_eq!(wire.call(1, &asking(60_000)).topics.len(), 1);
    let frame = (16 * MIB as u32 + 1).to_be_bytes();
    for input in [&frame[..], &encode(1, &asking(131_073))] {
        let mut wire = broker.connect();
        wire.0.write_all(input).unwrap();
        assert_eq!(wire.frame(), None);
    }
    broker.check_memory();
}

#[test]
fn partitions_sessions_and_parked_fetches_follow_the_budget() {
    let broker = Broker::start(&[]);
    let mut wire = broker.connect();
    let topic = wire.create("wide", 32_768, &[]);
    let one_more = CreatableTopic::default()
        .with_name(TopicName("more".into()))
        .with_num_partitions(1)
        .with_replication_factor(1);
    let refused = wire.call(
        7,
        &CreateTopicsRequest::default().with_topics(vec![one_more]),
    );
    assert_eq!(
        refused.topics[0].error_code,
        ErrorCode::PolicyViolation.code()
    );

    // Four of these fit in the 65,536 partitions that sessions and parked fetches each have.
    let wide = fetch(&topic, &Vec::from_iter((0..14_000).map(|index| (index, 0))));
    let opening = wide.clone().with_session_epoch(0);
    let kept = [(); 5].map(|()| wire.call(13, &opening).session_id != 0);
    assert_eq!(kept, [true, true, true, true, false]);

    let waiting = &wide.with_max_wait_ms(i32::MAX);
    let (answered, answers) = std::sync::mpsc::channel();
    thread::scope(|scope| {
        for _ in 0..5 {
            let (mut wire, answered) = (broker.connect(), answered.clone());
            scope.spawn(move || {
                wire.send(13, waiting);
                let response = wire.receive::<FetchRequest>(13);
                let _ = answered.send(response.responses[0].partitions[0].high_watermark);
            });
        }
        let next = || answers.recv_timeout(Duration::from_secs(60)).unwrap();
        assert_eq!(next(), 0);
        wire.append(&topic, 0, &[1]);
        assert_eq!([(); 4].map(|()| next()), [1; 4]);
    });
    broker.check_memory();
}

#[test]
fn producers_over_all_partitions_follow_the_budget() {
    let broker = Broker::start(&[]);
    let mut wire = broker.connect();
    let topic = wire.create("wide", 512, &[]);
    let mut write_everywhere = |id, sequence| {
        let mut builder = BatchBuilder::new(Codec::None).producer(ProducerId(id), 0, sequence);
        builder.push(Timestamp(1), None, None, &[]);
        let mut request = topic.produce(0, builder.finish().bytes().clone());
        let partitions = &mut request.topic_data[0].partition_data;
        let first = partitions.remove(0);
        partitions.extend((0..512).map(|index| first.clone().with_index(index)));
        let answers = wire
            .call(13, &request)
            .responses
            .remove(0)
            .partition_responses;
        let mut codes = Vec::from_iter(answers.iter().map(|answer| answer.error_code));
        codes.dedup();
        codes
    };
    for id in 0..65_536 / 512 {
        assert_eq!(write_everywhere(id, 0), [0]);
    }
    assert_eq!(
        write_everywhere(1000, 0),
        [ErrorCode::PolicyViolation.code()]
    );
    assert_eq!(write_everywhere(0, 1), [0]);
    broker.check_memory();
}

#[test]
fn a_connection_past_the_limit_is_refused_unless_another_has_stalled() {
    let broker = Broker::start(&["max.connections=2"]);
    let [mut stalled, mut idle] = [(); 2].map(|()| broker.connect());
    assert!(broker.try_connect().is_none());
    stalled.0.write_all(&[0, 0]).unwrap();
    broker.connect();
    assert_eq!(stalled.frame(), None);
    assert_eq!(idle.call(0, &ApiVersionsRequest::default()).error_code, 0);
    broker.check_memory();
}
