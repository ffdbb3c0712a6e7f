//! Creates, grows and deletes topics. Checks come in Kafka's order, and speak in its words.

use uuid::Uuid;

use super::placement::{self, invalid_assignment};
use super::{Decision, configs, done, views};
use crate::config::Settings;
use crate::controller::planner::{self, Goal};
use crate::controller::request::{CreatedTopic, DeletedTopic, NewPartitions, NewTopic};
use crate::controller::request::{Reply, TopicRef};
use crate::metadata::{CLUSTER_PARTITIONS_MAX, TOPIC_PARTITIONS_MAX};
use crate::metadata::{Image, Placement, Record, Topic, check_topic_name};
use crate::types::{
    ErrorCode, NodeId, OFFSETS_TOPIC, Refusal, TRANSACTIONS_TOPIC, TopicId, is_internal_topic,
};

/// Kafka's name for its own Raft log. Tools assume that it is never a topic.
const RESERVED_NAME: &str = "__cluster_metadata";

pub fn create(new: &NewTopic, image: &Image, settings: &Settings, fresh_id: Uuid) -> Decision {
    check_name_is_free(&new.name, image)?;
    let mut configs = configs::validate_for_topic(&new.name, &new.configs, image, settings)?;
    let source = views::source_of(new, &configs, image)?;
    let mut default_partitions =
        source.map_or(settings.num_partitions, |it| it.partitions.len() as i32);
    // A count that the operator set is a demand, except that coordinators must always work.
    let demanded = (settings.replicas_of(&new.name)).filter(|_| !is_internal_topic(&new.name));
    let default_replicas =
        demanded.unwrap_or_else(|| planner::default_replicas(&new.name, image, settings));
    let internal = match &*new.name {
        OFFSETS_TOPIC => Some((
            settings.offsets_topic_partitions,
            settings.offsets_topic_segment_bytes,
        )),
        TRANSACTIONS_TOPIC => Some((
            settings.transaction_topic_partitions,
            settings.transaction_topic_segment_bytes,
        )),
        _ => None,
    };
    if let Some((partitions, segment_bytes)) = internal {
        default_partitions = partitions;
        let segment_bytes = segment_bytes.to_string();
        for (key, value) in [
            ("segment.bytes", &*segment_bytes),
            ("compression.type", "producer"),
        ] {
            configs.entry(key.into()).or_insert(value.into());
        }
    }
    if let (TRANSACTIONS_TOPIC, Some(min_isr)) = (&*new.name, settings.transaction_topic_min_isr) {
        let key = "min.insync.replicas".into();
        configs.entry(key).or_insert(min_isr.to_string());
    }

    let id = TopicId(fresh_id);
    let is_default = new.replication_factor.is_none() && new.assignment.is_empty();
    let (placement, steering) = if new.assignment.is_empty() {
        let (placement, own) = place(new, image, default_partitions, default_replicas)?;
        let is_overruled = own != placement.pattern[0].len();
        (
            placement,
            is_overruled.then(|| placement::own_count(id, own, is_default)),
        )
    } else {
        let pinned = placement::pin(id, 0..new.assignment.len());
        (place_as_assigned(new, image)?, Some(pinned))
    };
    check_topic_limit(placement.partitions)?;
    // A cluster that is full of other topics must still be able to keep offsets.
    if !is_internal_topic(&new.name) {
        check_cluster_limit(image, placement.partitions, settings)?;
    }

    let created = CreatedTopic {
        id,
        partitions: placement.partitions,
        replication_factor: placement.pattern[0].len(),
        configs: configs.clone(),
    };
    let record = Record::CreateTopic {
        name: new.name.as_str().into(),
        id,
        placement,
        configs,
        default_replicas: is_default,
    };
    let tie = source.map(|it| Record::MakeView {
        view: id,
        source: it.id,
    });
    let records = [record].into_iter().chain(steering).chain(tie).collect();
    Ok((records, Reply::Created(created)))
}

pub fn grow(new: &NewPartitions, image: &Image, settings: &Settings) -> Decision {
    let topic = (image.topic(&new.topic)).ok_or(ErrorCode::UnknownTopicOrPartition)?;
    let (name, present) = (&topic.name, topic.partitions.len());
    if is_internal_topic(name) {
        return Err(Refusal::new(
            ErrorCode::InvalidTopicException,
            format!("The internal topic {name} cannot grow: groups would lose their offsets."),
        ));
    }
    views::check_may_grow(topic)?;
    let invalid = |message| Err(Refusal::new(ErrorCode::InvalidPartitions, message));
    let added = match usize::try_from(new.total).map(|total| total.checked_sub(present)) {
        Ok(Some(0)) => return invalid(format!("Topic already has {present} partition(s).")),
        Ok(Some(added)) => added,
        Ok(None) | Err(_) => {
            return invalid(format!(
                "The topic {name} currently has {present} partition(s); {} would not be an \
                 increase.",
                new.total
            ));
        }
    };
    let mut records = extend(topic, added, new.assignment.as_deref(), image, settings)?;
    check_topic_limit(present + added)?;
    let topics = 1 + image.views_of(topic.id).count();
    check_cluster_limit(image, added * topics, settings)?;
    for view in image.views_of(topic.id) {
        records.extend(extend(view, added, None, image, settings)?);
    }
    done(records)
}

/// The records that give `topic` more partitions.
fn extend(
    topic: &Topic,
    added: usize,
    assignment: Option<&[Vec<NodeId>]>,
    image: &Image,
    settings: &Settings,
) -> Result<Vec<Record>, Refusal> {
    // Removed nodes keep their places in a partition until there are others to take them.
    let replicas = topic.replication_factor().min(image.brokers().count());
    let mut goal = Goal::of(topic, image, settings);
    // As in Kafka, they follow a first partition that was reassigned to another count.
    let follows = topic.partitions[0].is_pinned && goal.policy.is_none() && goal.count != replicas;
    goal.count = if follows { replicas } else { goal.count };
    let placement = match assignment {
        None => placement::spread(image, &goal, &topic.partitions, added)?,
        Some(lists) if lists.len() == added => {
            let lists: Vec<_> = lists.iter().map(Vec::as_slice).collect();
            placement::manual(image, &lists, replicas)?
        }
        Some(lists) => {
            return Err(invalid_assignment(format!(
                "Attempted to add {added} additional partition(s), but only {} assignment(s) were \
                 specified.",
                lists.len()
            )));
        }
    };
    let (topic, present) = (topic.id, topic.partitions.len());
    let is_pinned = follows || assignment.is_some();
    let pinned = is_pinned.then(|| placement::pin(topic, present..present + added));
    let record = Record::AddPartitions { topic, placement };
    Ok([record].into_iter().chain(pinned).collect())
}

pub fn delete(topic: &TopicRef, image: &Image, settings: &Settings) -> Decision {
    if !settings.delete_topic_enable {
        let message = "Topic deletion is disabled.";
        return Err(Refusal::new(ErrorCode::TopicDeletionDisabled, message));
    }
    let topic = match topic {
        TopicRef::Name(name) => image.topic(name).ok_or(Refusal::new(
            ErrorCode::UnknownTopicOrPartition,
            "This server does not host this topic-partition.",
        )),
        TopicRef::Id(id) => image.topic_by_id(*id).ok_or(Refusal::new(
            ErrorCode::UnknownTopicId,
            "This server does not host this topic ID.",
        )),
    }?;
    let (name, id) = (topic.name.clone(), topic.id);
    if is_internal_topic(&name) {
        let message = format!("The internal topic {name} cannot be deleted.");
        return Err(Refusal::new(ErrorCode::InvalidTopicException, message));
    }
    let reply = Reply::Deleted(DeletedTopic { name, id });
    Ok((vec![Record::DeleteTopic(id)], reply))
}

fn check_name_is_free(name: &str, image: &Image) -> Result<(), Refusal> {
    check_topic_name(name)?;
    if name == RESERVED_NAME {
        let message = format!("Creation of internal topic {name} is prohibited.");
        return Err(Refusal::new(ErrorCode::InvalidRequest, message));
    }
    if image.topic(name).is_some() {
        let message = format!("Topic '{name}' already exists.");
        return Err(Refusal::new(ErrorCode::TopicAlreadyExists, message));
    }
    // An internal topic may not exist yet, but must never find its name taken.
    let unified = name.replace('.', "_");
    let internal = (unified != name && is_internal_topic(&unified)).then_some(unified.as_str());
    match image.colliding_topic(name).or(internal) {
        Some(other) => Err(Refusal::new(
            ErrorCode::InvalidTopicException,
            format!("Topic '{name}' collides with existing topic: {other}"),
        )),
        None => Ok(()),
    }
}

/// Also returns the topic's own replica count, which a policy may have overruled.
fn place(
    new: &NewTopic,
    image: &Image,
    default_partitions: i32,
    default_replicas: usize,
) -> Result<(Placement, usize), Refusal> {
    let replicas = match new.replication_factor {
        None => default_replicas,
        Some(replicas @ 1..) => replicas as usize,
        Some(_) => {
            return Err(Refusal::new(
                ErrorCode::InvalidReplicationFactor,
                "Replication factor must be larger than 0, or -1 to use the default value.",
            ));
        }
    };
    let goal = Goal::new(&new.name, replicas, image);
    match new.partitions.unwrap_or(default_partitions) {
        1.. if goal.policy.is_none() && replicas > planner::staying_nodes(image) => {
            Err(placement::too_few_nodes(replicas, image))
        }
        partitions @ 1.. => Ok((
            placement::spread(image, &goal, &[], partitions as usize)?,
            replicas,
        )),
        _ => Err(Refusal::new(
            ErrorCode::InvalidPartitions,
            "Number of partitions was set to an invalid non-positive value.",
        )),
    }
}

fn place_as_assigned(new: &NewTopic, image: &Image) -> Result<Placement, Refusal> {
    let also_set = (new.replication_factor.map(|_| "replication factor"))
        .or(new.partitions.map(|_| "numPartitions"));
    if let Some(count) = also_set {
        return Err(Refusal::new(
            ErrorCode::InvalidRequest,
            format!("A manual partition assignment was specified, but {count} was not set to -1."),
        ));
    }
    let mut sorted: Vec<_> = new.assignment.iter().collect();
    sorted.sort_by_key(|(index, _)| *index);
    if let Some(pair) = sorted.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(invalid_assignment(format!(
            "Found multiple manual partition assignments for partition {}",
            pair[0].0
        )));
    }
    if (0..).zip(&sorted).any(|(due, (index, _))| due != *index) {
        let message = "partitions should be a consecutive 0-based integer sequence";
        return Err(invalid_assignment(message.to_owned()));
    }
    let lists: Vec<_> = sorted.iter().map(|(_, list)| list.as_slice()).collect();
    placement::manual(image, &lists, lists[0].len())
}

fn check_topic_limit(partitions: usize) -> Result<(), Refusal> {
    check_limit("topic", partitions, TOPIC_PARTITIONS_MAX)
}

fn check_cluster_limit(image: &Image, added: usize, settings: &Settings) -> Result<(), Refusal> {
    let partitions = image.partition_count() + added;
    let limit = CLUSTER_PARTITIONS_MAX.min(settings.memory.partitions());
    check_limit("cluster", partitions, limit)
}

fn check_limit(whole: &str, partitions: usize, limit: usize) -> Result<(), Refusal> {
    if partitions <= limit {
        return Ok(());
    }
    Err(Refusal::new(
        ErrorCode::PolicyViolation,
        format!("The {whole} would have {partitions} partitions, and the limit is {limit}."),
    ))
}
