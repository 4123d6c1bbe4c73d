//! MeasureLag, which is Millrace's own: a coordinator asks a leader how far behind its groups' committed offsets are.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Uuid};

api! {
    MeasureLag: MeasureLagRequest => MeasureLagResponse;
    versions 0..=0, flexible from 0;

    pub struct MeasureLagRequest {
        positions: Vec<LagPosition>,
    }

    pub struct LagPosition {
        topic_id: Uuid,
        partition: i32,
        offset: i64,
    }

    pub struct MeasureLagResponse {
        error_code: ErrorCode,
        /// One for each position, in order.
        backlogs: Vec<PartitionBacklog>,
    }

    pub struct PartitionBacklog {
        /// -1 if this broker cannot tell.
        high_watermark: i64,
        /// The time of the first batch from the position on, or -1 if there is none.
        timestamp: i64,
    }
}
