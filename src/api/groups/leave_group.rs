//! LeaveGroup: removes one member or, from version 3, several.

use crate::api::RequestContext;
use crate::coordinator::group::LeaveGroup;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::leave_group::{LeaveGroupRequest, LeaveGroupResponse, MemberIdentity};

const FIRST_BATCHED_VERSION: i16 = 3;

pub async fn handle(
    context: &RequestContext,
    request: LeaveGroupRequest,
) -> Result<LeaveGroupResponse, Stopped> {
    let LeaveGroupRequest { group_id, member_id, mut members } = request;
    let only = |error_code| LeaveGroupResponse { error_code, ..Default::default() };
    if group_id.is_empty() {
        return Ok(only(ErrorCode::InvalidGroupId));
    }
    if context.version < FIRST_BATCHED_VERSION {
        members.push(MemberIdentity { member_id, ..Default::default() });
    }
    Ok(
        match context
            .shard
            .coordinators
            .ask_group(&group_id, LeaveGroup { group_id: group_id.clone(), members })
            .await?
        {
            Ok(members) if context.version >= FIRST_BATCHED_VERSION => {
                LeaveGroupResponse { members, ..Default::default() }
            }
            Ok(members) => only(members.first().map_or(ErrorCode::None, |member| member.error_code)),
            Err(error) => only(error),
        },
    )
}
