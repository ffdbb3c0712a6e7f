//! Client quotas, and the cluster's throughput limit.

use std::collections::BTreeMap;

use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::{
    AlterClientQuotasRequest, DescribeClientQuotasRequest, DescribeClientQuotasResponse,
};
use serde::Serialize;

use super::{Cluster, Error, Result, wire_name};
use crate::metadata::{EntityType, QuotaEntity, QuotaKey};
use crate::protocol::QUOTA_STATUS_TAG;
use crate::quota::Status;
use crate::types::ErrorCode;

/// All the quotas of one entity, by Kafka's names for them.
#[derive(Debug, Serialize)]
pub struct EntityQuotas {
    pub entity: QuotaEntity,
    pub quotas: BTreeMap<String, f64>,
}

impl Cluster {
    /// In order of entity.
    pub async fn quotas(&self) -> Result<Vec<EntityQuotas>> {
        let request = DescribeClientQuotasRequest::default();
        let entries = self.describe_quotas(&request).await?.entries;
        let mut found = Vec::new();
        for entry in entries.into_iter().flatten() {
            let names = entry.entity.iter().map(|part| {
                let name = part.entity_name.as_deref().map(Into::into);
                Some((EntityType::named(&part.entity_type)?, name))
            });
            let quotas = entry.values.iter().map(|it| (it.key.to_string(), it.value));
            found.extend(names.collect::<Option<_>>().map(|names| EntityQuotas {
                entity: QuotaEntity(names),
                quotas: quotas.collect(),
            }));
        }
        found.sort_by(|a, b| a.entity.cmp(&b.entity));
        Ok(found)
    }

    /// Makes all of `changes` or none. A value of `None` removes the quota.
    pub async fn alter_quotas(
        &self,
        entity: &QuotaEntity,
        changes: &[(QuotaKey, Option<f64>)],
    ) -> Result<()> {
        let names = entity.0.iter().map(|(kind, name)| {
            EntityData::default()
                .with_entity_type(kind.name().into())
                .with_entity_name(name.as_deref().map(wire_name))
        });
        let ops = changes.iter().map(|(key, value)| {
            OpData::default()
                .with_key(key.name().into())
                .with_value(value.unwrap_or_default())
                .with_remove(value.is_none())
        });
        let entry = (EntryData::default().with_entity(names.collect())).with_ops(ops.collect());
        let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
        self.retrying(|| async {
            let reply = self.call_any(&request).await?;
            reply.entries.iter().try_for_each(|result| {
                Error::check(result.error_code, result.error_message.as_ref(), || {
                    format!("change the quotas of {entity}")
                })
            })
        })
        .await
    }

    /// Only Klamm answers this.
    pub async fn quota_status(&self) -> Result<Status> {
        // A strict filter of nothing lists nothing.
        let request = (DescribeClientQuotasRequest::default().with_strict(true))
            .with_unknown_tagged_field(QUOTA_STATUS_TAG, Default::default());
        let reply = self.describe_quotas(&request).await?;
        let Some(json) = reply.unknown_tagged_fields.get(&QUOTA_STATUS_TAG) else {
            let action = "get a status from a broker other than Klamm";
            return Err(Error::refused(action, ErrorCode::UnsupportedVersion));
        };
        serde_json::from_slice(json).map_err(|error| Error::malformed("the cluster", error))
    }

    async fn describe_quotas(
        &self,
        request: &DescribeClientQuotasRequest,
    ) -> Result<DescribeClientQuotasResponse> {
        self.retrying(|| async {
            let reply = self.call_any(request).await?;
            Error::check(reply.error_code, reply.error_message.as_ref(), || {
                "read the quotas".into()
            })?;
            Ok(reply)
        })
        .await
    }
}
