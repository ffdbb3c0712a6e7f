//! The broker's settings for share groups.

use super::int;
use crate::config::setting::Kind::{Boolean, Int, Text};
use crate::config::setting::Setting;

#[rustfmt::skip]
pub const SHARE_GROUPS: &[Setting] = &[
    Setting::new("group.share.session.timeout.ms", int(1)).default("45000")
        .doc("The `share.session.timeout.ms` of a group that does not set it."),
    Setting::new("group.share.min.session.timeout.ms", int(1)).default("45000")
        .doc("The lowest `share.session.timeout.ms` of any group."),
    Setting::new("group.share.max.session.timeout.ms", int(1)).default("60000")
        .doc("The highest `share.session.timeout.ms` of any group."),
    Setting::new("group.share.heartbeat.interval.ms", int(1)).default("5000")
        .doc("The `share.heartbeat.interval.ms` of a group that does not set it."),
    Setting::new("group.share.min.heartbeat.interval.ms", int(1)).default("5000")
        .doc("The lowest `share.heartbeat.interval.ms` of any group."),
    Setting::new("group.share.max.heartbeat.interval.ms", int(1)).default("15000")
        .doc("The highest `share.heartbeat.interval.ms` of any group."),
    Setting::new("group.share.assignment.interval.ms", int(0)).default("1000")
        .doc("The `share.assignment.interval.ms` of a group that does not set it."),
    Setting::new("group.share.min.assignment.interval.ms", int(0)).default("0")
        .doc("The lowest `share.assignment.interval.ms` of any group."),
    Setting::new("group.share.max.assignment.interval.ms", int(0)).default("15000")
        .doc("The highest `share.assignment.interval.ms` of any group."),
    Setting::new("group.share.record.lock.duration.ms", Int { min: 1000, max: 3_600_000 }).default("30000")
        .doc("The `share.record.lock.duration.ms` of a group that does not set it."),
    Setting::new("group.share.min.record.lock.duration.ms", Int { min: 1000, max: 30_000 }).default("15000")
        .doc("The lowest `share.record.lock.duration.ms` of any group."),
    Setting::new("group.share.max.record.lock.duration.ms", Int { min: 30_000, max: 3_600_000 }).default("60000")
        .doc("The highest `share.record.lock.duration.ms` of any group."),
    Setting::new("group.share.delivery.count.limit", Int { min: 2, max: 10 }).default("5")
        .doc("The `share.delivery.count.limit` of a group that does not set it."),
    Setting::new("group.share.min.delivery.count.limit", Int { min: 2, max: 5 }).default("2")
        .doc("The lowest `share.delivery.count.limit` of any group."),
    Setting::new("group.share.max.delivery.count.limit", Int { min: 5, max: 25 }).default("10")
        .doc("The highest `share.delivery.count.limit` of any group."),
    Setting::new("group.share.partition.max.record.locks", Int { min: 100, max: 10_000 }).default("2000")
        .doc("The `share.partition.max.record.locks` of a group that does not set it."),
    Setting::new("group.share.min.partition.max.record.locks", Int { min: 100, max: 2000 }).default("100")
        .doc("The lowest `share.partition.max.record.locks` of any group."),
    Setting::new("group.share.max.partition.max.record.locks", Int { min: 2000, max: 10_000 }).default("4000")
        .doc("The highest `share.partition.max.record.locks` of any group."),
    Setting::new("group.share.max.size", Int { min: 1, max: 1000 }).default("200")
        .doc("The most members of one share group."),
    Setting::new("group.share.max.share.sessions", int(1)).default("2000")
        .doc("The most members of share groups that may fetch from one node."),
    Setting::new("errors.deadletterqueue.auto.create.topics.enable", Boolean).default("false")
        .doc("Whether a share group's dead-letter topic is created when it is first needed."),
    Setting::new("errors.deadletterqueue.topic.name.prefix", Text).default("dlq.")
        .doc("What the name of every dead-letter topic must begin with. It may be empty."),
];
