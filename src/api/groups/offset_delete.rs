//! OffsetDelete (KIP-496): answered when the deletions are in the log.

use crate::api::RequestContext;
use crate::api::common::authorization::{Read, Resource, take_denied};
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::offset_delete::{
    OffsetDeleteRequest, OffsetDeleteResponse, OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};

pub async fn handle(
    context: &RequestContext,
    mut request: OffsetDeleteRequest,
) -> Result<OffsetDeleteResponse, Stopped> {
    let group_id = request.group_id.clone();
    if group_id.is_empty() {
        return Ok(OffsetDeleteResponse { error_code: ErrorCode::InvalidGroupId, ..Default::default() });
    }
    let denied = take_denied(&mut request.topics, |topic| {
        let error_code = context.authorize(Read, Resource::Topic(&topic.name)).err()?;
        let partitions = (topic.partitions.iter()).map(|asked| OffsetDeleteResponsePartition {
            partition_index: asked.partition_index,
            error_code,
        });
        Some(OffsetDeleteResponseTopic { name: topic.name.clone(), partitions: partitions.collect() })
    });
    Ok(match context.shard.coordinators.ask_group(&group_id, request).await?.flatten() {
        Ok(topics) => {
            OffsetDeleteResponse { topics: topics.into_iter().chain(denied).collect(), ..Default::default() }
        }
        Err(error_code) => OffsetDeleteResponse { error_code, ..Default::default() },
    })
}
