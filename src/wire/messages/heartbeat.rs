//! Heartbeat: keeps a member in its group.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    Heartbeat: HeartbeatRequest => HeartbeatResponse;
    versions 0..=4, flexible from 4;

    pub struct HeartbeatRequest {
        group_id: Str,
        generation_id: i32,
        member_id: Str,
        group_instance_id: Option<Str> [3..],
    }

    pub struct HeartbeatResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
    }
}
