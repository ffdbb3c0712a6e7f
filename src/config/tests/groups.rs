//! A group's settings, between the broker's defaults and its bounds.

use super::*;

fn millis(broker: &str, group: &str) -> (u128, u128) {
    let config = settings(broker).group_defaults.resolve(&pairs(group));
    (
        config.session_timeout.as_millis(),
        config.heartbeat_interval.as_millis(),
    )
}

#[test]
fn an_override_beats_the_default_but_not_the_bounds() {
    let session = "consumer.session.timeout.ms=50000";
    for (broker, group, want) in [
        ("", "", (45_000, 5000)),
        (
            "group.consumer.heartbeat.interval.ms=6000",
            "",
            (45_000, 6000),
        ),
        ("", session, (50_000, 5000)),
        (
            "group.consumer.max.session.timeout.ms=47000",
            session,
            (47_000, 5000),
        ),
    ] {
        assert_eq!(millis(broker, group), want, "{broker} {group}");
    }
}

#[test]
fn what_no_member_could_live_by_is_refused() {
    let wide = settings("group.consumer.max.heartbeat.interval.ms=50000").group_defaults;
    for (group, want) in [
        ("consumer.session.timeout.ms=60001", "allow 45000 to 60000"),
        (
            "consumer.heartbeat.interval.ms=45000",
            "not below the session",
        ),
    ] {
        let reason = wide.check(&pairs(group)).unwrap_err();
        assert!(reason.contains(want), "{reason}");
    }
    for broker in [
        "group.consumer.session.timeout.ms=6000",
        "group.consumer.heartbeat.interval.ms=15001",
        "group.consumer.assignment.interval.ms=15001",
        "group.consumer.assignors=sticky",
        "group.consumer.assignors=,",
        "group.consumer.migration.policy=both",
        "group.consumer.min.session.timeout.ms=1 group.consumer.session.timeout.ms=5000",
    ] {
        assert!(Settings::from_pairs(pairs(broker)).is_err(), "{broker}");
    }
}

#[test]
fn a_share_group_begins_and_backs_off_as_it_is_told() {
    use std::time::Duration;

    use crate::config::Start;

    let groups = settings("").share_groups;
    let ago = |millis| Some(Start::Ago(Duration::from_millis(millis)));
    for (value, want) in [
        ("earliest", Some(Start::Earliest)),
        ("by_duration:PT1H", ago(3_600_000)),
        ("by_duration:p1dt2m0.5s", ago(86_520_500)),
        ("by_duration:P", None),
        ("by_duration:P1DT", None),
        ("by_duration:PT-1H", None),
        ("by_duration:PT1M1H", None),
        ("none", None),
    ] {
        let overrides = pairs(&format!("share.auto.offset.reset={value}"));
        let checked = groups.check(&overrides).ok();
        let got = checked.map(|()| groups.resolve(&overrides).start);
        assert_eq!(got, want, "{value}");
    }

    let config = groups.resolve(&pairs("klamm.retry.backoff=10s,1m"));
    let pauses = [0, 1, 2, 3].map(|deliveries| config.pause(deliveries).as_secs());
    assert_eq!(pauses, [0, 10, 60, 60]);
    for refused in [
        "klamm.retry.backoff=10",
        "klamm.retry.backoff=8d",
        "klamm.retry.backoff=18446744073709551615s1000ms",
        "share.delivery.count.limit=11",
        "share.record.lock.duration.ms=14999",
        "share.partition.max.record.locks=4001",
        "errors.deadletterqueue.topic.name=__consumer_offsets",
        "errors.deadletterqueue.topic.name=jobs-dlq",
    ] {
        assert!(groups.check(&pairs(refused)).is_err(), "{refused}");
    }
}
