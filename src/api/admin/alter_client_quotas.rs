//! AlterClientQuotas, v0-1. The versions differ only in encoding.

use std::collections::{BTreeMap, HashSet};

use kafka_protocol::messages::alter_client_quotas_request::EntryData;
use kafka_protocol::messages::alter_client_quotas_response as response;
use kafka_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};
use kafka_protocol::protocol::StrBytes;

use super::items::{carry_out, distinct};
use crate::api::Context;
use crate::broker::Quotas;
use crate::controller::QuotaChange;
use crate::metadata::{EntityType, QuotaKey, QuotaValue};
use crate::types::{ErrorCode, Refusal};

pub async fn handle(
    quotas: &Quotas,
    cx: &Context,
    request: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    let entries = distinct(&request.entries, names);
    let converted = (entries.iter()).map(|entry| convert(entry.alone("Duplicate entity.")?));
    let alter = |changes| quotas.alter(&cx.principal, changes, request.validate_only);
    let outcomes = carry_out(converted.collect(), alter).await;

    let results = entries.iter().zip(outcomes).map(|(entry, outcome)| {
        let entity = names(entry.item).into_iter().map(|(kind, name)| {
            response::EntityData::default()
                .with_entity_type(kind.clone())
                .with_entity_name(name.cloned())
        });
        response::EntryData::default()
            .with_entity(entity.collect())
            .with_error_code(Refusal::code_of(&outcome))
            .with_error_message(Refusal::message_of(&outcome))
    });
    AlterClientQuotasResponse::default().with_entries(results.collect())
}

/// As in Kafka, the last name of each type counts.
fn names(entry: &EntryData) -> BTreeMap<&StrBytes, Option<&StrBytes>> {
    let parts = entry.entity.iter();
    (parts.map(|part| (&part.entity_type, part.entity_name.as_ref()))).collect()
}

fn convert(entry: &EntryData) -> Result<QuotaChange, Refusal> {
    let invalid = |message: String| Refusal::new(ErrorCode::InvalidRequest, message);
    let mut change = QuotaChange::default();
    for (kind, name) in names(entry) {
        let unknown = || invalid(format!("{:?} is not an entity type.", kind.as_str()));
        let kind = EntityType::named(kind).ok_or_else(unknown)?;
        (change.entity.0).insert(kind, name.map(|name| name.as_str().into()));
    }
    let mut seen = HashSet::new();
    for op in &entry.ops {
        let (name, value) = (op.key.as_str(), QuotaValue::new(op.value));
        match QuotaKey::named(name) {
            _ if !seen.insert(name) => return Err(invalid(format!("{name:?} is named twice."))),
            Some(key) => drop(change.edits.insert(key, (!op.remove).then_some(value))),
            None if op.remove => {}
            None => return Err(invalid(format!("{name:?} is not a quota."))),
        }
    }
    Ok(change)
}
