//! Changes the configs of topics, groups and brokers.

use super::{Decision, views};
use crate::config::{self, DEAD_LETTER_TOPIC, Overrides, Scope, Settings};
use crate::controller::request::{ConfigChange, ConfigResource, Reply};
use crate::metadata::{Image, Record, Resource, check_topic_name};
use crate::types::{ErrorCode, Refusal, is_internal_topic};

/// What an internal topic always has, whatever the broker's defaults. Without either, state that
/// was acknowledged could be lost.
const INTERNAL_CONFIGS: [(&str, &str); 2] =
    [("cleanup.policy", "compact"), ("klamm.durability", "fsync")];

/// The most groups that may have overrides, which outlive the group.
const CONFIGURED_GROUPS_MAX: usize = 10_000;

pub fn alter(change: &ConfigChange, image: &Image, settings: &Settings) -> Decision {
    let (resource, scope) = resolve(&change.resource, image)?;
    let present = image.configs(resource.clone());
    let fixed = views::fixed(present);
    let start = if change.replace { &fixed } else { present };
    let edits = (change.edits.iter()).map(|edit| (edit.key.as_str(), &edit.operation));
    let edited = config::apply(scope, start, edits)?;
    let configs = match &change.resource {
        ConfigResource::Topic(name) => validate_for_topic(name, &edited, image, settings)?,
        _ => image.defaults(settings).validate(scope, &edited)?,
    };
    views::check_change(present, &configs)?;
    check_dead_letter_topic(&configs)?;
    let is_new_group = scope == Scope::Group && present.is_empty() && !configs.is_empty();
    if is_new_group && image.configured_groups().len() >= CONFIGURED_GROUPS_MAX {
        let message = format!("At most {CONFIGURED_GROUPS_MAX} groups may have settings.");
        return Err(Refusal::new(ErrorCode::PolicyViolation, message));
    }
    let record = (configs != *present).then_some(Record::SetConfigs { resource, configs });
    Ok((Vec::from_iter(record), Reply::Done))
}

/// The overrides to store for a topic that is to have `configs`.
pub fn validate_for_topic(
    name: &str,
    configs: &Overrides,
    image: &Image,
    settings: &Settings,
) -> Result<Overrides, Refusal> {
    let mut configs = image.defaults(settings).validate(Scope::Topic, configs)?;
    if is_internal_topic(name) {
        for (key, required) in INTERNAL_CONFIGS {
            if configs.entry(key.into()).or_insert(required.into()) != required {
                let message = format!("The internal topic {name} must have {key}={required}.");
                return Err(Refusal::new(ErrorCode::InvalidConfig, message));
            }
        }
    }
    Ok(configs)
}

/// Records would wait for ever for a topic that cannot be created.
fn check_dead_letter_topic(configs: &Overrides) -> Result<(), Refusal> {
    let name = configs
        .get(DEAD_LETTER_TOPIC)
        .filter(|name| !name.is_empty());
    let checked = name.map_or(Ok(()), |name| check_topic_name(name));
    checked.map_err(|refusal| Refusal {
        code: ErrorCode::InvalidConfig,
        ..refusal
    })
}

fn resolve(resource: &ConfigResource, image: &Image) -> Result<(Resource, Scope), Refusal> {
    match resource {
        ConfigResource::Cluster => Ok((Resource::Cluster, Scope::Cluster)),
        ConfigResource::Broker(id) => match image.broker(*id) {
            Some(_) => Ok((Resource::Broker(*id), Scope::Broker)),
            None => Err(Refusal::new(
                ErrorCode::BrokerIdNotRegistered,
                format!("No node with id {id} found."),
            )),
        },
        ConfigResource::Group(id) => Ok((Resource::Group(id.as_str().into()), Scope::Group)),
        ConfigResource::Topic(name) if name.is_empty() => Err(Refusal::new(
            ErrorCode::InvalidRequest,
            "Default topic resources are not allowed.",
        )),
        ConfigResource::Topic(name) => {
            check_topic_name(name)?;
            let topic = image.topic(name).ok_or_else(|| {
                let message = format!("The topic '{name}' does not exist.");
                Refusal::new(ErrorCode::UnknownTopicOrPartition, message)
            })?;
            Ok((Resource::Topic(topic.id), Scope::Topic))
        }
    }
}
