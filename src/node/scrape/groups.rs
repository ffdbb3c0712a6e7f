//! The groups that this node coordinates: their members, commits, lag and problems.

use std::sync::Arc;
use std::time::Duration;

use super::ages::{Ages, Backlog};
use super::leaders::Leaders;
use crate::broker::groups::GroupSummary;
use crate::env::{monotonic, wall_clock};
use crate::metadata::Image;
use crate::metrics::Exposition;
use crate::types::{NodeId, Offset, PartitionId};

/// A scrape starts no read of a record after it has spent this long on them.
const READING_TIME_MAX: Duration = Duration::from_millis(250);

/// Where a group stands in one partition.
struct Row<'a> {
    topic: &'a str,
    /// `None` if no leader has said where the log ends, so that the lag is unknown.
    leader: Option<NodeId>,
    committed: Offset,
    backlog: Backlog,
}

impl Row<'_> {
    fn lag(&self) -> Option<u64> {
        let unread = &self.backlog.unread;
        self.leader.map(|_| unread.end.since(unread.start))
    }
}

pub fn write(
    text: &mut Exposition,
    groups: &[GroupSummary],
    image: &Image,
    leaders: &Leaders,
    ages: &mut Ages,
) {
    let mut members = text.gauge("kafka_consumergroup_members", "Members of the group.");
    for GroupSummary { group, .. } in groups {
        members.sample(&[("consumergroup", &group.id)], group.members);
    }

    let help = "1 for a fault among a group's members that has lasted. Others have no series.";
    let mut problems = text.gauge("klamm_group_problem", help);
    for summary in groups {
        for problem in &summary.problems {
            problems.sample(
                &[("group", &summary.group.id), ("problem", &problem.label())],
                1,
            );
        }
    }

    let mut rows = measured(groups, image, leaders);
    write_offsets(text, &rows);
    rows.retain(|row| row.leader.is_some());
    write_ages(text, &rows, leaders, ages);
}

/// A group and its lag, for each partition in which that is known.
pub fn lags(groups: &[GroupSummary], image: &Image, leaders: &Leaders) -> Vec<(Arc<str>, u64)> {
    let lag = |row: Row| Some((row.backlog.group.clone(), row.lag()?));
    let rows = measured(groups, image, leaders).into_iter();
    rows.filter_map(lag).collect()
}

fn measured<'a>(groups: &'a [GroupSummary], image: &Image, leaders: &Leaders) -> Vec<Row<'a>> {
    let mut rows = rows(groups, image);
    let readable = leaders.readable(image, rows.iter().map(|row| row.backlog.partition));
    for row in &mut rows {
        if let Some((leader, offsets)) = readable.get(&row.backlog.partition) {
            row.leader = Some(*leader);
            row.backlog.unread = row.committed.max(offsets.start)..offsets.end;
        }
    }
    rows
}

/// Those of one group and topic lie together.
fn rows<'a>(groups: &'a [GroupSummary], image: &Image) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for summary in groups {
        for offsets in &summary.offsets {
            rows.extend(offsets.partitions.iter().filter_map(|(index, committed)| {
                let id = PartitionId {
                    topic: offsets.id,
                    index: *index,
                };
                let committed = image
                    .partition(id)
                    .and(Offset::from_wire(committed.offset))?;
                Some(Row {
                    topic: &offsets.name,
                    leader: None,
                    committed,
                    backlog: Backlog {
                        group: summary.group.id.clone(),
                        partition: id,
                        unread: committed..committed,
                    },
                })
            }));
        }
    }
    rows
}

fn write_offsets(text: &mut Exposition, rows: &[Row]) {
    let mut with_sum = |name, sum_name, help, value: fn(&Row) -> Option<u64>| {
        let mut each = text.gauge(name, help);
        for (row, value) in rows.iter().filter_map(|row| Some((row, value(row)?))) {
            each.sample(
                &[
                    ("consumergroup", &row.backlog.group),
                    ("topic", &row.topic),
                    ("partition", &row.backlog.partition.index),
                ],
                value,
            );
        }
        let mut sums = text.untyped(sum_name, "The sum over a topic's partitions.");
        for rows in rows.chunk_by(|a, b| a.backlog.group == b.backlog.group && a.topic == b.topic) {
            // A client may commit any offset.
            let sum: Option<u128> = rows.iter().map(|row| value(row).map(u128::from)).sum();
            let Some(sum) = sum else { continue };
            let Row { backlog, topic, .. } = &rows[0];
            sums.sample(&[("consumergroup", &backlog.group), ("topic", topic)], sum);
        }
    };
    with_sum(
        "kafka_consumergroup_current_offset",
        "kafka_consumergroup_current_offset_sum",
        "The group's committed offset.",
        |row| Some(row.committed.0),
    );
    with_sum(
        "kafka_consumergroup_lag",
        "kafka_consumergroup_lag_sum",
        "Offsets that are kept between the group's commit and the high watermark.",
        |row| row.lag(),
    );
}

fn write_ages(text: &mut Exposition, rows: &[Row], leaders: &Leaders, ages: &mut Ages) {
    let backlogs: Vec<&Backlog> = rows.iter().map(|row| &row.backlog).collect();
    let mut deadline = None;
    let ages = ages.measure(&backlogs, wall_clock(), |index| {
        let (
            Row {
                leader, backlog, ..
            },
            now,
        ) = (&rows[index], monotonic());
        let leader = leader.filter(|_| now < *deadline.get_or_insert(now + READING_TIME_MAX))?;
        Some(leaders.first_timestamp(leader, backlog.partition, backlog.unread.clone()))
    });

    let help = "The age of the oldest record that the group has not consumed.";
    let mut family = text.gauge("klamm_group_lag_seconds", help);
    for (row, age) in rows.iter().zip(ages) {
        let Some(age) = age else { continue };
        family.sample(
            &[
                ("group", &row.backlog.group),
                ("topic", &row.topic),
                ("partition", &row.backlog.partition.index),
            ],
            age.as_millis() as f64 / 1000.0,
        );
    }
}
