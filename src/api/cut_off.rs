//! Sends clients on from a node that is cut off from the others.
//!
//! Its image has it lead partitions that it must refuse, and clients ask for metadata where they are
//! already connected, so they would be sent back to it for ever. It therefore names no leader for
//! those partitions, and hangs up. Each function returns whether it has changed the response.

use kafka_protocol::messages::{BrokerId, FindCoordinatorResponse, MetadataResponse};

use super::group::find_coordinator::internal_topic;
use crate::broker::Records;
use crate::coordinator::runtime::partition_for;
use crate::types::ErrorCode;

pub fn disown_partitions(records: &Records, response: &mut MetadataResponse) -> bool {
    let Some(find) = records.topics_if_cut_off() else {
        return false;
    };
    let mut changed = false;
    for topic in &mut response.topics {
        let Some(own) = (topic.name.as_ref()).and_then(|name| find(name)) else {
            continue;
        };
        for shown in &mut topic.partitions {
            if (own.partition(shown.partition_index)).is_ok_and(|it| it.may_be_deposed()) {
                shown.error_code = ErrorCode::LeaderNotAvailable.code();
                shown.leader_id = BrokerId(-1);
                changed = true;
            }
        }
    }
    changed
}

/// `key` is that of a request from before v4, whose response does not repeat it.
pub fn disown_keys(
    records: &Records,
    (key_type, key): (i8, &str),
    response: &mut FindCoordinatorResponse,
) -> bool {
    let Some(own) = (internal_topic(key_type).ok()).and_then(|it| records.topics_if_cut_off()?(it))
    else {
        return false;
    };
    let mut changed = false;
    let mut disown = |key: &str, error_code: &mut i16| {
        let partition = partition_for(key, &own.partitions);
        if *error_code == 0 && partition.is_some_and(|it| it.may_be_deposed()) {
            *error_code = ErrorCode::CoordinatorNotAvailable.code();
            changed = true;
        }
    };
    if response.coordinators.is_empty() {
        disown(key, &mut response.error_code);
    }
    (response.coordinators.iter_mut()).for_each(|it| disown(&it.key, &mut it.error_code));
    changed
}
