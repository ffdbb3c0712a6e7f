//! The settings of a group, and the broker settings that give their defaults.

use super::int;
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
];

/// The prefixes of Kafka's other group settings, each with the reason for refusing them.
pub const GROUP_NOT_BUILT: &[(&str, &str)] = &[
    ("share.", "Klamm has no share groups."),
    ("streams.", "Klamm has no Streams groups."),
    (
        "errors.deadletterqueue.",
        "Klamm has no dead-letter queues.",
    ),
];
