//! DeleteTopics: removes topics, by name or by id.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str, Uuid};

api! {
    DeleteTopics: DeleteTopicsRequest => DeleteTopicsResponse;
    versions 0..=6, flexible from 4;

    pub struct DeleteTopicsRequest {
        topics: Vec<DeleteTopicState> [6..],
        topic_names: Vec<Str> [0..=5],
        timeout_ms: i32,
    }

    pub struct DeleteTopicState {
        name: Option<Str>,
        topic_id: Uuid,
    }

    pub struct DeleteTopicsResponse {
        throttle_time_ms: i32 [1..],
        responses: Vec<DeletableTopicResult>,
    }

    pub struct DeletableTopicResult {
        name: Option<Str> [0.., null 6..] = Some(Str::default()),
        topic_id: Uuid [6..],
        error_code: ErrorCode,
        error_message: Option<Str> [5..],
    }
}
