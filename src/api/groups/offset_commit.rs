//! OffsetCommit: answered when the offsets are in the log.

use crate::api::RequestContext;
use crate::api::common::authorization::{Deniable, Read, take_denied};
use crate::coordinator::group::CommitOffsets;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestTopic, OffsetCommitResponse, OffsetCommitResponsePartition,
    OffsetCommitResponseTopic,
};

const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;

pub async fn handle(
    context: &RequestContext,
    mut request: OffsetCommitRequest,
) -> Result<OffsetCommitResponse, Stopped> {
    let group_id = request.group_id.clone();
    let denied = take_denied(&mut request.topics, |topic| {
        let id = (context.version >= FIRST_VERSION_WITH_TOPIC_IDS).then_some(topic.topic_id);
        context.authorize_topic(Read, &topic.name, id).err().map(|error_code| answer(topic, error_code))
    });
    if request.topics.is_empty() && !denied.is_empty() {
        return Ok(OffsetCommitResponse { topics: denied, ..Default::default() });
    }
    let mut topics: Vec<_> = request.topics.iter().map(|topic| answer(topic, ErrorCode::None)).collect();
    let commit = CommitOffsets { request, version: context.version, producer: None };
    let outcome = context.shard.coordinators.ask_group(&group_id, commit).await?;
    let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
    match outcome {
        Ok(codes) => partitions.zip(codes).for_each(|(partition, code)| partition.error_code = code),
        Err(error) => partitions.for_each(|partition| partition.error_code = error),
    }
    topics.extend(denied);
    Ok(OffsetCommitResponse { topics, ..Default::default() })
}

impl Deniable for OffsetCommitRequest {
    fn deny(self, error_code: ErrorCode) -> OffsetCommitResponse {
        let topics = self.topics.iter().map(|topic| answer(topic, error_code));
        OffsetCommitResponse { topics: topics.collect(), ..Default::default() }
    }
}

fn answer(topic: &OffsetCommitRequestTopic, error_code: ErrorCode) -> OffsetCommitResponseTopic {
    let partitions = topic.partitions.iter().map(|partition| OffsetCommitResponsePartition {
        partition_index: partition.partition_index,
        error_code,
    });
    OffsetCommitResponseTopic {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: partitions.collect(),
    }
}
