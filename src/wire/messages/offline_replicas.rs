//! OfflineReplicas, which is Millrace's own: a broker names the replicas that it cannot serve, or can again.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Uuid};

api! {
    OfflineReplicas: OfflineReplicasRequest => OfflineReplicasResponse;
    versions 0..=0, flexible from 0;

    pub struct OfflineReplicasRequest {
        broker_id: i32,
        broker_epoch: i64 = -1,
        topics: Vec<OfflineTopic>,
        /// The disk works but these logs were lost, so the replicas may catch up again in this broker epoch.
        is_rebuilding: bool,
        /// Replicas that have lost nothing, but cannot take writes for now, and so give up leadership and the ISR.
        stepping_aside: Vec<ReplicaAtEpoch> [0.., tag 0],
        /// Replicas that stepped aside, and can take writes again.
        coming_back: Vec<ReplicaAtEpoch> [0.., tag 1],
    }

    pub struct ReplicaAtEpoch {
        topic_id: Uuid,
        index: i32,
        /// In the broker's image.
        partition_epoch: i32,
    }

    pub struct OfflineTopic {
        topic_id: Uuid,
        partitions: Vec<i32>,
    }

    pub struct OfflineReplicasResponse {
        error_code: ErrorCode,
        /// An image that has reached this index of the metadata log shows the outcome.
        metadata_index: i64,
        /// How many of `stepping_aside`, and of `coming_back`, took effect.
        stepped_aside: i32 [0.., tag 0],
        came_back: i32 [0.., tag 1],
    }
}
