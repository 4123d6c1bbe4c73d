//! AlterPartition: a leader proposes its partitions' next in-sync replicas.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Uuid};

/// The values of `leader_recovery_state`.
pub const RECOVERED: i8 = 0;
pub const RECOVERING: i8 = 1;

api! {
    AlterPartition: AlterPartitionRequest => AlterPartitionResponse;
    versions 3..=3, flexible from 0;

    pub struct AlterPartitionRequest {
        broker_id: i32,
        broker_epoch: i64 = -1,
        topics: Vec<TopicData>,
    }

    pub struct TopicData {
        topic_id: Uuid,
        partitions: Vec<PartitionData>,
    }

    pub struct PartitionData {
        partition_index: i32,
        leader_epoch: i32,
        new_isr_with_epochs: Vec<BrokerState>,
        leader_recovery_state: i8,
        partition_epoch: i32,
    }

    pub struct BrokerState {
        broker_id: i32,
        /// -1 is not checked.
        broker_epoch: i64 = -1,
    }

    pub struct AlterPartitionResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        topics: Vec<TopicResult>,
    }

    pub struct TopicResult {
        topic_id: Uuid,
        partitions: Vec<PartitionResult>,
    }

    pub struct PartitionResult {
        partition_index: i32,
        error_code: ErrorCode,
        leader_id: i32,
        leader_epoch: i32,
        isr: Vec<i32>,
        leader_recovery_state: i8,
        partition_epoch: i32,
    }
}
