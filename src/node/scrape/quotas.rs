//! What clients use of their quotas and of the throughput limit, and why that has struck.

use std::sync::atomic::Ordering::Relaxed;

use tokio::runtime::Handle;

use crate::broker::Quotas;
use crate::env::monotonic;
use crate::metadata::{EntityType, QuotaKey};
use crate::metrics::Exposition;
use crate::quota::{Cause, Door, FlowStatus, Throughput};
use crate::types::NodeId;

/// A cause is shown for this long after the last throttling.
const CAUSE_SECONDS: u64 = 60;

pub fn write(text: &mut Exposition, quotas: &Quotas, door: &Door, node: NodeId) {
    let throttles = &quotas.throttles;
    let help = "Time for which a kind of quota has held connections back.";
    let mut family = text.counter("klamm_quota_throttled_seconds_total", help);
    for key in QuotaKey::ALL {
        let time = throttles.throttled(key).as_secs_f64();
        family.sample(&[("quota", &key.name())], time);
    }

    let help = "Use in the last 10 s over the quota, for the 100 clients nearest theirs.";
    let mut family = text.gauge("klamm_quota_used_ratio", help);
    for client in throttles.usage(node, monotonic()).clients {
        let [user, id, ip] = EntityType::ALL.map(|it| client.entity.shown(it).unwrap_or_default());
        let quota = client.quota.name();
        family.sample(
            &[
                ("quota", &quota),
                ("user", &user),
                ("client_id", &id),
                ("ip", &ip),
            ],
            client.ratio(),
        );
    }

    let help = "Connections closed for being over a limit by address or by rate.";
    let mut family = text.counter("klamm_connections_refused_total", help);
    for (limit, count) in door.refused() {
        family.sample(&[("limit", &limit)], count);
    }

    // Without a limit, the other nodes are not asked.
    let gather = |_| Handle::current().block_on(quotas.gather()).throughput;
    let limit = throttles.throughput.limit().and_then(gather);
    let flows = Vec::from_iter(limit.into_iter().flat_map(|it| it.flows));
    write_throughput(text, &flows, &throttles.throughput, node);
}

fn write_throughput(text: &mut Exposition, flows: &[FlowStatus], own: &Throughput, node: NodeId) {
    let mut write = |name: &'static str, help, value: &dyn Fn(&FlowStatus) -> f64| {
        let mut family = match name.ends_with("_total") {
            true => text.counter(name, help),
            false => text.gauge(name, help),
        };
        for status in flows {
            family.sample(&[("flow", &status.flow.name())], value(status));
        }
    };
    write(
        "klamm_throughput_limit",
        "Messages a second that the whole cluster may have.",
        &|it| it.limit,
    );
    write(
        "klamm_throughput_share",
        "This node's part of that limit.",
        &|it| (it.nodes.iter().find(|it| it.node == node)).map_or(0.0, |it| it.share),
    );
    write(
        "klamm_throughput_messages_total",
        "Messages counted against the limit, one for each 4 KiB that a record has begun.",
        &|it| own.totals(it.flow).messages.load(Relaxed) as f64,
    );
    write(
        "klamm_throughput_records_total",
        "The records that those were.",
        &|it| own.totals(it.flow).records.load(Relaxed) as f64,
    );
    write(
        "klamm_throughput_throttled_seconds_total",
        "Time for which the limit has held connections back.",
        &|it| own.totals(it.flow).throttled().as_secs_f64(),
    );

    let help = "1 for the reason why the limit has struck in the last minute, on any node.";
    let mut family = text.gauge("klamm_throughput_cause", help);
    for status in flows {
        let recent = status.throttled.filter(|it| it.seconds_ago < CAUSE_SECONDS);
        for cause in Cause::NAMES {
            let is_it = recent.is_some_and(|it| it.cause.name() == cause);
            let labels: [(_, &dyn std::fmt::Display); 2] =
                [("flow", &status.flow.name()), ("cause", &cause)];
            family.sample(&labels, u8::from(is_it));
        }
    }
}
