//! RemoveRaftVoter: takes a voter out of the quorum.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str, Uuid};

api! {
    RemoveRaftVoter: RemoveRaftVoterRequest => RemoveRaftVoterResponse;
    versions 0..=0, flexible from 0;

    pub struct RemoveRaftVoterRequest {
        cluster_id: Option<Str> = Some(Str::default()),
        voter_id: i32,
        voter_directory_id: Uuid,
    }

    pub struct RemoveRaftVoterResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::default()),
    }
}
