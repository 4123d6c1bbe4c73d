//! ReportLogEnds, which is Millrace's own: a broker reports the log ends that the controller needs for an election.
//!
//! It takes the place of KIP-966's GetReplicaLogInfo, in the other direction because controllers never connect to
//! brokers.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Uuid};

api! {
    ReportLogEnds: ReportLogEndsRequest => ReportLogEndsResponse;
    versions 0..=0, flexible from 0;

    pub struct ReportLogEndsRequest {
        broker_id: i32,
        broker_epoch: i64 = -1,
        logs: Vec<ReportedLog>,
    }

    pub struct ReportedLog {
        topic_id: Uuid,
        partition_index: i32,
        /// This and `partition_epoch` are those of the partition state that called for the report.
        leader_epoch: i32,
        partition_epoch: i32,
        end: LogEnd,
    }

    /// By default, of a log that has never had a record.
    pub struct LogEnd {
        /// The leader epoch of the last record, or -1 if there is no record.
        last_epoch: i32 = -1,
        offset: i64,
        /// Some of the records before the end cannot be read.
        is_damaged: bool,
    }

    pub struct ReportLogEndsResponse {
        error_code: ErrorCode,
    }
}
