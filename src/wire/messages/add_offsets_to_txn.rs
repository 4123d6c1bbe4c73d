//! AddOffsetsToTxn: makes a group's offsets partition part of a transaction.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    AddOffsetsToTxn: AddOffsetsToTxnRequest => AddOffsetsToTxnResponse;
    versions 0..=4, flexible from 3;

    pub struct AddOffsetsToTxnRequest {
        transactional_id: Str,
        producer_id: i64,
        producer_epoch: i16,
        group_id: Str,
    }

    pub struct AddOffsetsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
    }
}
