//! DescribeLogDirs (KIP-113): each log directory's free space, and the size of each replica in it.

use std::collections::HashSet;

use crate::api::RequestContext;
use crate::shard::{DirUsage, LogUsage, Stopped};
use crate::wire::ErrorCode;
use crate::wire::messages::describe_log_dirs::{
    DescribeLogDirsPartition, DescribeLogDirsRequest, DescribeLogDirsResponse, DescribeLogDirsResult,
    DescribeLogDirsTopic,
};

pub async fn handle(
    context: &RequestContext,
    request: DescribeLogDirsRequest,
) -> Result<DescribeLogDirsResponse, Stopped> {
    let asked: Option<HashSet<_>> = (request.topics.as_ref()).map(|topics| {
        topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (&topic.topic, index))).collect()
    });
    let mut dirs = context.shard.reporting.describe_dirs().await?;
    for dir in &mut dirs {
        dir.logs.retain(|log| {
            asked.as_ref().is_none_or(|asked| asked.contains(&(&log.name.topic, log.name.index)))
        });
    }
    Ok(DescribeLogDirsResponse {
        results: dirs.iter().map(describe).collect(),
        faults: context.shard.watchdog.transient_faults().into_iter().map(Into::into).collect(),
        ..DescribeLogDirsResponse::default()
    })
}

fn describe(dir: &DirUsage) -> DescribeLogDirsResult {
    let named = DescribeLogDirsResult {
        log_dir: dir.path.to_string_lossy().into(),
        is_cordoned: dir.is_cordoned,
        ..DescribeLogDirsResult::default()
    };
    let Some(space) = dir.space else {
        return DescribeLogDirsResult { error_code: ErrorCode::KafkaStorageError, ..named };
    };
    let topics = dir.logs.chunk_by(|a, b| a.name.topic == b.name.topic).map(|logs| DescribeLogDirsTopic {
        name: logs[0].name.topic.clone(),
        partitions: logs.iter().map(partition).collect(),
    });
    DescribeLogDirsResult {
        topics: topics.collect(),
        total_bytes: size(space.total),
        usable_bytes: size(space.available),
        ..named
    }
}

fn partition(log: &LogUsage) -> DescribeLogDirsPartition {
    DescribeLogDirsPartition {
        partition_index: log.name.index,
        partition_size: size(log.bytes),
        offset_lag: log.offset_lag,
        is_future_key: log.is_future,
    }
}

/// Some network file systems report a size that does not fit an `i64`.
fn size(bytes: u64) -> i64 {
    bytes.try_into().unwrap_or(i64::MAX)
}
