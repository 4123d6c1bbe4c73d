//! ListConfigResources: the names of the things that have settings.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    ListConfigResources: ListConfigResourcesRequest => ListConfigResourcesResponse;
    versions 0..=1, flexible from 0;

    pub struct ListConfigResourcesRequest {
        resource_types: Vec<i8> [1..],
    }

    pub struct ListConfigResourcesResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        config_resources: Vec<ConfigResource>,
    }

    pub struct ConfigResource {
        resource_name: Str,
        resource_type: i8 [1..] = 16,
    }
}
