//! AddRaftVoter: makes a controller that observes the quorum one of its voters.

use super::describe_quorum::Listener;
use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str, Uuid};

api! {
    AddRaftVoter: AddRaftVoterRequest => AddRaftVoterResponse;
    versions 0..=1, flexible from 0;

    pub struct AddRaftVoterRequest {
        cluster_id: Option<Str> = Some(Str::default()),
        timeout_ms: i32,
        voter_id: i32,
        voter_directory_id: Uuid,
        listeners: Vec<Listener>,
        ack_when_committed: bool [1..] = true,
    }

    pub struct AddRaftVoterResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::default()),
    }
}
