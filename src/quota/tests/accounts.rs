//! Connections under quotas, on a clock that moves only when they wait.

use std::net::IpAddr;

use bytes::Bytes;
use tokio::time::{advance, sleep};

use super::*;
use crate::metadata::EntityType::{ClientId, Ip, User};
use crate::metadata::QuotaKey::*;
use crate::metadata::{EntityType, QuotaEntity, QuotaValue, Record};
use crate::quota::clients::METERS_MAX;
use crate::record::{BatchBuilder, RecordHeader, weigh};
use crate::storage::Records;
use crate::types::{Codec, Principal, Timestamp};

type Names<'a> = &'a [(EntityType, Option<&'a str>)];

const ANYONE: Names = &[(User, None)];

fn entity(names: Names) -> QuotaEntity {
    QuotaEntity(
        names
            .iter()
            .map(|(kind, name)| (*kind, name.map(Arc::from)))
            .collect(),
    )
}

fn set(throttles: &Throttles, quotas: &[(Names, QuotaKey, f64)], settings: &[(&str, &str)]) {
    let mut image = Image::default();
    for (names, key, value) in quotas {
        let (entity, values) = (entity(names), [(*key, QuotaValue::new(*value))].into());
        image.replay(&Record::SetQuotas { entity, values });
    }
    let settings = Settings::from_pairs(settings.iter().copied()).unwrap();
    throttles.follow(&image, &settings, monotonic());
}

fn limited(quotas: &[(Names, QuotaKey, f64)], settings: &[(&str, &str)]) -> Arc<Throttles> {
    let throttles = Arc::default();
    set(&throttles, quotas, settings);
    throttles
}

fn connect(throttles: &Arc<Throttles>, client_id: &str) -> Account {
    let mut account = Account::default();
    account.refresh(throttles, &Principal::anonymous(), client_id);
    account
}

fn produce(account: &Account, bytes: u64) -> i32 {
    account.charge(Flow::Produce, bytes, Weight::default());
    account.throttle_millis()
}

#[tokio::test(start_paused = true)]
async fn the_most_specific_quota_applies_in_kafkas_order() {
    let (me, app) = (Some("ANONYMOUS"), Some("app"));
    let order: [Names; 8] = [
        &[(User, me), (ClientId, app)],
        &[(User, me), (ClientId, None)],
        &[(User, me)],
        &[(User, None), (ClientId, app)],
        &[(User, None), (ClientId, None)],
        &[(User, None)],
        &[(ClientId, app)],
        &[(ClientId, None)],
    ];
    let quotas = Vec::from_iter(
        (1..)
            .zip(order)
            .map(|(n, it)| (it, ProducerByteRate, f64::from(n))),
    );
    for first in 0..order.len() {
        let account = connect(&limited(&quotas[first..], &[]), "app");
        assert_eq!(produce(&account, 840), 840_000 / (first as i32 + 1));
    }
}

#[tokio::test(start_paused = true)]
async fn clients_share_a_meter_if_they_share_the_names_that_the_quota_goes_by() {
    let by_client: Names = &[(ClientId, None)];
    for (names, second_id, want) in [
        (ANYONE, "other", 12_000),
        (by_client, "app", 12_000),
        (by_client, "other", 0),
    ] {
        let throttles = limited(&[(names, ProducerByteRate, 100.0)], &[]);
        assert_eq!(produce(&connect(&throttles, "app"), 600), 0);
        assert_eq!(produce(&connect(&throttles, second_id), 600), want);
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_connection_follows_changes_to_its_quota() {
    let throttles = limited(&[], &[]);
    let mut account = connect(&throttles, "app");
    for (rate, want) in [
        (None, 0),
        (Some(50.0), 20_000),
        (Some(100.0), 10_000),
        (None, 0),
    ] {
        let quotas = Vec::from_iter(rate.map(|rate| (ANYONE, ProducerByteRate, rate)));
        set(&throttles, &quotas, &[]);
        account.refresh(&throttles, &Principal::anonymous(), "app");
        assert_eq!(produce(&account, 1000), want, "{rate:?}");
        advance(Duration::from_millis(want as u64)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn reconnecting_does_not_escape_the_debt() {
    let throttles = limited(&[(ANYONE, ProducerByteRate, 100.0)], &[]);
    let start = monotonic();
    for _ in 0..31 {
        let account = connect(&throttles, "app");
        account.await_turn(Flow::Produce).await;
        produce(&account, 200);
    }
    assert_near((monotonic() - start).as_secs_f64(), 60.0, 0.01);
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_sat_out_its_time_does_not_wait_for_later_debts() {
    let throttles = limited(&[(ANYONE, ProducerByteRate, 100.0)], &[]);
    let [first, second] = ["a", "b"].map(|id| connect(&throttles, id));
    assert_eq!(
        [produce(&first, 1100), produce(&second, 900)],
        [11_000, 20_000]
    );
    sleep(seconds(11.0)).await;
    let before = monotonic();
    first.await_turn(Flow::Produce).await;
    assert_eq!(monotonic(), before);
}

#[tokio::test(start_paused = true)]
async fn made_up_client_ids_come_to_share_one_meter_until_others_are_idle() {
    let throttles = limited(&[(&[(ClientId, None)], ProducerByteRate, 100.0)], &[]);
    for id in 0..METERS_MAX {
        produce(&connect(&throttles, &id.to_string()), 1);
    }
    let pair = |ids: [&str; 2]| ids.map(|id| produce(&connect(&throttles, id), 600));
    assert_eq!(pair(["a", "b"]), [0, 12_000]);
    advance(seconds(15.0)).await;
    assert_eq!(pair(["c", "d"]), [0, 0]);
}

#[test]
fn time_at_work_is_charged_and_throttles_for_at_most_a_second() {
    let account = connect(&limited(&[(ANYONE, RequestPercentage, 1e-12)], &[]), "app");
    let work = || {
        let start = monotonic();
        while monotonic() == start {}
        account.throttle_millis()
    };
    assert!((1..=1000).contains(&account.stopwatch().time(work)));
}

#[tokio::test(start_paused = true)]
async fn time_spent_waiting_is_not_charged() {
    let account = connect(&limited(&[(ANYONE, RequestPercentage, 1.0)], &[]), "app");
    account.stopwatch().time(|| ());
    advance(seconds(5.0)).await;
    assert_eq!(account.stopwatch().time(|| account.throttle_millis()), 0);
}

fn batch(codec: Codec, sizes: &[usize]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for size in sizes {
        builder.push(Timestamp(0), None, Some(&vec![7; *size]), &[]);
    }
    builder.finish().bytes().clone()
}

#[test]
fn a_record_is_a_message_for_each_4_kib_begun_however_it_is_packed() {
    for codec in [
        Codec::None,
        Codec::Gzip,
        Codec::Snappy,
        Codec::Lz4,
        Codec::Zstd,
    ] {
        for (sizes, messages) in [
            (&[0, 1][..], 2),
            (&[4096, 4096, 0], 3),
            (&[4097, 10], 3),
            (&[100 << 10], 25),
        ] {
            let records = sizes.len() as u64;
            assert_eq!(weigh(&batch(codec, sizes)), Weight { records, messages });
        }
    }
    let mut builder = BatchBuilder::new(Codec::None);
    let (key, value) = (&[1; 1024][..], Some(&[2; 1024][..]));
    builder.push(
        Timestamp(0),
        Some(&[3; 1025]),
        value,
        &[RecordHeader { key, value }],
    );
    assert_eq!(weigh(builder.finish().bytes()).messages, 2);
}

#[tokio::test(start_paused = true)]
async fn a_fetch_is_cut_after_the_batch_that_fills_its_portion_wherever_pieces_end() {
    // Of 3 messages each, where the window and a little more come to 11.
    let one = batch(Codec::None, &[5000, 10]);
    let all = one.repeat(6);
    for piece_bytes in [7, 61, 4096, one.len(), all.len()] {
        let throttles = limited(&[], &[("klamm.throughput.limit", "2")]);
        let account = connect(&throttles, "app");
        let whole = Records {
            pieces: all
                .chunks(piece_bytes)
                .map(Bytes::copy_from_slice)
                .collect(),
            bytes: all.len() as u64,
            ..Records::default()
        };
        let (mut first, mut second) = (whole.clone(), whole);
        let mut portion = account.portion().unwrap();
        portion.take(&mut first).await;
        portion.take(&mut second).await;
        portion.charge();
        assert_eq!(first.pieces.concat(), one.repeat(4));
        assert_eq!(first.bytes, 4 * one.len() as u64);
        assert_eq!((second.bytes, second.pieces.len()), (0, 0));
        assert_eq!(account.throttle_millis(), 12_000);
    }
}

fn door(quotas: &[(Names, QuotaKey, f64)], pairs: &[(&str, &str)]) -> Door {
    let limits = (Settings::from_pairs(pairs.iter().copied()).unwrap()).connection_limits;
    Door::new(limited(quotas, &[]), limits, monotonic())
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_address_may_have_so_many_connections_open() {
    let overrides = ("max.connections.per.ip.overrides", "10.0.0.2:2,[::1]:0");
    let door = door(&[], &[("max.connections.per.ip", "1"), overrides]);
    for _ in 0..2 {
        let mut passes = Vec::new();
        for address in "10.0.0.1 ::ffff:10.0.0.1 10.0.0.2 10.0.0.2 10.0.0.2 ::1".split(' ') {
            passes.push(door.admit(ip(address)).await);
        }
        let admitted = Vec::from_iter(passes.iter().map(Option::is_some));
        assert_eq!(admitted, [true, false, true, true, false, false]);
    }
    assert_eq!(door.refused().next(), Some(("max.connections.per.ip", 6)));
}

#[tokio::test(start_paused = true)]
async fn connections_come_at_the_rate_of_their_address_and_of_the_node() {
    let by_address = door(&[(&[(Ip, None)], ConnectionCreationRate, 5.0)], &[]);
    let by_node = door(&[], &[("max.connection.creation.rate", "5")]);
    for (door, is_by_address) in [(by_address, true), (by_node, false)] {
        let (end, mut admitted) = (monotonic() + seconds(60.0), 0);
        while monotonic() < end {
            admitted += i32::from(door.admit(ip("10.0.0.1")).await.is_some());
        }
        assert_near(admitted.into(), 300.0, 0.02);
        assert_eq!(door.refused().any(|(_, count)| count > 0), is_by_address);
        assert!(door.admit(ip("10.0.0.2")).await.is_some());
    }
}
