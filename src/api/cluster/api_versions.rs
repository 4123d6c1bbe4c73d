//! ApiVersions (KIP-35): the APIs and versions that this listener serves, and the feature levels (KIP-584).

use std::ops::RangeInclusive;

use crate::api::{RequestContext, SERVED, ServedApi, served_to};
use crate::metadata::{Image, METADATA_VERSION, METADATA_VERSIONS};
use crate::shard::Stopped;
use crate::wire::messages::api_versions::{
    ApiVersion, ApiVersionsRequest, ApiVersionsResponse, FinalizedFeatureKey, SupportedFeatureKey,
};
use crate::wire::{ApiKey, ErrorCode, Str};

pub async fn handle(
    context: &RequestContext,
    request: ApiVersionsRequest,
) -> Result<ApiVersionsResponse, Stopped> {
    Ok(match check(context, &request) {
        Ok(()) => {
            let api_keys = served_to(context).filter(|api| !api.key.is_private()).map(advertise).collect();
            ApiVersionsResponse { api_keys, ..features(&context.shard.core.image()) }
        }
        Err(error_code) => ApiVersionsResponse { error_code, ..ApiVersionsResponse::default() },
    })
}

/// Each feature's name, its supported levels and its finalized level. The metadata version's levels are
/// Millrace's own, not Kafka's.
pub(in crate::api) fn levels(image: &Image) -> [(&'static str, RangeInclusive<i16>, i16); 3] {
    [
        (METADATA_VERSION, METADATA_VERSIONS, image.metadata_version()),
        // Clients read these to choose the consumer group protocol (KIP-848) and the newer transaction
        // protocol (KIP-890).
        ("group.version", 1..=1, 1),
        ("transaction.version", 2..=2, 2),
    ]
}

fn features(image: &Image) -> ApiVersionsResponse {
    let (supported_features, finalized_features) = (levels(image).into_iter())
        .map(|(name, supported, level)| {
            let (name, (min_version, max_version)) = (Str::new_static(name), supported.into_inner());
            let finalized = FinalizedFeatureKey {
                name: name.clone(),
                max_version_level: level,
                min_version_level: level,
            };
            (SupportedFeatureKey { name, min_version, max_version }, finalized)
        })
        .unzip();
    ApiVersionsResponse {
        supported_features,
        finalized_features_epoch: image.index() as i64,
        finalized_features,
        ..ApiVersionsResponse::default()
    }
}

pub fn unsupported_version() -> ApiVersionsResponse {
    ApiVersionsResponse {
        error_code: ErrorCode::UnsupportedVersion,
        api_keys: SERVED.iter().filter(|api| api.key == ApiKey::ApiVersions).map(advertise).collect(),
        ..ApiVersionsResponse::default()
    }
}

pub(in crate::api) fn advertise(ServedApi { key, versions, .. }: &ServedApi) -> ApiVersion {
    // librdkafka compresses only for a broker that lists Produce v0, though it never sends it.
    let min_version = if *key == ApiKey::Produce { 0 } else { *versions.start() };
    ApiVersion { api_key: key.code(), min_version, max_version: *versions.end() }
}

fn check(context: &RequestContext, request: &ApiVersionsRequest) -> Result<(), ErrorCode> {
    let software = [&request.client_software_name, &request.client_software_version];
    if context.version >= 3 && !software.into_iter().all(|text| is_software_name(text)) {
        return Err(ErrorCode::InvalidRequest);
    }
    // A client may name the cluster and node that it expects, to find out that an address now belongs to
    // another broker.
    match (&request.cluster_id, request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (_, -1) => Err(ErrorCode::InvalidRequest),
        (Some(cluster), node)
            if cluster == context.shard.core.image().cluster_id()
                && node == context.shard.core.config.node_id =>
        {
            Ok(())
        }
        _ => Err(ErrorCode::RebootstrapRequired),
    }
}

fn is_software_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "-.".contains(c))
}
