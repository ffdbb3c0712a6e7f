//! Where the share groups that this node coordinates stand.

use std::sync::Arc;

use super::leaders::Leaders;
use crate::broker::groups::GroupSummary;
use crate::coordinator::group::share::Summary;
use crate::metadata::Image;
use crate::metrics::Exposition;

pub fn write(text: &mut Exposition, groups: &[GroupSummary], image: &Image, leaders: &Leaders) {
    let readable = leaders.readable(image, ledgers(groups).map(|(_, it)| it.partition));
    let mut gauge = |name, help, value: &dyn Fn(&Summary) -> Option<u64>| {
        let mut family = text.gauge(name, help);
        for (group, ledger) in ledgers(groups) {
            let id = ledger.partition;
            if let (Some(topic), Some(value)) = (image.topic_by_id(id.topic), value(ledger)) {
                family.sample(
                    &[
                        ("group", group),
                        ("topic", &topic.name),
                        ("partition", &id.index),
                    ],
                    value,
                );
            }
        }
    };
    gauge(
        "klamm_share_group_lag",
        "Records that the share group has not finished.",
        &|it| Some(it.lag(&readable.get(&it.partition)?.1)),
    );
    gauge(
        "klamm_share_group_held",
        "Records that wait for the time of their next delivery.",
        &|it| Some(it.held),
    );
    gauge(
        "klamm_share_group_dead",
        "Records that wait for their dead letters to be written.",
        &|it| Some(it.dead),
    );
}

/// A group and its lag, for each partition in which that is known.
pub fn lags(groups: &[GroupSummary], image: &Image, leaders: &Leaders) -> Vec<(Arc<str>, u64)> {
    let readable = leaders.readable(image, ledgers(groups).map(|(_, it)| it.partition));
    let lag = |(group, it): (&Arc<str>, &Summary)| {
        Some((group.clone(), it.lag(&readable.get(&it.partition)?.1)))
    };
    ledgers(groups).filter_map(lag).collect()
}

fn ledgers(groups: &[GroupSummary]) -> impl Iterator<Item = (&Arc<str>, &Summary)> {
    (groups.iter()).flat_map(|it| it.ledgers.iter().map(move |ledger| (&it.group.id, ledger)))
}
