//! OffsetForLeaderEpoch (KIP-101, KIP-320): where a leader epoch ends, so that a reader can detect
//! truncation.

use crate::api::RequestContext;
use crate::api::common::authorization::{ClusterAction, Describe, Resource};
use crate::shard::{OffsetCaller, OffsetQuery, OffsetTarget, Stopped, TimestampAndOffset};
use crate::wire::ErrorCode;
use crate::wire::messages::offset_for_leader_epoch::{
    EpochEndOffset, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse, OffsetForLeaderTopicResult,
};

pub async fn handle(
    context: &RequestContext,
    request: OffsetForLeaderEpochRequest,
) -> Result<OffsetForLeaderEpochResponse, Stopped> {
    let image = context.shard.core.image();
    let asked =
        request.topics.iter().flat_map(|topic| topic.partitions.iter().map(|asked| (&topic.topic, asked)));
    let is_node = context.may(ClusterAction, Resource::Cluster);
    let queries = asked.map(|(topic, asked)| {
        match request.replica_id {
            _ if is_node => {}
            0.. => context.authorize_replica()?,
            _ => context.authorize(Describe, Resource::Topic(topic))?,
        }
        Ok(OffsetQuery {
            partition: image
                .partition_id(topic, asked.partition)
                .ok_or(ErrorCode::UnknownTopicOrPartition)?,
            current_leader_epoch: asked.current_leader_epoch,
            caller: OffsetCaller::Client { read_committed: false },
            target: OffsetTarget::EndOfEpoch(asked.leader_epoch),
        })
    });
    let mut answers = context.shard.lookups.find_offsets(queries).await?.into_iter();

    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut answers).map(|(asked, answer)| {
            let TimestampAndOffset { offset, epoch, .. } = answer.unwrap_or(TimestampAndOffset::UNKNOWN);
            let error_code = answer.err().unwrap_or(ErrorCode::None);
            EpochEndOffset { error_code, partition: asked.partition, leader_epoch: epoch, end_offset: offset }
        });
        OffsetForLeaderTopicResult { partitions: partitions.collect(), topic: topic.topic }
    });
    Ok(OffsetForLeaderEpochResponse { topics: topics.collect(), ..OffsetForLeaderEpochResponse::default() })
}
