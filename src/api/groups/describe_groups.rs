//! DescribeGroups (KIP-40): each group's state and members.

use std::collections::BTreeSet;

use smol_str::format_smolstr;

use crate::api::RequestContext;
use crate::api::common::authorization::{Operation, Resource};
use crate::coordinator::group::DescribeGroup;
use crate::shard::Stopped;
use crate::wire::messages::describe_groups::{DescribeGroupsRequest, DescribeGroupsResponse, DescribedGroup};
use crate::wire::{ErrorCode, Str};

/// Before this version a missing group is described as dead, with no error.
const FIRST_VERSION_WITH_NOT_FOUND_ERROR: i16 = 6;

pub async fn handle(
    context: &RequestContext,
    request: DescribeGroupsRequest,
) -> Result<DescribeGroupsResponse, Stopped> {
    // A group is described once: repeating a short id must not multiply a long answer.
    let mut seen = BTreeSet::new();
    let mut groups = Vec::new();
    for group_id in request.groups.iter().filter(|&id| seen.insert(id)) {
        let found = match context.authorize(Operation::Describe, Resource::Group(group_id)) {
            Ok(()) => {
                context
                    .shard
                    .coordinators
                    .ask_group(group_id, DescribeGroup { group_id: group_id.clone() })
                    .await?
            }
            Err(error_code) => Err(error_code),
        };
        let mut group = match found {
            Ok(Some(group)) => group,
            Ok(None) => missing(group_id, context.version),
            Err(error_code) => {
                DescribedGroup { group_id: group_id.clone(), error_code, ..Default::default() }
            }
        };
        if request.include_authorized_operations && group.error_code == ErrorCode::None {
            group.authorized_operations = context.authorized_operations(Resource::Group(group_id));
        }
        groups.push(group);
    }
    Ok(DescribeGroupsResponse { groups, ..Default::default() })
}

fn missing(group_id: &Str, version: i16) -> DescribedGroup {
    let mut group =
        DescribedGroup { group_id: group_id.clone(), group_state: "Dead".into(), ..Default::default() };
    if version >= FIRST_VERSION_WITH_NOT_FOUND_ERROR {
        group.error_code = ErrorCode::GroupIdNotFound;
        group.error_message = Some(format_smolstr!("Group {group_id} not found."));
    }
    group
}
