//! DescribeQuorum: the metadata quorum's leader, voters and observers.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str, Uuid};

api! {
    DescribeQuorum: DescribeQuorumRequest => DescribeQuorumResponse;
    versions 0..=2, flexible from 0;

    pub struct DescribeQuorumRequest {
        topics: Vec<DescribeQuorumTopic>,
    }

    pub struct DescribeQuorumTopic {
        topic_name: Str,
        partitions: Vec<DescribeQuorumPartition>,
    }

    pub struct DescribeQuorumPartition {
        partition_index: i32,
    }

    pub struct DescribeQuorumResponse {
        error_code: ErrorCode,
        error_message: Option<Str> [2..] = Some(Str::default()),
        topics: Vec<TopicData>,
        nodes: Vec<Node> [2..],
    }

    pub struct TopicData {
        topic_name: Str,
        partitions: Vec<PartitionData>,
    }

    pub struct PartitionData {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Str> [2..] = Some(Str::default()),
        leader_id: i32,
        leader_epoch: i32,
        high_watermark: i64,
        current_voters: Vec<ReplicaState>,
        observers: Vec<ReplicaState>,
    }

    pub struct ReplicaState {
        replica_id: i32,
        replica_directory_id: Uuid [2..],
        log_end_offset: i64,
        last_fetch_timestamp: i64 [1..] = -1,
        last_caught_up_timestamp: i64 [1..] = -1,
    }

    pub struct Node {
        node_id: i32,
        listeners: Vec<Listener>,
    }

    pub struct Listener {
        name: Str,
        host: Str,
        port: u16,
    }
}
