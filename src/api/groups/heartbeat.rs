//! Heartbeat: keeps a member's session alive, and tells it of a rebalance.

use crate::api::RequestContext;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::heartbeat::{HeartbeatRequest, HeartbeatResponse};

pub async fn handle(
    context: &RequestContext,
    request: HeartbeatRequest,
) -> Result<HeartbeatResponse, Stopped> {
    let group_id = request.group_id.clone();
    if group_id.is_empty() {
        return Ok(HeartbeatResponse { error_code: ErrorCode::InvalidGroupId, ..Default::default() });
    }
    let error_code = match context.shard.coordinators.ask_group(&group_id, request).await? {
        // Session timeouts restart once the group is loaded, so the member need not see an error.
        Err(ErrorCode::CoordinatorLoadInProgress | ErrorCode::CoordinatorNotAvailable) => ErrorCode::None,
        Ok(code) | Err(code) => code,
    };
    Ok(HeartbeatResponse { error_code, ..Default::default() })
}
