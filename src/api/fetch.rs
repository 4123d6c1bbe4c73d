//! Fetch. The work is its session's; see `shard::fetches`.

use super::{Call, Hangup};
use crate::wire::messages::fetch::{FetchRequest, FetchResponse};

/// How many more partitions a fetch may name than this broker has, such as those of a topic just deleted.
const SURPLUS_PARTITIONS: usize = 50_000;

pub async fn handle(call: &Call, request: FetchRequest) -> Result<FetchResponse, Hangup> {
    let named: usize = request.topics.iter().map(|topic| topic.partitions.len()).sum();
    if named > call.shard.partition_count() + SURPLUS_PARTITIONS {
        return Err(Hangup::TooManyPartitions(named));
    }
    Ok(call.shard.fetch(request, call.version, call.connection).await?)
}
