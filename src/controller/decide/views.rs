//! What a view may be of, and what cannot change about it.

use crate::config::{Overrides, VIEW_SOURCE, VIEW_TAGS, view_source};
use crate::controller::request::NewTopic;
use crate::metadata::{Image, Topic};
use crate::types::{ErrorCode, Refusal, is_internal_topic};

/// Each reads its source by itself, and all grow with it in one entry of the log.
const VIEWS_MAX: usize = 100;

const FIXED: [&str; 2] = [VIEW_SOURCE, VIEW_TAGS];

/// The source of a new topic whose `configs` have been validated, if they ask for a view.
pub fn source_of<'a>(
    new: &NewTopic,
    configs: &Overrides,
    image: &'a Image,
) -> Result<Option<&'a Topic>, Refusal> {
    let name = match (view_source(configs), configs.contains_key(VIEW_TAGS)) {
        (None, false) => return Ok(None),
        (Some(name), true) => name,
        _ => return invalid(format!("A view needs both {VIEW_SOURCE} and {VIEW_TAGS}.")),
    };
    if is_internal_topic(name) || is_internal_topic(&new.name) {
        return invalid("An internal topic can neither have a view nor be one.".into());
    }
    // Clients would retry after UNKNOWN_TOPIC_OR_PARTITION.
    let Some(source) = image.topic(name) else {
        return invalid(format!("The view's source {name:?} does not exist."));
    };
    if source.view.is_some() {
        return invalid(format!(
            "The topic {name} is a view, and cannot be a source. Make a view of its source."
        ));
    }
    check_settings(configs)?;
    let count = source.partitions.len();
    if new.partitions.is_some_and(|it| it as usize != count)
        || ![0, count].contains(&new.assignment.len())
    {
        let message = format!("A view has as many partitions as its source: {name} has {count}.");
        return Err(Refusal::new(ErrorCode::InvalidPartitions, message));
    }
    if image.views_of(source.id).count() >= VIEWS_MAX {
        let message = format!("A topic may have at most {VIEWS_MAX} views.");
        return Err(Refusal::new(ErrorCode::PolicyViolation, message));
    }
    Ok(Some(source))
}

/// What AlterConfigs starts from. It replaces a topic's overrides, and need not repeat these.
pub fn fixed(configs: &Overrides) -> Overrides {
    let mut fixed = configs.clone();
    fixed.retain(|key, _| FIXED.contains(&key.as_str()));
    fixed
}

/// For a topic that has `present` and is to have `wanted`, both validated.
pub fn check_change(present: &Overrides, wanted: &Overrides) -> Result<(), Refusal> {
    match (view_source(present), fixed(present) == fixed(wanted)) {
        (None, true) => Ok(()),
        (None, false) => invalid("A topic can be made a view only when it is created.".into()),
        (Some(_), true) => check_settings(wanted),
        (Some(_), false) => invalid(
            "A view's source and tags cannot change, since its records were chosen by them. \
             Create another view."
                .into(),
        ),
    }
}

pub fn check_may_grow(topic: &Topic) -> Result<(), Refusal> {
    let Some(source) = view_source(&topic.configs) else {
        return Ok(());
    };
    let message = format!("A view gains partitions only when its source, {source}, does.");
    Err(Refusal::new(ErrorCode::InvalidPartitions, message))
}

fn check_settings(configs: &Overrides) -> Result<(), Refusal> {
    let has = |key: &str, value: &str| configs.get(key).is_some_and(|it| it == value);
    if has("message.timestamp.type", "LogAppendTime") {
        return invalid(
            "A view's records keep the timestamps that they have in its source.".into(),
        );
    }
    if has("errors.deadletterqueue.group.enable", "true") {
        return invalid("A view is read-only, so it cannot take dead letters.".into());
    }
    Ok(())
}

fn invalid<T>(message: String) -> Result<T, Refusal> {
    Err(Refusal::new(ErrorCode::InvalidConfig, message))
}
