//! The settings that govern moves between nodes. They can change while the cluster runs.

use bytesize::ByteSize;

use super::long;
use crate::config::setting::Kind::{Boolean, Size};
use crate::config::setting::{Kind, Setting};

const fn dynamic(name: &'static str, kind: Kind) -> Setting {
    Setting::new(name, kind).broker(name)
}

#[rustfmt::skip]
pub const MOVES: &[Setting] = &[
    dynamic("klamm.balance.enable", Boolean).default("true")
        .doc("Whether replicas and leaders are moved to even out the nodes. Policies, drains and \
              repairs go on without it."),
    dynamic("klamm.node.lost.ms", long(0)).default("300000")
        .doc("How long a node may be down before its replicas are replaced on other nodes."),
    dynamic("klamm.copy.bytes.per.second", Size { min: ByteSize::kib(1) }).default("52428800")
        .doc("The rate at which a node sends, and at which it receives, the records of replicas \
              that a move adds."),
    dynamic("leader.replication.throttled.rate", long(1))
        .doc("Replaces that rate for what a node sends."),
    dynamic("follower.replication.throttled.rate", long(1))
        .doc("Replaces that rate for what a node receives."),
];
