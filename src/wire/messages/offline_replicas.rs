//! OfflineReplicas, which is Millrace's own: a broker names the replicas that a failed disk took with it.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Uuid};

api! {
    OfflineReplicas: OfflineReplicasRequest => OfflineReplicasResponse;
    versions 0..=0, flexible from 0;

    pub struct OfflineReplicasRequest {
        broker_id: i32,
        broker_epoch: i64 = -1,
        topics: Vec<OfflineTopic>,
        /// The disk works but these logs were lost, so the replicas may catch up again in this life.
        is_rebuilding: bool,
    }

    pub struct OfflineTopic {
        topic_id: Uuid,
        partitions: Vec<i32>,
    }

    pub struct OfflineReplicasResponse {
        error_code: ErrorCode,
        /// An image that has reached this index of the metadata log shows the outcome.
        metadata_index: i64,
    }
}
