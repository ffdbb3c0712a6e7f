//! The settings of a group, and the broker settings that give their defaults.

use super::int;
use crate::config::setting::Kind::{Boolean, OneOf, Text};
use crate::config::setting::Setting;

#[rustfmt::skip]
pub const GROUP: &[Setting] = &[
    Setting::new("consumer.session.timeout.ms", int(1)).default("45000")
        .broker("group.consumer.session.timeout.ms")
        .doc("How long a member of the consumer protocol may go without a heartbeat."),
    Setting::new("consumer.heartbeat.interval.ms", int(1)).default("5000")
        .broker("group.consumer.heartbeat.interval.ms")
        .doc("How often a member of the consumer protocol is told to send a heartbeat."),
    Setting::new("consumer.assignment.interval.ms", int(0)).default("1000")
        .broker("group.consumer.assignment.interval.ms")
        .doc("The least time between two assignments, so that members that arrive together share one."),
    Setting::new("share.session.timeout.ms", int(1)).default("45000")
        .broker("group.share.session.timeout.ms")
        .doc("How long a member of a share group may go without a heartbeat."),
    Setting::new("share.heartbeat.interval.ms", int(1)).default("5000")
        .broker("group.share.heartbeat.interval.ms")
        .doc("How often a member of a share group is told to send a heartbeat."),
    Setting::new("share.assignment.interval.ms", int(0)).default("1000")
        .broker("group.share.assignment.interval.ms")
        .doc("The least time between two assignments of a share group."),
    Setting::new("share.record.lock.duration.ms", int(1000)).default("30000")
        .broker("group.share.record.lock.duration.ms")
        .doc("How long a member has to acknowledge a record, or to renew its lock."),
    Setting::new("share.delivery.count.limit", int(2)).default("5")
        .broker("group.share.delivery.count.limit")
        .doc("How often a record is delivered before the group gives up on it."),
    Setting::new("share.partition.max.record.locks", int(100)).default("2000")
        .broker("group.share.partition.max.record.locks")
        .doc("How many records of one partition may be in flight."),
    Setting::new("share.auto.offset.reset", Text).default("latest")
        .doc("Where a share group begins in a partition that is new to it: `earliest`, `latest`, or \
              an age as in `by_duration:PT1H`."),
    Setting::new("share.isolation.level", OneOf(&["read_committed", "read_uncommitted"]))
        .default("read_uncommitted")
        .doc("Whether a share group waits for transactions to end, and skips those that abort."),
    Setting::new("share.renew.acknowledge.enable", Boolean).default("true")
        .doc("Whether members may renew their locks."),
    Setting::new("errors.deadletterqueue.topic.name", Text).default("")
        .doc("The topic that gets a letter for each record that a share group rejects or gives up on."),
    Setting::new("errors.deadletterqueue.copy.record.enable", Boolean).default("false")
        .doc("Whether a dead letter carries its record's key and value."),
    Setting::new("klamm.retry.backoff", Text).default("")
        .doc("How long a share group holds a record after each failed delivery, as in `10s,30s,1m`. \
              The last repeats."),
];

/// The prefixes of Kafka's other group settings, each with the reason for refusing them.
pub const GROUP_NOT_BUILT: &[(&str, &str)] = &[("streams.", "Klamm has no Streams groups.")];
