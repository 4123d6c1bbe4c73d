//! ListGroups (KIP-40): the groups that this broker coordinates.

use crate::api::RequestContext;
use crate::api::common::authorization::{Describe, Resource};
use crate::coordinator::group::ListGroups;
use crate::shard::Stopped;
use crate::wire::messages::list_groups::{ListGroupsRequest, ListGroupsResponse};

pub async fn handle(
    context: &RequestContext,
    request: ListGroupsRequest,
) -> Result<ListGroupsResponse, Stopped> {
    let list = ListGroups::new(&request.states_filter, &request.types_filter);
    Ok(match context.shard.coordinators.groups.ask_all(list).await? {
        Ok(lists) => {
            let sees_all = context.may(Describe, Resource::Cluster);
            let groups = lists.into_iter().flatten();
            let visible =
                groups.filter(|group| sees_all || context.may(Describe, Resource::Group(&group.group_id)));
            ListGroupsResponse { groups: visible.collect(), ..Default::default() }
        }
        Err(error_code) => ListGroupsResponse { error_code, ..Default::default() },
    })
}
