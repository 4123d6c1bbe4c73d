//! DeleteGroups: removes groups that have no members, with their offsets.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    DeleteGroups: DeleteGroupsRequest => DeleteGroupsResponse;
    versions 0..=3, flexible from 2;

    pub struct DeleteGroupsRequest {
        groups_names: Vec<Str>,
    }

    pub struct DeleteGroupsResponse {
        throttle_time_ms: i32,
        results: Vec<DeletableGroupResult>,
    }

    pub struct DeletableGroupResult {
        group_id: Str,
        error_code: ErrorCode,
        error_message: Option<Str> [3..],
    }
}
