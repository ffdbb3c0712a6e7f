//! The settings that govern moves between nodes, resolved through the dynamic configs.

use std::time::Duration;

use super::Defaults;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MoveConfig {
    pub balances: bool,
    pub lost_after: Duration,
    pub sent_bytes_per_second: u64,
    pub received_bytes_per_second: u64,
}

impl Defaults<'_> {
    pub fn move_config(self) -> MoveConfig {
        let number = |key| self.broker_value(key).expect("the row has a default");
        let rate =
            |key| (self.broker_value(key)).unwrap_or_else(|| number("klamm.copy.bytes.per.second"));
        MoveConfig {
            balances: self.broker_value("klamm.balance.enable") == Some(true),
            lost_after: Duration::from_millis(number("klamm.node.lost.ms")),
            sent_bytes_per_second: rate("leader.replication.throttled.rate"),
            received_bytes_per_second: rate("follower.replication.throttled.rate"),
        }
    }
}
