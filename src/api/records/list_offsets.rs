//! ListOffsets: finds a partition's offset by timestamp, or by position, such as the earliest or the latest.

use std::collections::HashMap;

use crate::api::common::authorization::{Describe, Resource};
use crate::api::{CloseReason, RequestContext};
use crate::partition::READ_COMMITTED;
use crate::shard::{OffsetCaller, OffsetQuery, OffsetTarget, TimestampAndOffset};
use crate::wire::ErrorCode;
use crate::wire::messages::list_offsets::{
    ListOffsetsPartition, ListOffsetsPartitionResponse, ListOffsetsRequest, ListOffsetsResponse,
    ListOffsetsTopicResponse,
};

const CLIENT_ID: i32 = -1;
const DEBUGGER_ID: i32 = -2;
const FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;

pub async fn handle(
    context: &RequestContext,
    request: ListOffsetsRequest,
) -> Result<ListOffsetsResponse, CloseReason> {
    CloseReason::check_names(request.topics.iter().map(|topic| (&topic.name, topic.partitions.len())))?;
    let asked =
        || request.topics.iter().flat_map(|topic| topic.partitions.iter().map(|asked| (&topic.name, asked)));
    let mut mentions = HashMap::<_, usize>::new();
    asked().for_each(|(topic, asked)| *mentions.entry((topic, asked.partition_index)).or_default() += 1);

    let image = context.shard.core.image();
    let caller = match request.replica_id {
        CLIENT_ID => OffsetCaller::Client { read_committed: request.isolation_level == READ_COMMITTED },
        DEBUGGER_ID => OffsetCaller::DebuggingReplica,
        _ => OffsetCaller::Follower,
    };
    let queries = asked().map(|(topic, asked)| {
        match request.replica_id {
            CLIENT_ID => context.authorize(Describe, Resource::Topic(topic))?,
            _ => context.authorize_replica()?,
        }
        if mentions[&(topic, asked.partition_index)] > 1 {
            return Err(ErrorCode::InvalidRequest);
        }
        let target = target(asked.timestamp, context.version).ok_or(ErrorCode::UnsupportedVersion)?;
        let partition =
            image.partition_id(topic, asked.partition_index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        Ok(OffsetQuery { partition, current_leader_epoch: asked.current_leader_epoch, caller, target })
    });
    let mut answers =
        context.shard.lookups.find_offsets(queries).await?.into_iter().map(|answer| match answer {
            Err(ErrorCode::OffsetNotAvailable)
                if context.version < FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE =>
            {
                Err(ErrorCode::LeaderNotAvailable)
            }
            answer => answer,
        });

    let topics = request.topics.into_iter().map(|topic| ListOffsetsTopicResponse {
        partitions: topic
            .partitions
            .iter()
            .zip(&mut answers)
            .map(|(asked, answer)| respond(asked, answer))
            .collect(),
        name: topic.name,
    });
    Ok(ListOffsetsResponse { topics: topics.collect(), ..ListOffsetsResponse::default() })
}

/// Negative timestamps name positions. Each is valid from the version that introduced it.
fn target(timestamp: i64, version: i16) -> Option<OffsetTarget> {
    match (timestamp, version) {
        (0.., _) => Some(OffsetTarget::Time(timestamp)),
        (-1, _) => Some(OffsetTarget::Latest),
        (-2, _) | (-4, 8..) => Some(OffsetTarget::Earliest),
        (-3, 7..) => Some(OffsetTarget::MaxTimestamp),
        (-5, 9..) | (-6, 11..) => Some(OffsetTarget::Tiered),
        _ => None,
    }
}

fn respond(
    asked: &ListOffsetsPartition,
    answer: Result<TimestampAndOffset, ErrorCode>,
) -> ListOffsetsPartitionResponse {
    let TimestampAndOffset { offset, timestamp, epoch } = answer.unwrap_or(TimestampAndOffset::UNKNOWN);
    ListOffsetsPartitionResponse {
        partition_index: asked.partition_index,
        error_code: answer.err().unwrap_or(ErrorCode::None),
        old_style_offsets: (offset >= 0 && asked.max_num_offsets > 0).then_some(offset).into_iter().collect(),
        timestamp,
        offset,
        leader_epoch: epoch,
    }
}
