//! DescribeAcls: lists the access rules that match a filter.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    DescribeAcls: DescribeAclsRequest => DescribeAclsResponse;
    versions 0..=3, flexible from 2;

    pub struct DescribeAclsRequest {
        resource_type_filter: i8,
        resource_name_filter: Option<Str> = Some(Str::default()),
        pattern_type_filter: i8 [1..] = 3,
        principal_filter: Option<Str> = Some(Str::default()),
        host_filter: Option<Str> = Some(Str::default()),
        operation: i8,
        permission_type: i8,
    }

    pub struct DescribeAclsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::default()),
        resources: Vec<DescribeAclsResource>,
    }

    pub struct DescribeAclsResource {
        resource_type: i8,
        resource_name: Str,
        pattern_type: i8 [1..] = 3,
        acls: Vec<AclDescription>,
    }

    pub struct AclDescription {
        principal: Str,
        host: Str,
        operation: i8,
        permission_type: i8,
    }
}
