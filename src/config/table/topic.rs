//! The settings of a topic, and the broker settings that give their defaults.

use super::{LONG_MAX, MIB, int, long};
use crate::config::setting::Kind::{AnyOf, Boolean, OneOf, Ratio, Replicas, Tags, Text};
use crate::config::setting::Setting;
use crate::config::{VIEW_SOURCE, VIEW_TAGS};

const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;

const NO_LEVELS: &str = "When Klamm compresses a batch itself, it uses the codec's default level.";
const THROTTLED: &str = "Has no effect: the rate holds for every replica that a move adds, and for \
                         no other. A list is kept as `*`.";
const NO_TIERS: &str = "Klamm has no tiered storage.";

#[rustfmt::skip]
pub const TOPIC: &[Setting] = &[
    // Durability
    Setting::new("klamm.durability", OneOf(&["fsync", "async"])).default("fsync")
        .broker("klamm.durability")
        .doc("With fsync, a record is on disk before it is acknowledged or read. With async it is \
              acknowledged from memory, and a power cut or `kill -9` can lose it."),
    Setting::new("flush.messages", long(1)).default(LONG_MAX)
        .broker("log.flush.interval.messages")
        .doc("A value below 10000000 gives the topic fsync durability, whatever \
              `klamm.durability` says. No value weakens durability."),
    Setting::new("flush.ms", long(0)).default(LONG_MAX)
        .broker("log.flush.interval.ms").fallbacks(&[("log.flush.scheduler.interval.ms", 1)])
        .doc("Acts as `flush.messages` does, at the same threshold."),
    Setting::new("min.insync.replicas", int(1)).default("1")
        .broker("min.insync.replicas")
        .doc("The fewest in-sync replicas with which a partition accepts records. Unless it is \
              set, it is 2 for a partition of three replicas or more, once three have been in sync."),

    // Records
    Setting::new("max.message.bytes", int(0)).default("1048588")
        .broker("message.max.bytes")
        .doc("The largest batch, as compressed."),
    Setting::new("compression.type", OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]))
        .default("producer").broker("compression.type")
        .doc("The codec that batches are stored in. With producer, each keeps the one it came in."),
    Setting::new("message.timestamp.type", OneOf(&["CreateTime", "LogAppendTime"])).default("CreateTime")
        .broker("log.message.timestamp.type")
        .doc("Whether a record's timestamp is the producer's or the broker's."),
    Setting::new("message.timestamp.before.max.ms", long(0)).default(LONG_MAX)
        .broker("log.message.timestamp.before.max.ms")
        .doc("How far a producer's timestamp may lie behind the broker's clock."),
    Setting::new("message.timestamp.after.max.ms", long(0)).default("3600000")
        .broker("log.message.timestamp.after.max.ms")
        .doc("How far a producer's timestamp may lie ahead of the broker's clock."),

    // Segments and retention
    Setting::new("cleanup.policy", AnyOf(&["compact", "delete"])).default("delete")
        .broker("log.cleanup.policy")
        .doc("With delete, retention removes old segments. With compact, older records of a key \
              are removed. An empty list keeps everything."),
    Setting::new("retention.ms", long(-1)).default("604800000")
        .broker("log.retention.ms")
        .fallbacks(&[("log.retention.minutes", MINUTE_MS), ("log.retention.hours", HOUR_MS)])
        .doc("The age of its newest record at which a segment is deleted. -1 is never."),
    Setting::new("retention.bytes", long(i64::MIN)).default("-1")
        .broker("log.retention.bytes")
        .doc("The size that a partition is cut back to, by whole segments. Negative is no limit."),
    Setting::new("segment.bytes", int(MIB)).default("1073741824")
        .broker("log.segment.bytes")
        .doc("The size at which a new segment is started."),
    Setting::new("internal.segment.bytes", int(1024))
        .doc("Replaces `segment.bytes`, for tests that need segments below its minimum."),
    Setting::new("segment.ms", long(1)).default("604800000")
        .broker("log.roll.ms").fallbacks(&[("log.roll.hours", HOUR_MS)])
        .doc("The age at which a new segment is started."),
    Setting::new("file.delete.delay.ms", long(0)).default("60000")
        .broker("log.segment.delete.delay.ms")
        .doc("How long a deleted segment's files stay on disk."),

    // Compaction
    Setting::new("delete.retention.ms", long(0)).default("86400000")
        .broker("log.cleaner.delete.retention.ms")
        .doc("How long compaction keeps a tombstone."),
    Setting::new("min.cleanable.dirty.ratio", Ratio).default("0.5")
        .broker("log.cleaner.min.cleanable.ratio")
        .doc("The share of a log that must be uncompacted for compaction to start."),
    Setting::new("min.compaction.lag.ms", long(0)).default("0")
        .broker("log.cleaner.min.compaction.lag.ms")
        .doc("How long a record is safe from compaction."),
    Setting::new("max.compaction.lag.ms", long(1)).default(LONG_MAX)
        .broker("log.cleaner.max.compaction.lag.ms")
        .doc("The age of an uncompacted record at which compaction starts whatever the ratio. The newest \
              segment waits for the next append."),

    // Views
    Setting::new(VIEW_SOURCE, Text)
        .doc("Makes a new topic a read-only view of this one. It cannot change."),
    Setting::new(VIEW_TAGS, Tags)
        .doc("The values of the header `tag` that a view takes. They cannot change."),

    // Tuning of Kafka's own files
    Setting::new("segment.index.bytes", int(MIB)).default("10485760").harmless()
        .broker("log.index.size.max.bytes")
        .doc("Always holds: the index of the largest segment is below 1 MiB. Kafka's minimum is 4."),
    Setting::new("segment.jitter.ms", long(0)).default("0").harmless()
        .broker("log.roll.jitter.ms").fallbacks(&[("log.roll.jitter.hours", HOUR_MS)])
        .doc("Lets segments roll early, so that they do not all hold up appends at once. No append \
              waits for a roll in Klamm, so each rolls at `segment.ms`."),

    // What `kafka-reassign-partitions --throttle` sets, beside the rates
    Setting::new("leader.replication.throttled.replicas", Replicas).default("").harmless().doc(THROTTLED),
    Setting::new("follower.replication.throttled.replicas", Replicas).default("").harmless().doc(THROTTLED),

    // Not built
    Setting::new("index.interval.bytes", int(0)).only("4096").broker("log.index.interval.bytes")
        .doc("Klamm spaces index entries 64 KiB apart. It takes Kafka's default, which tools copy."),
    Setting::new("preallocate", Boolean).only("false").broker("log.preallocate")
        .doc("A segment grows as it is written."),
    Setting::new("compression.gzip.level", int(-1)).only("-1").broker("compression.gzip.level").doc(NO_LEVELS),
    Setting::new("compression.lz4.level", int(1)).only("9").broker("compression.lz4.level").doc(NO_LEVELS),
    Setting::new("compression.zstd.level", int(-131_072)).only("3").broker("compression.zstd.level").doc(NO_LEVELS),
    Setting::new("max.decompressed.message.bytes", int(1)).only("2147483639")
        .broker("max.decompressed.message.bytes")
        .doc("Klamm has one bound on decompressed size for all topics."),
    Setting::new("unclean.leader.election.enable", Boolean).only("false")
        .broker("unclean.leader.election.enable")
        .doc("Klamm elects a replica that is out of sync only when told to, by `klamm cluster elect`."),
    Setting::new("errors.deadletterqueue.group.enable", Boolean).default("false")
        .doc("Whether share groups may write their dead letters to the topic."),
    Setting::new("remote.storage.enable", Boolean).only("false").doc(NO_TIERS),
    Setting::new("remote.log.copy.disable", Boolean).only("false").doc(NO_TIERS),
    Setting::new("remote.log.delete.on.disable", Boolean).only("false").doc(NO_TIERS),
    Setting::new("remote.copy.lag.ms", long(-1)).only("0").broker("log.remote.copy.lag.ms").doc(NO_TIERS),
    Setting::new("remote.copy.lag.bytes", long(-1)).only("-1").broker("log.remote.copy.lag.bytes").doc(NO_TIERS),
    Setting::new("local.retention.ms", long(-2)).only("-2").broker("log.local.retention.ms").doc(NO_TIERS),
    Setting::new("local.retention.bytes", long(-2)).only("-2").broker("log.local.retention.bytes").doc(NO_TIERS),
];
