//! CreateAcls: adds access rules.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    CreateAcls: CreateAclsRequest => CreateAclsResponse;
    versions 0..=3, flexible from 2;

    pub struct CreateAclsRequest {
        creations: Vec<AclCreation>,
    }

    pub struct AclCreation {
        resource_type: i8,
        resource_name: Str,
        resource_pattern_type: i8 [1..] = 3,
        principal: Str,
        host: Str,
        operation: i8,
        permission_type: i8,
    }

    pub struct CreateAclsResponse {
        throttle_time_ms: i32,
        results: Vec<AclCreationResult>,
    }

    pub struct AclCreationResult {
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::default()),
    }
}
