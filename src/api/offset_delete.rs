//! OffsetDelete: answered when the deletions are in the log.

use super::Call;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::offset_delete::{OffsetDeleteRequest, OffsetDeleteResponse};

pub async fn handle(call: &Call, request: OffsetDeleteRequest) -> Result<OffsetDeleteResponse, Stopped> {
    let group_id = request.group_id.clone();
    if group_id.is_empty() {
        return Ok(OffsetDeleteResponse { error_code: ErrorCode::InvalidGroupId, ..Default::default() });
    }
    Ok(match call.shard.ask_group(&group_id, request).await?.flatten() {
        Ok(topics) => OffsetDeleteResponse { topics, ..Default::default() },
        Err(error_code) => OffsetDeleteResponse { error_code, ..Default::default() },
    })
}
