//! The features by which clients and tools choose a protocol (KIP-584). Each has one level.

use super::Admin;
use crate::security::Action;
use crate::types::{ErrorCode, Principal, Refusal};

/// Kafka's features, with Klamm's level of each. Level 0 is off.
const LEVELS: [(&str, i16); 7] = [
    ("eligible.leader.replicas.version", 0),
    ("group.version", 1),
    ("kraft.version", 0),
    // 4.3-IV0. Tools read it as the broker's version, and turn calls off if they do not know it.
    ("metadata.version", 30),
    ("share.version", 2),
    ("streams.version", 0),
    ("transaction.version", 2),
];

/// The features that are on, each with its level.
pub fn enabled() -> impl Iterator<Item = (&'static str, i16)> {
    LEVELS.into_iter().filter(|&(_, level)| level > 0)
}

impl Admin {
    /// Succeeds for the level that the feature has, since there is no other.
    pub fn update_feature(
        &self,
        principal: &Principal,
        name: &str,
        level: i16,
    ) -> Result<(), Refusal> {
        (self.authorizer).check_cluster(principal, Action::UpdateFeatures)?;
        let reason = match LEVELS.into_iter().find(|&(known, _)| known == name) {
            Some((_, fixed)) if fixed == level => return Ok(()),
            Some((_, fixed)) => format!("Klamm supports only level {fixed}"),
            None => "there is no such feature".into(),
        };
        let message = format!("Invalid update version {level} for feature {name}: {reason}.");
        Err(Refusal::new(ErrorCode::InvalidUpdateVersion, message))
    }
}
