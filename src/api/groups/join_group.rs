//! JoinGroup: answered when the group's next generation begins.

use crate::api::RequestContext;
use crate::coordinator::group::JoinGroup;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::join_group::{JoinGroupRequest, JoinGroupResponse};

pub async fn handle(
    context: &RequestContext,
    request: JoinGroupRequest,
) -> Result<JoinGroupResponse, Stopped> {
    let group_id = request.group_id.clone();
    let member_id = request.member_id.clone();
    let refuse =
        |error_code| JoinGroupResponse { error_code, member_id, protocol_name: None, ..Default::default() };
    if group_id.is_empty() {
        return Ok(refuse(ErrorCode::InvalidGroupId));
    }
    let join = JoinGroup {
        request,
        version: context.version,
        client_id: context.client_id.clone(),
        client_host: context.client_host(),
    };
    Ok(context.shard.coordinators.ask_group(&group_id, join).await?.unwrap_or_else(refuse))
}
