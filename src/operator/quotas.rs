//! Quotas as users write them, the throughput limit, and why it struck.

use std::time::Duration;

use bytesize::ByteSize;

use crate::client::{self, Cluster};
use crate::config::{Split, ThroughputLimit};
use crate::diagnosis::words::span;
use crate::metadata::QuotaKey;
use crate::quota::{Cause, Finding, Flow, FlowStatus, LimitStatus};

/// A figure in the quota's unit, such as `10MiB`.
pub fn parse_amount(key: QuotaKey, text: &str) -> Result<f64, String> {
    match key {
        QuotaKey::ProducerByteRate | QuotaKey::ConsumerByteRate => {
            let bytes = text.parse::<ByteSize>();
            Ok(bytes.or(Err("give a size, such as 10MiB"))?.as_u64() as f64)
        }
        _ => Ok(text.parse().or(Err("give a number"))?),
    }
}

/// What is not given stays as it is. No messages at all means no limit.
pub async fn set_limit(
    cluster: &Cluster,
    messages: Option<u64>,
    split: Option<Split>,
) -> client::Result<()> {
    let given = [
        (ThroughputLimit::KEY, messages.map(|it| it.to_string())),
        (ThroughputLimit::SPLIT_KEY, split.map(|it| it.to_string())),
    ];
    let changes = given.iter().map(|(key, value)| (*key, value.as_deref()));
    let changes: Vec<_> = changes.filter(|(_, value)| value.is_some()).collect();
    cluster.alter_cluster(&changes).await
}

/// A sentence for each flow that was throttled lately.
pub fn reasons(limit: &LimitStatus) -> impl Iterator<Item = String> {
    (limit.flows.iter()).filter_map(|flow| Some(explain(flow, flow.throttled?)))
}

fn explain(status: &FlowStatus, finding: Finding) -> String {
    let (own, other) = match status.flow {
        Flow::Produce => ("Producing", "consuming"),
        Flow::Consume => ("Consuming", "producing"),
    };
    let reason = match finding.cause {
        Cause::LargeRecords {
            messages_per_record,
        } => format!(
            "large records. Each counted as {messages_per_record:.1} messages, so only {:.0} fit in \
             a second. Send smaller records, or raise the limit.",
            status.limit / messages_per_record
        ),
        Cause::Burst {
            peak,
            minute_average,
        } => format!(
            "a short burst. It reached {peak:.0} messages a second, while the minute's average was \
             {minute_average:.0}. Spread the traffic out, or raise the limit."
        ),
        Cause::Split { other_flow, better } => format!(
            "a split that does not fit the traffic, since {other} needed only {other_flow:.0} \
             messages a second. Try `klamm quota limit --split {better}`."
        ),
        Cause::Overload => "steady traffic over the limit, which no other split would ease. Raise \
                            the limit."
            .into(),
    };
    let ago = span(Duration::from_secs(finding.seconds_ago));
    format!("{own} was throttled {ago} ago, by {reason}")
}
