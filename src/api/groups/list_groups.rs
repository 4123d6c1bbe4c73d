//! ListGroups: the groups that this broker coordinates.

use crate::api::Call;
use crate::api::common::access::{Describe, Resource};
use crate::coordinator::group::ListGroups;
use crate::shard::Stopped;
use crate::wire::messages::list_groups::{ListGroupsRequest, ListGroupsResponse};

pub async fn handle(call: &Call, request: ListGroupsRequest) -> Result<ListGroupsResponse, Stopped> {
    let list = ListGroups::new(&request.states_filter, &request.types_filter);
    Ok(match call.shard.ask_coordinators(list).await? {
        Ok(lists) => {
            let sees_all = call.may(Describe, Resource::Cluster);
            let groups = lists.into_iter().flatten();
            let visible = groups.filter(|it| sees_all || call.may(Describe, Resource::Group(&it.group_id)));
            ListGroupsResponse { groups: visible.collect(), ..Default::default() }
        }
        Err(error_code) => ListGroupsResponse { error_code, ..Default::default() },
    })
}
