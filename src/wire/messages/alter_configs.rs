//! AlterConfigs: replaces all of a resource's settings.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    AlterConfigs: AlterConfigsRequest => AlterConfigsResponse;
    versions 0..=2, flexible from 2;

    pub struct AlterConfigsRequest {
        resources: Vec<AlterConfigsResource>,
        validate_only: bool,
    }

    pub struct AlterConfigsResource {
        resource_type: i8,
        resource_name: Str,
        configs: Vec<AlterableConfig>,
    }

    pub struct AlterableConfig {
        name: Str,
        value: Option<Str> = Some(Str::default()),
    }

    pub struct AlterConfigsResponse {
        throttle_time_ms: i32,
        responses: Vec<AlterConfigsResourceResponse>,
    }

    pub struct AlterConfigsResourceResponse {
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::default()),
        resource_type: i8,
        resource_name: Str,
    }
}
