//! ListGroups: the groups that a broker coordinates.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    ListGroups: ListGroupsRequest => ListGroupsResponse;
    versions 0..=5, flexible from 3;

    pub struct ListGroupsRequest {
        states_filter: Vec<Str> [4..],
        types_filter: Vec<Str> [5..],
    }

    pub struct ListGroupsResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        groups: Vec<ListedGroup>,
    }

    pub struct ListedGroup {
        group_id: Str,
        protocol_type: Str,
        group_state: Str [4..],
        group_type: Str [5..],
    }
}
