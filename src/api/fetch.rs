//! Fetch. The work is its session's; see `shard::fetches`.

use super::leaders::Leaders;
use super::{Call, Hangup};
use crate::metadata::PartitionId;
use crate::shard::Shard;
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::{FetchRequest, FetchResponse, LeaderIdAndEpoch, NodeEndpoint};

/// How many more partitions a fetch may name than this broker has, such as those of a topic just deleted.
const SURPLUS_PARTITIONS: usize = 50_000;
const FIRST_VERSION_WITH_LEADERS: i16 = 16;

pub async fn handle(call: &Call, request: FetchRequest) -> Result<FetchResponse, Hangup> {
    let named: usize = request.topics.iter().map(|topic| topic.partitions.len()).sum();
    if named > call.shard.partition_count() + SURPLUS_PARTITIONS {
        return Err(Hangup::TooManyPartitions(named));
    }
    let is_follower = request.follower().is_some();
    let mut response = call.shard.fetch(request, call.version, call.connection, &call.is_hurried).await?;
    if is_follower {
        name_cores(&call.shard, &mut response);
    }
    if call.version >= FIRST_VERSION_WITH_LEADERS {
        name_leaders(call, &mut response);
    }
    Ok(response)
}

/// Lets a follower fetch each partition from the core that has it.
fn name_cores(shard: &Shard, response: &mut FetchResponse) {
    for topic in &mut response.responses {
        for data in &mut topic.partitions {
            let owner = shard.owner(PartitionId { topic: topic.topic_id, index: data.partition_index });
            data.owning_core =
                owner.filter(|&owner| owner != shard.core()).map_or(-1, |owner| owner.0 as i32);
        }
    }
}

fn name_leaders(call: &Call, response: &mut FetchResponse) {
    let mut leaders = Leaders::new(call);
    for topic in &mut response.responses {
        for data in &mut topic.partitions {
            if let ErrorCode::NotLeaderOrFollower | ErrorCode::FencedLeaderEpoch = data.error_code {
                let (leader_id, leader_epoch) =
                    leaders.of(&topic.topic, topic.topic_id, data.partition_index);
                data.current_leader = LeaderIdAndEpoch { leader_id, leader_epoch };
            }
        }
    }
    response.node_endpoints =
        leaders.endpoints(|node_id, host, port, rack| NodeEndpoint { node_id, host, port, rack });
}
