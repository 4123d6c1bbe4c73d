//! UpdateFeatures: changes the levels at which a cluster uses its features.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    UpdateFeatures: UpdateFeaturesRequest => UpdateFeaturesResponse;
    versions 0..=2, flexible from 0;

    pub struct UpdateFeaturesRequest {
        timeout_ms: i32 = 60_000,
        feature_updates: Vec<FeatureUpdateKey>,
        validate_only: bool [1..],
    }

    pub struct FeatureUpdateKey {
        feature: Str,
        max_version_level: i16,
        allow_downgrade: bool [0],
        upgrade_type: i8 [1..] = 1,
    }

    pub struct UpdateFeaturesResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::default()),
        results: Vec<UpdatableFeatureResult> [0..=1],
    }

    pub struct UpdatableFeatureResult {
        feature: Str,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::default()),
    }
}
