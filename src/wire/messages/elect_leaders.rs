//! ElectLeaders: gives partitions to their preferred replicas, or those with no leader to any.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

/// The values of `election_type`.
pub const PREFERRED: i8 = 0;
pub const UNCLEAN: i8 = 1;

api! {
    ElectLeaders: ElectLeadersRequest => ElectLeadersResponse;
    versions 0..=2, flexible from 2;

    pub struct ElectLeadersRequest {
        election_type: i8 [1..],
        topic_partitions: Option<Vec<TopicPartitions>> = Some(Vec::new()),
        timeout_ms: i32 = 60_000,
    }

    pub struct TopicPartitions {
        topic: Str,
        partitions: Vec<i32>,
    }

    pub struct ElectLeadersResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [1..],
        replica_election_results: Vec<ReplicaElectionResult>,
    }

    pub struct ReplicaElectionResult {
        topic: Str,
        partition_result: Vec<PartitionResult>,
    }

    pub struct PartitionResult {
        partition_id: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::default()),
    }
}
