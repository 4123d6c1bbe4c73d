//! InitProducerId: gives a producer its id and epoch.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    InitProducerId: InitProducerIdRequest => InitProducerIdResponse;
    versions 0..=5, flexible from 2;

    pub struct InitProducerIdRequest {
        transactional_id: Option<Str> = Some(Str::default()),
        transaction_timeout_ms: i32,
        producer_id: i64 [3..] = -1,
        producer_epoch: i16 [3..] = -1,
    }

    pub struct InitProducerIdResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64 = -1,
        producer_epoch: i16,
    }
}
