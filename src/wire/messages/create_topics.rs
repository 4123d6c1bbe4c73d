//! CreateTopics: makes topics.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str, Uuid};

api! {
    CreateTopics: CreateTopicsRequest => CreateTopicsResponse;
    versions 0..=7, flexible from 5;

    pub struct CreateTopicsRequest {
        topics: Vec<CreatableTopic>,
        timeout_ms: i32 = 60000,
        validate_only: bool [1..],
    }

    pub struct CreatableTopic {
        name: Str,
        num_partitions: i32,
        replication_factor: i16,
        assignments: Vec<CreatableReplicaAssignment>,
        configs: Vec<CreatableTopicConfig>,
    }

    pub struct CreatableReplicaAssignment {
        partition_index: i32,
        broker_ids: Vec<i32>,
    }

    pub struct CreatableTopicConfig {
        name: Str,
        value: Option<Str> = Some(Str::default()),
    }

    pub struct CreateTopicsResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<CreatableTopicResult>,
    }

    pub struct CreatableTopicResult {
        name: Str,
        topic_id: Uuid [7..],
        error_code: ErrorCode,
        error_message: Option<Str> [1..] = Some(Str::default()),
        topic_config_error_code: ErrorCode [5.., tag 0],
        num_partitions: i32 [5..] = -1,
        replication_factor: i16 [5..] = -1,
        configs: Option<Vec<CreatableTopicConfigs>> [5..] = Some(Vec::new()),
    }

    pub struct CreatableTopicConfigs {
        name: Str,
        value: Option<Str> = Some(Str::default()),
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
    }
}
