//! Changes to topics, under the client's `controller_mutation_rate` (KIP-599).

use std::collections::HashSet;

use super::items::carry_out;
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::config::view_source;
use crate::controller::{NewPartitions, NewTopic, TopicRef};
use crate::metadata::Image;
use crate::security::Action;
use crate::types::{ErrorCode, Refusal};

pub trait Mutation {
    /// From this version of its API on, a client understands a refusal. Before, it is only slowed.
    const STRICT_VERSION: i16;
    const ACTION: Action;

    fn topic<'a>(&'a self, image: &'a Image) -> Option<&'a str>;

    /// How many partitions it creates or deletes, if it succeeds.
    fn partitions(&self, admin: &Admin, image: &Image) -> u64;
}

/// As [`carry_out`], for as many changes as the quota admits.
pub async fn carry_out_within_quota<T: Mutation, U, F>(
    admin: &Admin,
    cx: &Context,
    mut changes: Vec<Result<T, Refusal>>,
    operation: impl FnOnce(Vec<T>) -> F,
) -> Vec<Result<U, Refusal>>
where
    F: Future<Output = Vec<Result<U, Refusal>>>,
{
    let Some(mut mutations) = cx.account.mutations() else {
        return carry_out(changes, operation).await;
    };
    let image = admin.image();
    let mut costs = Vec::with_capacity(changes.len());
    for change in &mut changes {
        // What will be denied costs nothing, or a refusal would show that a hidden topic exists.
        let allows = |topic: &str| (admin.authorizer()).allows(&cx.principal, T::ACTION, topic);
        let allowed = (change.as_ref().ok()).filter(|it| it.topic(&image).is_some_and(allows));
        let cost = allowed.map_or(0, |it| it.partitions(admin, &image));
        if !mutations.admits(cost) && cx.version >= T::STRICT_VERSION {
            let message = "This client has created or deleted too many partitions lately.";
            *change = Err(Refusal::new(ErrorCode::ThrottlingQuotaExceeded, message));
        }
        costs.push(cost);
    }
    let outcomes = carry_out(changes, operation).await;
    let done = costs.iter().zip(&outcomes).filter(|(_, it)| it.is_ok());
    mutations.charge(done.map(|(cost, _)| cost).sum());
    mutations.throttle();
    outcomes
}

/// The connection is not throttled for these, since it may carry records too. A topic that is not
/// admitted stays unknown, and the client asks again. Returns those that the client may not create.
pub async fn auto_create_within_quota<'a>(
    admin: &Admin,
    cx: &Context,
    mut names: Vec<&'a str>,
) -> HashSet<&'a str> {
    let Some(mut mutations) = cx.account.mutations() else {
        return admin.auto_create_topics(&cx.principal, names).await;
    };
    let image = admin.image();
    let allows = |name: &str| (admin.authorizer()).allows(&cx.principal, Action::CreateTopic, name);
    names.retain(|name| {
        image.topic(name).is_none()
            && (!allows(name) || mutations.admits(admin.default_partitions()))
    });
    let denied = admin.auto_create_topics(&cx.principal, names.clone()).await;
    let image = admin.image();
    let created = names.iter().filter_map(|name| image.topic(name));
    mutations.charge(created.map(|topic| topic.partitions.len() as u64).sum());
    denied
}

impl Mutation for NewTopic {
    const STRICT_VERSION: i16 = 6;
    const ACTION: Action = Action::CreateTopic;

    fn topic<'a>(&'a self, _: &'a Image) -> Option<&'a str> {
        Some(&self.name)
    }

    fn partitions(&self, admin: &Admin, image: &Image) -> u64 {
        match (self.partitions, self.assignment.len()) {
            _ if image.topic(&self.name).is_some() => 0,
            (Some(count), _) => count.max(0) as u64,
            (None, 0) => match view_source(&self.configs).and_then(|name| image.topic(name)) {
                Some(source) => source.partitions.len() as u64,
                None => admin.default_partitions(),
            },
            (None, assigned) => assigned as u64,
        }
    }
}

impl Mutation for NewPartitions {
    const STRICT_VERSION: i16 = 3;
    const ACTION: Action = Action::AddPartitions;

    fn topic<'a>(&'a self, _: &'a Image) -> Option<&'a str> {
        Some(&self.topic)
    }

    fn partitions(&self, _: &Admin, image: &Image) -> u64 {
        let (topic, total) = (image.topic(&self.topic), self.total.max(0) as u64);
        topic.map_or(0, |it| {
            let topics = 1 + image.views_of(it.id).count() as u64;
            topics * total.saturating_sub(it.partitions.len() as u64)
        })
    }
}

impl Mutation for TopicRef {
    const STRICT_VERSION: i16 = 5;
    const ACTION: Action = Action::DeleteTopic;

    fn topic<'a>(&'a self, image: &'a Image) -> Option<&'a str> {
        match self {
            Self::Name(name) => Some(name),
            Self::Id(id) => Some(&image.topic_by_id(*id)?.name),
        }
    }

    fn partitions(&self, _: &Admin, image: &Image) -> u64 {
        let topic = match self {
            Self::Name(name) => image.topic(name),
            Self::Id(id) => image.topic_by_id(*id),
        };
        topic.map_or(0, |topic| topic.partitions.len() as u64)
    }
}
