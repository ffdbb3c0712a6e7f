//! Groups, their offsets and their dead letters.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Error, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::paging::{Paged, Wanted};
use super::{Alteration, Context, Named};
use crate::client::{Position, TopicSetting};
use crate::diagnosis::{TopicPartition, Watch};
use crate::operator::groups::{self, Description, Summary};
use crate::operator::reset::{Reset, Target};
use crate::operator::shares;
use crate::protocol::share_tags::Redriven;
use crate::types::Offset;

/// Watches take seconds, and must leave turns to the other operations.
pub const WATCHES_MAX: usize = 8;

/// That of `klamm group describe`.
const WINDOW: Duration = Duration::from_secs(12);

#[derive(Deserialize)]
pub(super) struct Look {
    name: String,
    /// Whether to wait for the findings that take time to see.
    #[serde(default)]
    watch: bool,
}

#[derive(Deserialize)]
pub(super) struct Preview {
    name: String,
    /// A [`Position`].
    to: String,
    #[serde(default)]
    topics: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Offsets {
    name: String,
    offsets: Vec<(Arc<str>, i32, Option<Offset>)>,
}

#[derive(Deserialize)]
pub(super) struct Redrive {
    name: String,
    dry_run: bool,
}

pub(super) async fn list(cx: &Context, wanted: Wanted) -> Result<Paged<Summary>> {
    let all = cx.cluster.list_groups().await?;
    let (listed, place) = wanted.pick(all.types, |(name, _)| name);
    let mut paged = place.of(groups::summarise(&cx.cluster, listed).await?);
    paged.warning = groups::require_whole_list(&all.offline)
        .err()
        .map(|it| it.to_string());
    Ok(paged)
}

pub(super) async fn describe(cx: &Context, Look { name, watch }: Look) -> Result<Value> {
    let first = groups::snapshot(&cx.cluster, &name).await?;
    if first.group.is_share_group() {
        return Ok(json!(
            shares::describe(&cx.cluster, &name, &first.group).await?
        ));
    }
    let mut watch = Watch::new(&first, if watch { WINDOW } else { Duration::ZERO });
    let turn = watch.pause().map(|_| cx.watches.try_acquire()).transpose();
    let _turn = turn.ok().context("too many groups are being watched")?;
    let now = groups::after_watch(&cx.cluster, &name, first, &mut watch).await?;
    Ok(json!(Description::new(&name, &now, &watch)))
}

pub(super) async fn settings(cx: &Context, Named { name }: Named) -> Result<Vec<TopicSetting>> {
    Ok(cx.cluster.group_settings(&name).await?)
}

pub(super) async fn alter(cx: &Context, it: Alteration) -> Result<()> {
    let change = [(it.setting.as_str(), it.value.as_deref())];
    Ok(cx.cluster.alter_group(&it.name, &change).await?)
}

pub(super) async fn delete(cx: &Context, Named { name }: Named) -> Result<()> {
    groups::require_deletable(&cx.cluster, slice::from_ref(&name)).await?;
    Ok(cx.cluster.delete_group(&name).await?)
}

/// With the reason for which the reset would be refused, if there is one.
pub(super) async fn preview_reset(cx: &Context, it: Preview) -> Result<Value> {
    let target = Target {
        to: Some(it.to.parse::<Position>().map_err(Error::msg)?),
        topics: it.topics,
        ..Target::default()
    };
    let reset = Reset::begin(&cx.cluster, &it.name, target).await?;
    let refusal = reset.require_no_members().err();
    match reset.plan().await {
        Ok(plan) => Ok(json!({ "changes": plan, "refusal": refusal.map(|it| it.to_string()) })),
        Err(error) => Err(refusal.unwrap_or(error)),
    }
}

/// To exact offsets, so that it does what the preview showed. Returns those that changed.
pub(super) async fn reset(cx: &Context, Offsets { name, offsets }: Offsets) -> Result<Value> {
    let is_valid = |(_, _, offset): &(_, _, Option<Offset>)| *offset <= Some(Offset::MAX);
    ensure!(offsets.iter().all(is_valid), "an offset is out of range");
    let exact =
        (offsets.iter()).map(|(topic, at, offset)| (TopicPartition::new(topic, *at), *offset));
    let target = Target {
        exact: exact.collect(),
        ..Target::default()
    };
    let reset = Reset::begin(&cx.cluster, &name, target).await?;
    reset.require_no_members()?;
    let plan = reset.plan().await?;
    let changes = reset.changes(&plan);
    if !changes.is_empty() {
        reset.apply(&changes).await?;
    }
    Ok(json!(changes))
}

pub(super) async fn redrive(cx: &Context, Redrive { name, dry_run }: Redrive) -> Result<Redriven> {
    shares::check_redrive(&cx.cluster, &name, &[]).await?;
    shares::redrive(&cx.cluster, &name, &[], dry_run).await
}
