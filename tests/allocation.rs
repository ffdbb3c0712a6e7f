//! What reading a client's bytes may take from the heap. A test binary of its own, because it
//! replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::Write;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use flate2::Compression;
use flate2::write::GzEncoder;
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use klamm::config::Settings;
use klamm::coordinator::group::classic::{Identity, Join};
use klamm::coordinator::group::consumer::Heartbeat;
use klamm::coordinator::group::{self, GroupShard, Share};
use klamm::coordinator::runtime::{Records, Step};
use klamm::metrics::Metrics;
use klamm::protocol;
use klamm::record::{self, BatchBuilder, HEADER_BYTES, Rules};
use klamm::types::{Codec, ErrorCode, Timestamp};

const NOW: Timestamp = Timestamp(1_700_000_000_000);
const MIB: isize = 1 << 20;

/// With these, a batch may unpack to 16 MiB.
const RULES: Rules = Rules {
    max_bytes: 256 << 10,
    memory_bytes: usize::MAX,
    compression: None,
    log_append_time: false,
    timestamp_before_max: Duration::MAX,
    timestamp_after_max: Duration::MAX,
    require_keys: true,
    zstd_allowed: true,
};

#[derive(Clone, Copy, Debug)]
struct Usage {
    allocations: usize,
    held_bytes: isize,
    peak_bytes: isize,
}

const UNUSED: Usage = Usage {
    allocations: 0,
    held_bytes: 0,
    peak_bytes: 0,
};

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(UNUSED) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system allocator unchanged, and counting does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller upholds the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn count(bytes: isize) {
    let mut usage = USAGE.get();
    usage.allocations += usize::from(bytes > 0);
    usage.held_bytes += bytes;
    usage.peak_bytes = usage.peak_bytes.max(usage.held_bytes);
    USAGE.set(usage);
}

fn measure(work: impl FnOnce()) -> Usage {
    USAGE.set(UNUSED);
    work();
    USAGE.get()
}

fn batch(codec: Codec, records: usize) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for _ in 0..records {
        builder.push(NOW, Some(b"key"), Some(&[7; 100]), &[]);
    }
    builder.finish().bytes().clone()
}

/// A batch with a sound header and CRC around `payload`.
fn disguised(codec: Codec, payload: &[u8]) -> Bytes {
    let mut bytes = [&batch(codec, 1)[..HEADER_BYTES], payload].concat();
    let length = bytes.len() as i32 - 12;
    bytes[8..12].copy_from_slice(&length.to_be_bytes());
    let crc = crc32c::crc32c(&bytes[21..]);
    bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    bytes.into()
}

#[test]
fn validation_allocates_nothing_once_a_thread_is_warm() {
    // gzip is the exception: its decoder is made anew for each batch.
    for codec in [Codec::None, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
        let bytes = batch(codec, 1000);
        let validate = || drop(record::validate(Some(bytes.clone()), &RULES, NOW).unwrap());
        validate();
        assert_eq!(measure(validate).allocations, 0, "{codec:?}");
    }
}

#[test]
fn decompression_bombs_stop_at_the_limit_and_leave_no_memory_behind() {
    let zeros = vec![0; 64 << 10];
    let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
    gzip.write_all(&zeros).unwrap();
    let lz4 = {
        let block = lz4_flex::block::compress(&zeros);
        let block = [&(block.len() as u32).to_le_bytes()[..], &block].concat();
        [
            b"\x04\x22\x4d\x18\x60\x40\x82",
            &block.repeat(800)[..],
            &[0; 4],
        ]
        .concat()
    };
    // One frame of 8 GiB, in blocks that each repeat a byte 128 Ki times.
    let zstd = [
        b"\x28\xb5\x2f\xfd\x00\x58",
        &[2, 0, 0x10, 0].repeat(65_000)[..],
        &[1, 0, 0],
    ]
    .concat();
    for (codec, payload, want) in [
        (
            Codec::Gzip,
            gzip.finish().unwrap().repeat(2000),
            ErrorCode::MessageTooLarge,
        ),
        (Codec::Lz4, lz4, ErrorCode::MessageTooLarge),
        (Codec::Zstd, zstd, ErrorCode::MessageTooLarge),
        // Snappy cannot expand that far, but it can declare 4 GiB.
        (
            Codec::Snappy,
            vec![0xff, 0xff, 0xff, 0xff, 0x0f],
            ErrorCode::InvalidRecord,
        ),
    ] {
        let bytes = disguised(codec, &payload);
        assert!(bytes.len() <= RULES.max_bytes, "{codec:?}");
        let usage = measure(|| {
            let invalid = record::validate(Some(bytes.clone()), &RULES, NOW).unwrap_err();
            assert_eq!(invalid.refusal.code, want, "{codec:?}");
        });
        // The buffer at its limit, and the half-sized one that it grew from.
        assert!(usage.peak_bytes < 25 * MIB, "{codec:?}: {usage:?}");
        assert!(usage.held_bytes < MIB, "{codec:?}: {usage:?}");
    }
}

#[test]
fn a_list_that_claims_an_item_for_each_byte_reserves_nothing() {
    let mut body = Vec::new();
    // No transactional id, acks and time-out, then the count of topics.
    body.put_slice(&[0xff, 0xff, 0, 1, 0, 0, 0, 0]);
    body.put_i32(20 << 20);
    body.put_bytes(0, 20 << 20);
    let mut body = Bytes::from(body);
    let usage = measure(|| assert!(protocol::decode::<ProduceRequest>(&mut body, 3).is_err()));
    assert!(usage.peak_bytes < MIB, "{usage:?}");
}

#[test]
fn a_response_takes_one_allocation() {
    let response = ProduceResponse::default().with_responses(vec![Default::default(); 50]);
    let usage = measure(|| drop(protocol::encode_response(1, 13, &response).unwrap()));
    assert_eq!(usage.allocations, 1);
}

#[test]
fn a_group_that_has_emptied_keeps_no_memory_for_members() {
    const GROUPS: isize = 100;
    fn identity(member_id: &str) -> Identity<'_> {
        Identity {
            member_id,
            instance_id: None,
        }
    }
    let classic = Join {
        identity: identity(""),
        client_id: "a",
        client_host: Ipv4Addr::LOCALHOST.into(),
        session_timeout: Duration::from_secs(30),
        rebalance_timeout: Duration::from_secs(30),
        protocol_type: "consumer",
        protocols: vec![("range", &[][..])],
        accepts_member_id: false,
        can_skip_assignment: false,
        nonce: uuid::Uuid::nil(),
    };
    let member_id = format!("a-{}", classic.nonce);
    let consumer = Heartbeat {
        identity: identity(&member_id),
        epoch: Heartbeat::JOIN,
        client_id: "a",
        client_host: classic.client_host,
        rack: None,
        rebalance_timeout: Some(classic.rebalance_timeout),
        topics: Some(vec!["t"]),
        pattern: None,
        assignor: None,
        owned: Some(Share::default()),
    };
    for is_classic in [true, false] {
        let rules = group::Rules::new(&Arc::new(Settings::default()));
        let mut shard = GroupShard::new(rules, Metrics::new().groups);
        let usage = measure(|| {
            let step = &mut Step {
                now: klamm::env::monotonic(),
                timestamp: NOW,
                records: &mut Records::default(),
            };
            for id in (0..GROUPS).map(|number| number.to_string()) {
                match is_classic {
                    true => drop(shard.join(&id, &classic, step).unwrap()),
                    false => drop(shard.consumer_heartbeat(&id, &consumer, step).unwrap()),
                }
                assert_eq!(
                    shard.leave(&id, &[identity(&member_id)], step),
                    Ok(vec![Ok(())])
                );
            }
        });
        assert_eq!(shard.list().count() as isize, GROUPS);
        assert!(
            usage.held_bytes < GROUPS * 1536,
            "classic: {is_classic}, {usage:?}"
        );
    }
}
