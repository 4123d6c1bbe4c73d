//! SyncGroup: answered when the leader's assignment has been stored.

use crate::api::RequestContext;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};

pub async fn handle(
    context: &RequestContext,
    request: SyncGroupRequest,
) -> Result<SyncGroupResponse, Stopped> {
    let group_id = request.group_id.clone();
    if group_id.is_empty() {
        return Ok(refuse(ErrorCode::InvalidGroupId));
    }
    Ok(context.shard.coordinators.ask_group(&group_id, request).await?.unwrap_or_else(refuse))
}

fn refuse(error: ErrorCode) -> SyncGroupResponse {
    // Clients treat `COORDINATOR_LOAD_IN_PROGRESS` as fatal here, but rejoin on `REBALANCE_IN_PROGRESS`.
    let error_code = match error {
        ErrorCode::CoordinatorLoadInProgress => ErrorCode::RebalanceInProgress,
        error => error,
    };
    SyncGroupResponse { error_code, ..Default::default() }
}
