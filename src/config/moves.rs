//! The settings that govern moves between nodes, resolved through the dynamic configs.

use std::time::Duration;

use super::setting::typed;
use super::topic::value_of;
use super::{Defaults, table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MoveConfig {
    pub balances: bool,
    pub lost_after: Duration,
    pub sent_bytes_per_second: u64,
    pub received_bytes_per_second: u64,
}

impl Defaults<'_> {
    pub fn move_config(self) -> MoveConfig {
        let optional = |key| {
            let row = table::dynamic(key).expect("only keys of the table are read");
            value_of(&row, &Vec::from_iter(self.broker_candidates(&row)))
        };
        let get = |key| optional(key).expect("the row has a default");
        let rate =
            |key| typed(&optional(key).unwrap_or_else(|| get("klamm.copy.bytes.per.second")));
        MoveConfig {
            balances: typed(&get("klamm.balance.enable")),
            lost_after: Duration::from_millis(typed(&get("klamm.node.lost.ms"))),
            sent_bytes_per_second: rate("leader.replication.throttled.rate"),
            received_bytes_per_second: rate("follower.replication.throttled.rate"),
        }
    }
}
