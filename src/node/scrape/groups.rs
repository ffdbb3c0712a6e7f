//! The groups that this node coordinates: their members, commits, lag and problems.

use std::sync::Arc;
use std::time::Duration;

use super::ages::{Ages, Backlog};
use crate::broker::groups::GroupSummary;
use crate::env::{monotonic, wall_clock};
use crate::metrics::Exposition;
use crate::replica::{Partition, Replicas};
use crate::types::{Offset, PartitionId};

/// A scrape starts no read of a record after it has spent this long on them.
const READING_TIME_MAX: Duration = Duration::from_millis(250);

/// Where a group stands in one partition.
struct Row<'a> {
    topic: &'a str,
    partition: Arc<Partition>,
    committed: Offset,
    backlog: Backlog,
}

impl Row<'_> {
    fn lag(&self) -> u64 {
        self.backlog.unread.end.since(self.backlog.unread.start)
    }
}

pub fn write(text: &mut Exposition, groups: &[GroupSummary], replicas: &Replicas, ages: &mut Ages) {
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

    let rows = rows(groups, replicas);
    write_offsets(text, &rows);
    write_ages(text, &rows, ages);
}

/// Those of one group and topic lie together.
fn rows<'a>(groups: &'a [GroupSummary], replicas: &Replicas) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for summary in groups {
        for offsets in &summary.offsets {
            let Ok(topic) = replicas.topic_by_id(offsets.id) else {
                continue;
            };
            rows.extend(offsets.partitions.iter().filter_map(|(index, committed)| {
                let partition = topic.partition(*index).ok()?.clone();
                let committed = Offset::from_wire(committed.offset)?;
                let log = partition.offsets();
                let id = PartitionId {
                    topic: topic.id,
                    index: *index,
                };
                Some(Row {
                    topic: &offsets.name,
                    partition,
                    committed,
                    backlog: Backlog {
                        group: summary.group.id.clone(),
                        partition: id,
                        unread: committed.max(log.start)..log.high_watermark,
                    },
                })
            }));
        }
    }
    rows
}

fn write_offsets(text: &mut Exposition, rows: &[Row]) {
    let mut with_sum = |name, sum_name, help, value: fn(&Row) -> u64| {
        let mut each = text.gauge(name, help);
        for row in rows {
            each.sample(
                &[
                    ("consumergroup", &row.backlog.group),
                    ("topic", &row.topic),
                    ("partition", &row.backlog.partition.index),
                ],
                value(row),
            );
        }
        let mut sums = text.untyped(sum_name, "The sum over a topic's partitions.");
        for rows in rows.chunk_by(|a, b| a.backlog.group == b.backlog.group && a.topic == b.topic) {
            // A client may commit any offset.
            let sum: u128 = rows.iter().map(|row| u128::from(value(row))).sum();
            let Row { backlog, topic, .. } = &rows[0];
            sums.sample(&[("consumergroup", &backlog.group), ("topic", topic)], sum);
        }
    };
    with_sum(
        "kafka_consumergroup_current_offset",
        "kafka_consumergroup_current_offset_sum",
        "The group's committed offset.",
        |row| row.committed.0,
    );
    with_sum(
        "kafka_consumergroup_lag",
        "kafka_consumergroup_lag_sum",
        "Offsets that are kept between the group's commit and the high watermark.",
        |row| row.lag(),
    );
}

fn write_ages(text: &mut Exposition, rows: &[Row], ages: &mut Ages) {
    let backlogs: Vec<&Backlog> = rows.iter().map(|row| &row.backlog).collect();
    let mut deadline = None;
    let ages = ages.measure(&backlogs, wall_clock(), |index| {
        let (row, now) = (&rows[index], monotonic());
        (now < *deadline.get_or_insert(now + READING_TIME_MAX))
            .then(|| row.partition.first_timestamp(row.backlog.unread.clone()))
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
