//! What becomes of each topic setting that Kafka 4.4 has.

use std::time::Duration;

use super::*;
use crate::types::Refusal;

// Each key, with a value that Kafka takes and that is not its default.
const HONOURED: &str = "
    cleanup.policy=compact compression.type=zstd delete.retention.ms=1 file.delete.delay.ms=1
    errors.deadletterqueue.group.enable=true
    flush.messages=1 flush.ms=1 internal.segment.bytes=1024 max.compaction.lag.ms=1
    max.message.bytes=1 message.timestamp.after.max.ms=1 message.timestamp.before.max.ms=1
    message.timestamp.type=LogAppendTime min.cleanable.dirty.ratio=0.1 min.compaction.lag.ms=1
    min.insync.replicas=2 retention.bytes=1 retention.ms=1 segment.bytes=1048576 segment.ms=1";
const REFUSED: &str = "
    compression.gzip.level=1 compression.lz4.level=1 compression.zstd.level=1
    index.interval.bytes=1 preallocate=true local.retention.bytes=1 local.retention.ms=1
    max.decompressed.message.bytes=1 remote.copy.lag.bytes=1 remote.copy.lag.ms=1
    remote.log.copy.disable=true remote.log.delete.on.disable=true remote.storage.enable=true
    unclean.leader.election.enable=true";
/// These tune what Klamm does in its own way. To refuse them would fail a migration, or a tool.
const UNSEEN: &str = "
    segment.index.bytes=1048576 segment.jitter.ms=1
    follower.replication.throttled.replicas=* leader.replication.throttled.replicas=0:1,1:2";

fn config(overrides: &str) -> Result<TopicConfig, Refusal> {
    // Under the default durability, `flush.*` has nothing left to ask for.
    let settings = settings("klamm.durability=async");
    let stored = settings
        .defaults()
        .validate(Scope::Topic, &pairs(overrides))?;
    Ok(settings.defaults().topic_config(&stored))
}

#[test]
fn each_is_honoured_or_refused_with_a_reason_unless_no_client_can_see_it() {
    let plain = config("").unwrap();
    for pair in HONOURED.split_whitespace() {
        assert_ne!(config(pair).unwrap(), plain, "{pair}");
    }
    for (key, value) in pairs(REFUSED) {
        let message = config(&format!("{key}={value}"))
            .unwrap_err()
            .message
            .unwrap();
        let reason = table::topic(&key).unwrap().doc;
        assert!(message.ends_with(reason), "{message}");
    }
    assert_eq!(config(UNSEEN).unwrap(), plain);
    assert!(config("segment.index.bytes=1048575").is_err());

    // The differential test checks that the table has the keys that Kafka describes.
    let tried = pairs(&[HONOURED, REFUSED, UNSEEN].join(" "));
    for row in table::TOPIC {
        assert_eq!(
            tried.contains_key(row.name),
            !row.name.starts_with("klamm."),
            "{}",
            row.name
        );
    }
}

/// MirrorMaker only logs a warning for a topic that it cannot create, and copies none of it.
#[test]
fn the_guide_to_migrating_copies_no_setting_that_may_be_refused() {
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/migrating.md");
    let page = fs::read_to_string(page).unwrap().replace("\\\n", "");
    let mut lines = page.lines();
    let list = lines.find_map(|line| line.strip_prefix("config.properties.exclude ="));
    let patterns = list.unwrap().replace(' ', "").replace(',', "|");
    let excluded = regex::Regex::new(&format!("^(?:{patterns})$")).unwrap();
    for key in pairs(&format!("{REFUSED} segment.index.bytes=1024")).keys() {
        assert!(excluded.is_match(key), "{key}");
    }
    assert!(!excluded.is_match("segment.bytes"));
}

#[test]
fn kafkas_tuning_of_its_files_does_not_stop_a_node() {
    let tuned =
        settings("log.index.interval.bytes=1 log.index.size.max.bytes=1024 log.preallocate=true");
    assert_eq!(
        ignored(&tuned),
        [
            "log.index.interval.bytes",
            "log.index.size.max.bytes",
            "log.preallocate"
        ]
    );
}

#[test]
fn what_streams_connect_and_debezium_send_is_honoured() {
    let repartition =
        config("cleanup.policy=delete segment.bytes=52428800 retention.ms=-1").unwrap();
    assert_eq!(
        (repartition.segment_bytes, repartition.retention),
        (50 << 20, None)
    );

    let windowed = config("cleanup.policy=compact,delete min.compaction.lag.ms=86400000 message.timestamp.type=CreateTime").unwrap();
    assert!(windowed.compact && windowed.delete);
    assert_eq!(windowed.min_compaction_lag, Duration::from_hours(24));
    assert_eq!(windowed.timestamp_type, TimestampType::CreateTime);

    let offsets = config("cleanup.policy=compact").unwrap();
    assert!(offsets.compact && !offsets.delete);

    let history = config("retention.ms=9223372036854775807 retention.bytes=-1").unwrap();
    assert_eq!(
        history.retention,
        Some(Duration::from_millis(i64::MAX as u64))
    );
    assert_eq!(history.retention_bytes, None);
}
