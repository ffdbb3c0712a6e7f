//! DescribeClientQuotas, v0-1. The versions differ only in encoding, but v1 can carry
//! [`QUOTA_STATUS_TAG`].

use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use super::text;
use crate::api::Context;
use crate::broker::{NameMatch, QuotaFilter, Quotas};
use crate::metadata::{EntityType, QuotaEntity, QuotaValues};
use crate::protocol::QUOTA_STATUS_TAG;
use crate::types::{ErrorCode, Refusal};

pub async fn handle(
    quotas: &Quotas,
    cx: &Context,
    request: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    let outcome = describe(quotas, cx, request).await;
    let (code, message) = (Refusal::code_of(&outcome), Refusal::message_of(&outcome));
    let refused = |_| DescribeClientQuotasResponse::default().with_entries(None);
    (outcome.unwrap_or_else(refused))
        .with_error_code(code)
        .with_error_message(message)
}

async fn describe(
    quotas: &Quotas,
    cx: &Context,
    request: DescribeClientQuotasRequest,
) -> Result<DescribeClientQuotasResponse, Refusal> {
    let found = quotas.list(&cx.principal, &filter(&request)?)?;
    let mut response = DescribeClientQuotasResponse::default()
        .with_entries(Some(found.into_iter().map(entry).collect()));
    if (request.unknown_tagged_fields).contains_key(&QUOTA_STATUS_TAG) {
        let status = quotas.status(&cx.principal).await?;
        let json = serde_json::to_vec(&status).expect("a status is JSON");
        (response.unknown_tagged_fields).insert(QUOTA_STATUS_TAG, json.into());
    }
    Ok(response)
}

fn filter(request: &DescribeClientQuotasRequest) -> Result<QuotaFilter, Refusal> {
    let mut filter = QuotaFilter {
        strict: request.strict,
        ..QuotaFilter::default()
    };
    for component in &request.components {
        let (kind, wanted) = convert(component)?;
        if filter.names.insert(kind, wanted).is_some() {
            return Err(invalid("The filter has an entity type twice."));
        }
    }
    if filter.names.len() > 1 && filter.names.contains_key(&EntityType::Ip) {
        return Err(invalid(
            "An address cannot be combined with a user or a client id.",
        ));
    }
    Ok(filter)
}

fn convert(component: &ComponentData) -> Result<(EntityType, NameMatch), Refusal> {
    let kind = match (
        EntityType::named(&component.entity_type),
        &*component.entity_type,
    ) {
        (Some(kind), _) => kind,
        (None, "") => return Err(invalid("An entity type is empty.")),
        (None, other) => {
            let message = format!("{other:?} is not an entity type.");
            return Err(Refusal::new(ErrorCode::UnsupportedVersion, message));
        }
    };
    let wanted = match (component.match_type, &component._match) {
        (0, Some(name)) => NameMatch::Exactly(name.to_string()),
        (1, None) => NameMatch::Default,
        (2, None) => NameMatch::Any,
        _ => return Err(invalid("Match type 0 takes a name, and 1 and 2 take none.")),
    };
    Ok((kind, wanted))
}

fn invalid(message: &'static str) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}

fn entry((entity, values): (QuotaEntity, QuotaValues)) -> EntryData {
    let names = entity.0.into_iter().map(|(kind, name)| {
        EntityData::default()
            .with_entity_type(kind.name().into())
            .with_entity_name(name.map(text))
    });
    let values = (values.into_iter()).map(|(key, value)| {
        (ValueData::default().with_key(key.name().into())).with_value(value.get())
    });
    EntryData::default()
        .with_entity(names.collect())
        .with_values(values.collect())
}
