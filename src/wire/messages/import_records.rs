//! ImportRecords, which is Millrace's own: appends batches at the offsets that they have.

use bytes::Bytes;

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str, Uuid};

api! {
    ImportRecords: ImportRecordsRequest => ImportRecordsResponse;
    versions 0..=0, flexible from 0;

    pub struct ImportRecordsRequest {
        timeout_ms: i32,
        partitions: Vec<ImportedPartition>,
    }

    pub struct ImportedPartition {
        topic_id: Uuid,
        index: i32,
        /// Batches with no producer. The first starts at the log's end, and each where the one before ends.
        records: Bytes,
    }

    pub struct ImportRecordsResponse {
        error_code: ErrorCode,
        /// One for each partition, in order.
        outcomes: Vec<ImportOutcome>,
    }

    /// After an error, the first of the batches may be in the log.
    pub struct ImportOutcome {
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
