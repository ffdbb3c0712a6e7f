//! Topics.

use anyhow::Result;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::paging::{Paged, Wanted};
use super::{Alteration, Context, Named};
use crate::client::{Cluster, Isolation, NewTopic};
use crate::operator::topics::{self, Description, Summary, View};

/// Topics that are looked up at once.
const LOOKUPS_MAX: usize = 8;

#[derive(Serialize)]
pub(super) struct Row {
    #[serde(flatten)]
    summary: Summary,
    /// From the starts to the ends. `None` unless all of them are known.
    records: Option<u64>,
    view: Option<View>,
}

#[derive(Deserialize)]
pub(super) struct Growth {
    name: String,
    partitions: i32,
}

pub(super) async fn list(cx: &Context, wanted: Wanted) -> Result<Paged<Row>> {
    let all = topics::list(&cx.cluster, wanted.internal).await?;
    let (summaries, place) = wanted.pick(all, |topic| &topic.name);
    let rows = stream::iter(summaries).map(|summary| row(cx, summary));
    Ok(place.of(rows.buffered(LOOKUPS_MAX).collect().await))
}

async fn row(cx: &Context, summary: Summary) -> Row {
    // Settings are asked for only where they have something to say, since a denial is logged.
    let image = cx.backend.admin.image();
    let settings = match image
        .topic(&summary.name)
        .is_some_and(|it| it.view.is_some())
    {
        true => cx.cluster.topic_settings(&summary.name).await.ok(),
        false => None,
    };
    Row {
        records: records(&cx.cluster, &summary).await,
        view: settings.and_then(|settings| View::among(&settings)),
        summary,
    }
}

async fn records(cluster: &Cluster, topic: &Summary) -> Option<u64> {
    let bounds = cluster.known_bounds(&topic.name, Isolation::ReadUncommitted);
    let bounds = bounds.await.ok()?;
    (bounds.len() == topic.partitions)
        .then(|| bounds.values().map(|it| it.end.since(it.start)).sum())
}

/// Without settings, for a user who may not see them.
pub(super) async fn describe(cx: &Context, Named { name }: Named) -> Result<Description> {
    let mut description = topics::describe(&cx.cluster, &name).await?;
    // The rule takes the same right.
    if description.rule.is_some() {
        description.add_settings(&cx.cluster).await?;
    }
    Ok(description)
}

pub(super) async fn create(cx: &Context, new: NewTopic) -> Result<()> {
    cx.cluster.create_topic(&new).await?;
    match cx.cluster.await_topic(&new.name).await {
        // The right to create a topic does not include the right to see it.
        Err(error) if error.is_denial() => Ok(()),
        outcome => Ok(outcome?),
    }
}

pub(super) async fn alter(cx: &Context, it: Alteration) -> Result<()> {
    let change = [(it.setting.as_str(), it.value.as_deref())];
    Ok(cx.cluster.alter_topic(&it.name, &change).await?)
}

pub(super) async fn grow(cx: &Context, Growth { name, partitions }: Growth) -> Result<()> {
    Ok(cx.cluster.grow_topic(&name, partitions).await?)
}

pub(super) async fn delete(cx: &Context, Named { name }: Named) -> Result<()> {
    Ok(cx.cluster.delete_topic(&name).await?)
}
