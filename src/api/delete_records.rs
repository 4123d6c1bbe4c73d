//! DeleteRecords.

use super::Call;
use crate::metadata::is_internal;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::delete_records::{
    DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse, DeleteRecordsTopicResult,
};

/// The request's timeout is for waiting on other replicas, and there are none.
pub async fn handle(call: &Call, request: DeleteRecordsRequest) -> Result<DeleteRecordsResponse, Stopped> {
    let image = call.shard.image();
    let asked =
        request.topics.iter().flat_map(|topic| topic.partitions.iter().map(|asked| (&topic.name, asked)));
    let deletions = asked.map(|(topic, asked)| {
        let partition =
            image.partition_id(topic, asked.partition_index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        if is_internal(topic) { Err(ErrorCode::InvalidTopicException) } else { Ok((partition, asked.offset)) }
    });
    let mut answers = call.shard.delete_records(deletions).await?.into_iter();

    let topics = request.topics.into_iter().map(|topic| {
        let partitions =
            topic.partitions.iter().zip(&mut answers).map(|(asked, answer)| DeleteRecordsPartitionResult {
                partition_index: asked.partition_index,
                low_watermark: answer.unwrap_or(-1),
                error_code: answer.err().unwrap_or(ErrorCode::None),
            });
        DeleteRecordsTopicResult { partitions: partitions.collect(), name: topic.name }
    });
    Ok(DeleteRecordsResponse { topics: topics.collect(), ..DeleteRecordsResponse::default() })
}
