//! LeaveGroup: takes members out of a group.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    LeaveGroup: LeaveGroupRequest => LeaveGroupResponse;
    versions 0..=5, flexible from 4;

    pub struct LeaveGroupRequest {
        group_id: Str,
        member_id: Str [0..=2],
        members: Vec<MemberIdentity> [3..],
    }

    pub struct MemberIdentity {
        member_id: Str,
        group_instance_id: Option<Str>,
        reason: Option<Str> [5..],
    }

    pub struct LeaveGroupResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        members: Vec<MemberResponse> [3..],
    }

    pub struct MemberResponse {
        member_id: Str,
        group_instance_id: Option<Str> = Some(Str::default()),
        error_code: ErrorCode,
    }
}
