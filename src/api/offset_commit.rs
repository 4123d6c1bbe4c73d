//! OffsetCommit: answered when the offsets are in the log.

use super::Call;
use crate::group::CommitOffsets;
use crate::shard::Stopped;
use crate::wire::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestTopic, OffsetCommitResponse, OffsetCommitResponsePartition,
    OffsetCommitResponseTopic,
};

pub async fn handle(call: &Call, request: OffsetCommitRequest) -> Result<OffsetCommitResponse, Stopped> {
    let group_id = request.group_id.clone();
    let mut topics: Vec<_> = request.topics.iter().map(blank_response).collect();
    let commit = CommitOffsets { request, version: call.version, producer: None };
    let outcome = call.shard.ask_group(&group_id, commit).await?;
    let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
    match outcome {
        Ok(codes) => partitions.zip(codes).for_each(|(partition, code)| partition.error_code = code),
        Err(error) => partitions.for_each(|partition| partition.error_code = error),
    }
    Ok(OffsetCommitResponse { topics, ..Default::default() })
}

fn blank_response(topic: &OffsetCommitRequestTopic) -> OffsetCommitResponseTopic {
    let partitions = topic.partitions.iter().map(|partition| OffsetCommitResponsePartition {
        partition_index: partition.partition_index,
        ..Default::default()
    });
    OffsetCommitResponseTopic {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: partitions.collect(),
    }
}
