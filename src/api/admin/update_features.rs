//! UpdateFeatures, v0-2. v1 says how far a downgrade may go (KIP-778); v2 drops the result for each
//! feature. No level can change, so the request succeeds only if it asks for those in force.

use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::update_features_response::UpdatableFeatureResult;
use kafka_protocol::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};

use crate::api::Context;
use crate::broker::admin::Admin;
use crate::security::Action;
use crate::types::{ErrorCode, Refusal};

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: UpdateFeaturesRequest,
) -> UpdateFeaturesResponse {
    let allowed = (admin.authorizer()).check_cluster(&cx.principal, Action::UpdateFeatures);
    let update = |update: &FeatureUpdateKey| {
        // An upgrade, a safe downgrade or an unsafe one.
        if !(1..=3).contains(&update.upgrade_type) {
            let message = format!("Unknown upgrade type {}.", update.upgrade_type);
            return Err(Refusal::new(ErrorCode::InvalidUpdateVersion, message));
        }
        admin.update_feature(&cx.principal, &update.feature, update.max_version_level)
    };
    let outcome = (allowed.map_err(Refusal::from))
        .and_then(|()| request.feature_updates.iter().try_for_each(update));
    let updated = request
        .feature_updates
        .into_iter()
        .filter(|_| outcome.is_ok());
    let results = updated.map(|update| {
        UpdatableFeatureResult::default()
            .with_feature(update.feature)
            .with_error_message(None)
    });
    UpdateFeaturesResponse::default()
        .with_error_code(Refusal::code_of(&outcome))
        .with_error_message(Refusal::message_of(&outcome))
        .with_results(results.collect())
}
