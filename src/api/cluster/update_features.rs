//! UpdateFeatures (KIP-584). Each feature has only one level, so only an update to the current level
//! succeeds.

use super::api_versions;
use crate::api::RequestContext;
use crate::controller::ApiError;
use crate::metadata::Image;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::update_features::{
    FeatureUpdateKey, UpdatableFeatureResult, UpdateFeaturesRequest, UpdateFeaturesResponse,
};

/// As in Kafka, one bad update refuses them all.
pub async fn handle(
    context: &RequestContext,
    request: UpdateFeaturesRequest,
) -> Result<UpdateFeaturesResponse, Stopped> {
    let image = context.shard.core.image();
    let outcome = request.feature_updates.iter().try_for_each(|update| check(&image, update));
    let (error_code, error_message) = ApiError::status(&outcome);
    let accepted = request.feature_updates.into_iter().filter(|_| outcome.is_ok());
    let results = accepted
        .map(|update| UpdatableFeatureResult { feature: update.feature, error_code, error_message: None })
        .collect();
    Ok(UpdateFeaturesResponse { error_code, error_message, results, ..Default::default() })
}

/// A feature that Millrace lacks is at level 0.
fn check(
    image: &Image,
    FeatureUpdateKey { feature, max_version_level: wanted, .. }: &FeatureUpdateKey,
) -> Result<(), ApiError> {
    let known = api_versions::levels(image).into_iter().find(|(name, ..)| name == feature);
    let level = known.map_or(0, |(.., level)| level);
    if *wanted == level {
        return Ok(());
    }
    let message = format!(
        "Millrace has {feature:.100} only at level {level}, not {wanted}. Its levels are its own, and an upgrade needs no step after the restarts."
    );
    Err(ApiError::new(ErrorCode::InvalidUpdateVersion, message))
}
