//! Changes the quotas of one user, client id or address.

use super::{Decision, done};
use crate::controller::request::QuotaChange;
use crate::metadata::{ENTITY_NAME_BYTES_MAX, EntityType, Image, QuotaEntity, QuotaKey, Record};
use crate::types::{ErrorCode, Refusal};

const ENTITIES_MAX: usize = 10_000;

/// What a rate is held to, so that sums and products of it stay finite.
const RATE_MAX: f64 = i64::MAX as f64;

pub fn alter(change: &QuotaChange, image: &Image) -> Decision {
    let invalid = |message| Refusal::new(ErrorCode::InvalidRequest, message);
    let entity = check_entity(&change.entity).map_err(invalid)?;
    let present = image.quotas().get(&entity).cloned().unwrap_or_default();
    let mut values = present.clone();
    for (&key, &value) in &change.edits {
        match value {
            Some(value) => {
                check_value(&entity, key, value.get()).map_err(invalid)?;
                values.insert(key, value)
            }
            None => values.remove(&key),
        };
    }
    if present.is_empty() && !values.is_empty() && image.quotas().len() >= ENTITIES_MAX {
        let message = format!("At most {ENTITIES_MAX} entities may have quotas.");
        return Err(Refusal::new(ErrorCode::PolicyViolation, message));
    }
    done((values != present).then_some(Record::SetQuotas { entity, values }))
}

/// The entity in the spelling to store.
fn check_entity(entity: &QuotaEntity) -> Result<QuotaEntity, String> {
    if entity.0.is_empty() {
        return Err("A quota needs a user, a client id or an address.".into());
    }
    if entity.0.len() > 1 && entity.0.contains_key(&EntityType::Ip) {
        return Err("An address cannot be combined with a user or a client id.".into());
    }
    let spell = |kind: EntityType, name: &str| {
        if !(1..=ENTITY_NAME_BYTES_MAX).contains(&name.len()) {
            let kind = kind.name();
            return Err(format!("A {kind} has 1 to {ENTITY_NAME_BYTES_MAX} bytes."));
        }
        (kind.spell(name)).ok_or_else(|| format!("{name:?} is not an IP address."))
    };
    let mut checked = QuotaEntity::default();
    for (&kind, name) in &entity.0 {
        let name = name.as_deref().map(|name| spell(kind, name));
        checked = checked.with(kind, name.transpose()?);
    }
    Ok(checked)
}

fn check_value(entity: &QuotaEntity, key: QuotaKey, value: f64) -> Result<(), String> {
    let name = key.name();
    if entity.0.contains_key(&EntityType::Ip) == QuotaKey::OF_CLIENTS.contains(&key) {
        return Err(format!("{name} is not a quota for {entity}."));
    }
    let (max, is_whole) = match key {
        QuotaKey::ProducerByteRate | QuotaKey::ConsumerByteRate => (RATE_MAX, true),
        QuotaKey::RequestPercentage | QuotaKey::ControllerMutationRate => (RATE_MAX, false),
        QuotaKey::ConnectionCreationRate => (f64::from(i32::MAX), true),
    };
    match value > 0.0 && value <= max {
        false => Err(format!("{name} must be above 0, and at most {max}.")),
        true if is_whole && value.fract() != 0.0 => Err(format!("{name} must be a whole number.")),
        true => Ok(()),
    }
}
