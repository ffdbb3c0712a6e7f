//! Describing a share group.

use std::fmt;

use super::describe::members_table;
use crate::cli::output::{Table, counted, or_dash};
use crate::operator::shares::{Description, Row};

impl fmt::Display for Description<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut summary = Table::new([&"Share group", &self.name]);
        summary.row([&"State", &self.state]);
        summary.row([&"Members", &self.members.len()]);
        summary.row([&"Lag", &or_dash(self.lag.map(|lag| counted(lag, "record")))]);
        write!(f, "{summary}{}", members_table(self.members))?;
        if self.partitions.is_empty() {
            return Ok(());
        }
        let mut table = Table::new([&"TOPIC", &"PARTITION", &"START", &"LAG", &"HELD", &"DEAD"]);
        for Row { id, position } in &self.partitions {
            table.row([
                &id.topic,
                &id.partition,
                &position.start_offset,
                &or_dash(position.lag),
                &or_dash(position.waiting.map(|it| it.held)),
                &or_dash(position.waiting.map(|it| it.dead)),
            ]);
        }
        write!(f, "\n{table}")
    }
}
