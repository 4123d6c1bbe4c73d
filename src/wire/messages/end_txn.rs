//! EndTxn: commits or aborts a transaction.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    EndTxn: EndTxnRequest => EndTxnResponse;
    versions 0..=5, flexible from 3;

    pub struct EndTxnRequest {
        transactional_id: Str,
        producer_id: i64,
        producer_epoch: i16,
        committed: bool,
    }

    pub struct EndTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64 [5..] = -1,
        producer_epoch: i16 [5..] = -1,
    }
}
