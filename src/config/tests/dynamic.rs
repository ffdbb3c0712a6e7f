//! Resolving, describing and altering the configs of topics and brokers.

use std::time::Duration;

use super::*;
use crate::types::{Codec, ErrorCode};

fn config(broker: &str, topic: &str) -> TopicConfig {
    settings(broker).defaults().topic_config(&pairs(topic))
}

#[track_caller]
fn entry<'a>(entries: &'a [Entry], name: &str) -> &'a Entry {
    entries.iter().find(|entry| entry.name == name).unwrap()
}

#[test]
fn every_topic_setting_reaches_its_field_by_either_name() {
    let overrides =
        "klamm.durability=async min.insync.replicas=2 max.message.bytes=3 compression.type=lz4
        message.timestamp.type=LogAppendTime message.timestamp.before.max.ms=4
        message.timestamp.after.max.ms=5 cleanup.policy=compact retention.ms=6 retention.bytes=7
        segment.bytes=8000000 segment.ms=9 file.delete.delay.ms=10 delete.retention.ms=11
        min.cleanable.dirty.ratio=0.25 min.compaction.lag.ms=12 max.compaction.lag.ms=13";
    let broker =
        "klamm.durability=async min.insync.replicas=2 message.max.bytes=3 compression.type=lz4
        log.message.timestamp.type=LogAppendTime log.message.timestamp.before.max.ms=4
        log.message.timestamp.after.max.ms=5 log.cleanup.policy=compact log.retention.ms=6
        log.retention.bytes=7 log.segment.bytes=8000000 log.roll.ms=9 log.segment.delete.delay.ms=10
        log.cleaner.delete.retention.ms=11 log.cleaner.min.cleanable.ratio=0.25
        log.cleaner.min.compaction.lag.ms=12 log.cleaner.max.compaction.lag.ms=13";
    let ms = Duration::from_millis;
    let wanted = TopicConfig {
        writer: Writer::Clients,
        durability: Durability::Async,
        min_insync_replicas: 2,
        max_message_bytes: 3,
        compression: Some(Codec::Lz4),
        timestamp_type: TimestampType::LogAppendTime,
        timestamp_before_max: ms(4),
        timestamp_after_max: ms(5),
        takes_dead_letters: false,
        delete: false,
        retention: Some(ms(6)),
        retention_bytes: Some(7),
        segment_bytes: 8_000_000,
        segment_age: ms(9),
        file_delete_delay: ms(10),
        compact: true,
        delete_retention: ms(11),
        min_cleanable_dirty_ratio: 0.25,
        min_compaction_lag: ms(12),
        max_compaction_lag: ms(13),
    };
    assert_eq!(config("", overrides), wanted);
    assert_eq!(config(broker, ""), wanted);
    assert_eq!(
        config(broker, "internal.segment.bytes=2048").segment_bytes,
        2048
    );
}

#[test]
fn retention_is_read_in_each_unit() {
    for (broker, topic, millis) in [
        ("", "", Some(604_800_000)),
        ("log.retention.hours=2", "", Some(7_200_000)),
        (
            "log.retention.hours=2 log.retention.minutes=3",
            "",
            Some(180_000),
        ),
        (
            "log.retention.hours=2 log.retention.minutes=3 log.retention.ms=4",
            "",
            Some(4),
        ),
        ("log.retention.hours=-1", "", None),
        ("log.retention.hours=2", "retention.ms=-1", None),
        (
            "",
            "retention.ms=9223372036854775807",
            Some(i64::MAX as u64),
        ),
    ] {
        assert_eq!(
            config(broker, topic).retention,
            millis.map(Duration::from_millis),
            "{broker} {topic}"
        );
    }
}

#[test]
fn flush_settings_only_strengthen_durability() {
    use Durability::{Async, Fsync};
    for (broker, topic, wanted) in [
        ("", "", Fsync),
        ("", "flush.messages=9223372036854775807", Fsync),
        ("", "klamm.durability=async", Async),
        ("klamm.durability=async", "klamm.durability=fsync", Fsync),
        ("klamm.durability=async", "flush.messages=1", Fsync),
        ("klamm.durability=async", "flush.ms=1000", Fsync),
        (
            "log.flush.interval.messages=10000",
            "klamm.durability=async",
            Fsync,
        ),
        (
            "log.flush.scheduler.interval.ms=500",
            "klamm.durability=async",
            Fsync,
        ),
        (
            "log.flush.interval.messages=10000000",
            "klamm.durability=async",
            Async,
        ),
    ] {
        assert_eq!(config(broker, topic).durability, wanted, "{broker} {topic}");
    }
}

#[test]
fn a_topic_is_described_with_the_source_of_each_value() {
    let settings = settings("log.retention.ms=4 log.retention.hours=5 log.roll.hours=1");
    let (broker, cluster) = (pairs("log.retention.ms=2"), pairs("log.retention.ms=3"));
    let defaults = Defaults {
        broker: &broker,
        cluster: &cluster,
        settings: &settings,
    };
    let entries = defaults.describe_topic(&pairs("retention.ms=1"));

    let described = |name| {
        let entry = entry(&entries, name);
        let synonyms = entry
            .synonyms
            .iter()
            .map(|it| format!("{}={}/{}", it.name, it.value, it.source as i8));
        (
            entry.value.as_deref().unwrap(),
            entry.source,
            synonyms.collect::<Vec<_>>().join(" "),
        )
    };
    let chain = "retention.ms=1/1 log.retention.ms=2/2 log.retention.ms=3/3 log.retention.ms=4/4 log.retention.hours=5/4";
    assert_eq!(
        described("retention.ms"),
        ("1", Source::Topic, chain.into())
    );
    assert_eq!(
        described("segment.ms"),
        ("3600000", Source::StaticBroker, "log.roll.hours=1/4".into())
    );
    assert_eq!(
        described("cleanup.policy"),
        (
            "delete",
            Source::Default,
            "log.cleanup.policy=delete/5".into()
        )
    );
    assert_eq!(
        described("remote.storage.enable"),
        ("false", Source::Default, String::new())
    );
}

#[test]
fn a_description_has_only_kafkas_keys_and_can_be_written_back() {
    let settings = Settings::default();
    let entries = settings.defaults().describe_topic(&Overrides::new());
    assert_eq!(entries.len(), 37, "as many as Kafka 4.4 lists");
    let copy: Overrides = entries
        .into_iter()
        .map(|entry| (entry.name.into(), entry.value.unwrap()))
        .collect();
    assert_eq!(
        settings.defaults().validate(Scope::Topic, &copy).as_ref(),
        Ok(&copy)
    );
    assert_eq!(
        settings.defaults().topic_config(&copy),
        TopicConfig::default()
    );

    let entries = settings
        .defaults()
        .describe_topic(&pairs("klamm.durability=async"));
    assert_eq!(entry(&entries, "klamm.durability").source, Source::Topic);
}

#[test]
fn a_broker_is_described() {
    let settings = settings("broker.id=4 num.partitions=3 log.dir=/data");
    let (broker, cluster) = (pairs("message.max.bytes=5"), pairs("message.max.bytes=6"));
    let defaults = Defaults {
        broker: &broker,
        cluster: &cluster,
        settings: &settings,
    };
    let entries = defaults.describe_broker();
    for (name, value, source, read_only) in [
        ("num.partitions", Some("3"), Source::StaticBroker, true),
        ("node.id", Some("4"), Source::Default, true),
        ("log.dirs", Some("/data"), Source::Default, true),
        (
            "default.replication.factor",
            Some("1"),
            Source::Default,
            true,
        ),
        ("log.retention.hours", Some("168"), Source::Default, true),
        ("log.retention.ms", None, Source::Default, false),
        ("message.max.bytes", Some("5"), Source::DynamicBroker, false),
    ] {
        let found = entry(&entries, name);
        assert_eq!(
            (found.value.as_deref(), found.source, found.read_only),
            (value, source, read_only),
            "{name}"
        );
    }
    let [only] = &defaults.describe_cluster()[..] else {
        panic!("one default is set")
    };
    assert_eq!(
        (only.value.as_deref(), only.source),
        (Some("6"), Source::DynamicDefault)
    );
}

#[test]
fn values_are_stored_as_kafka_describes_them() {
    for (key, value, wanted) in [
        ("cleanup.policy", "delete, compact,delete", "delete,compact"),
        ("cleanup.policy", "", ""),
        ("retention.ms", " 5 ", "5"),
        ("retention.bytes", "-7", "-7"),
        ("min.cleanable.dirty.ratio", "1", "1.0"),
        ("errors.deadletterqueue.group.enable", "TRUE", "true"),
    ] {
        let overrides = Overrides::from([(key.into(), value.into())]);
        let stored = Settings::default()
            .defaults()
            .validate(Scope::Topic, &overrides)
            .unwrap();
        assert_eq!(stored[key], wanted);
    }
}

#[test]
fn bad_overrides_are_refused_with_the_reason() {
    use ErrorCode::{InvalidConfig, InvalidRequest};
    let settings = settings("log.cleaner.min.compaction.lag.ms=100");
    for (scope, overrides, code, reason) in [
        (
            Scope::Topic,
            "retention.sm=1",
            InvalidConfig,
            "the nearest is retention.ms",
        ),
        (
            Scope::Topic,
            "log.retention.ms=1",
            InvalidConfig,
            "not a topic setting",
        ),
        (
            Scope::Topic,
            "retention.ms=9223372036854775808",
            InvalidConfig,
            "from -1 to 2^63-1",
        ),
        (
            Scope::Topic,
            "segment.bytes=1000",
            InvalidConfig,
            "from 1048576",
        ),
        (
            Scope::Topic,
            "cleanup.policy=Compact",
            InvalidConfig,
            "any of compact, delete",
        ),
        (
            Scope::Topic,
            "min.cleanable.dirty.ratio=NaN",
            InvalidConfig,
            "from 0 to 1",
        ),
        (
            Scope::Topic,
            "remote.storage.enable=true",
            InvalidConfig,
            "no tiered storage",
        ),
        (
            Scope::Topic,
            "max.compaction.lag.ms=99",
            InvalidConfig,
            "would be 100",
        ),
        (
            Scope::Broker,
            "log.cleaner.max.compaction.lag.ms=99",
            InvalidRequest,
            "would be 100",
        ),
        (
            Scope::Cluster,
            "log.cleaner.max.compaction.lag.ms=99",
            InvalidRequest,
            "would be 100",
        ),
        (
            Scope::Broker,
            "log.retention.ms=x",
            InvalidRequest,
            "whole number",
        ),
        (Scope::Broker, "node.id=3", InvalidRequest, "cannot change"),
        (
            Scope::Cluster,
            "log.retention.hours=3",
            InvalidRequest,
            "cannot change",
        ),
        (
            Scope::Cluster,
            "retention.ms=3",
            InvalidConfig,
            "the nearest is log.retention.ms",
        ),
    ] {
        let refusal = settings
            .defaults()
            .validate(scope, &pairs(overrides))
            .unwrap_err();
        assert_eq!(refusal.code, code, "{overrides}");
        assert!(refusal.to_string().contains(reason), "{refusal}");
    }
}

#[test]
fn an_operation_touches_only_its_key() {
    use Operation::{Append, Delete, Set, Subtract};
    let settings = Settings::default();
    let policy = "cleanup.policy";
    for (before, key, operation, after) in [
        (
            "segment.ms=1",
            "retention.ms",
            Set("2".into()),
            "segment.ms=1 retention.ms=2",
        ),
        (
            "segment.ms=1 retention.ms=2",
            "retention.ms",
            Delete,
            "segment.ms=1",
        ),
        ("segment.ms=1", "no.such.key", Delete, "segment.ms=1"),
        (
            "",
            policy,
            Append("compact".into()),
            "cleanup.policy=delete,compact",
        ),
        (
            "cleanup.policy=compact",
            policy,
            Append("compact".into()),
            "cleanup.policy=compact",
        ),
        (
            "cleanup.policy=",
            policy,
            Append("compact".into()),
            "cleanup.policy=compact",
        ),
        (
            "cleanup.policy=compact,delete",
            policy,
            Subtract("delete".into()),
            "cleanup.policy=compact",
        ),
        ("", policy, Subtract("delete".into()), "cleanup.policy="),
    ] {
        let edited = apply(Scope::Topic, &pairs(before), [(key, &operation)]).unwrap();
        let stored = settings.defaults().validate(Scope::Topic, &edited);
        assert_eq!(stored, Ok(pairs(after)), "{before} {operation:?}");
    }

    let refusal = |operations: &[_]| {
        apply(Scope::Topic, &pairs(""), operations.iter().copied())
            .unwrap_err()
            .code
    };
    let nothing = Append(String::new());
    assert_eq!(refusal(&[(policy, &nothing)]), ErrorCode::InvalidConfig);
    let append = Append("1".into());
    assert_eq!(
        refusal(&[("retention.ms", &append)]),
        ErrorCode::InvalidConfig
    );
    assert_eq!(
        refusal(&[(policy, &Delete), (policy, &Delete)]),
        ErrorCode::InvalidRequest
    );
}
