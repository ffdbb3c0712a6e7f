//! Quotas, the throughput limit, and who is throttled.

use anyhow::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::paging::{Paged, Wanted};
use super::{Context, Nothing};
use crate::metadata::{QuotaEntity, QuotaKey};
use crate::operator::quotas::{parse_amount, reasons, set_limit};
use crate::quota::Status;

#[derive(Serialize)]
pub(super) struct Throttling {
    #[serde(flatten)]
    status: Status,
    reasons: Vec<String>,
}

/// No value removes the quota.
#[derive(Deserialize)]
pub(super) struct Change {
    entity: QuotaEntity,
    quota: QuotaKey,
    value: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Limit {
    messages: u64,
    split: String,
}

pub(super) async fn list(cx: &Context, wanted: Wanted) -> Result<Paged<Value>> {
    let entities = cx.cluster.quotas().await?;
    let all = entities.iter().flat_map(|it| {
        let name = it.entity.to_string();
        (it.quotas.iter()).map(move |quota| (name.clone(), &it.entity, quota))
    });
    let (found, place) = wanted.pick(all, |(name, ..)| name);
    let rows = found.into_iter().map(
        |(_, entity, (quota, limit))| json!({ "entity": entity, "quota": quota, "limit": limit }),
    );
    Ok(place.of(rows.collect()))
}

pub(super) async fn throttling(cx: &Context, _: Nothing) -> Result<Throttling> {
    let status = cx.cluster.quota_status().await?;
    let reasons = status.throughput.iter().flat_map(reasons).collect();
    Ok(Throttling { status, reasons })
}

pub(super) async fn alter(cx: &Context, it: Change) -> Result<()> {
    let value = it.value.map(|text| parse_amount(it.quota, &text));
    let change = [(it.quota, value.transpose().map_err(Error::msg)?)];
    Ok(cx.cluster.alter_quotas(&it.entity, &change).await?)
}

pub(super) async fn alter_limit(cx: &Context, Limit { messages, split }: Limit) -> Result<()> {
    let split = split.parse().map_err(Error::msg)?;
    Ok(set_limit(&cx.cluster, Some(messages), Some(split)).await?)
}
