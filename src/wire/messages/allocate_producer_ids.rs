//! AllocateProducerIds: a broker takes a block of ids to give to producers.

use crate::wire::ErrorCode;
use crate::wire::declare::api;

api! {
    AllocateProducerIds: AllocateProducerIdsRequest => AllocateProducerIdsResponse;
    versions 0..=0, flexible from 0;

    pub struct AllocateProducerIdsRequest {
        broker_id: i32,
        broker_epoch: i64 = -1,
    }

    pub struct AllocateProducerIdsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id_start: i64,
        producer_id_len: i32,
    }
}
