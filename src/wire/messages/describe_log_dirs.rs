//! DescribeLogDirs: what each log directory holds.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    DescribeLogDirs: DescribeLogDirsRequest => DescribeLogDirsResponse;
    versions 0..=5, flexible from 2;

    pub struct DescribeLogDirsRequest {
        topics: Option<Vec<DescribableLogDirTopic>> = Some(Vec::new()),
    }

    pub struct DescribableLogDirTopic {
        topic: Str,
        partitions: Vec<i32>,
    }

    pub struct DescribeLogDirsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [3..],
        results: Vec<DescribeLogDirsResult>,
        /// Millrace's own: what keeps partitions from taking writes, other than a failed directory.
        faults: Vec<Str> [2.., tag 10000],
    }

    pub struct DescribeLogDirsResult {
        error_code: ErrorCode,
        log_dir: Str,
        topics: Vec<DescribeLogDirsTopic>,
        total_bytes: i64 [4..] = -1,
        usable_bytes: i64 [4..] = -1,
        is_cordoned: bool [5..],
    }

    pub struct DescribeLogDirsTopic {
        name: Str,
        partitions: Vec<DescribeLogDirsPartition>,
    }

    pub struct DescribeLogDirsPartition {
        partition_index: i32,
        partition_size: i64,
        offset_lag: i64,
        is_future_key: bool,
    }
}
