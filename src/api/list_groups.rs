//! ListGroups: the groups that this broker coordinates.

use super::Call;
use crate::group::ListGroups;
use crate::shard::Stopped;
use crate::wire::messages::list_groups::{ListGroupsRequest, ListGroupsResponse};

pub async fn handle(call: &Call, request: ListGroupsRequest) -> Result<ListGroupsResponse, Stopped> {
    let list = ListGroups::new(&request.states_filter, &request.types_filter);
    Ok(match call.shard.ask_coordinators(list).await? {
        Ok(lists) => {
            ListGroupsResponse { groups: lists.into_iter().flatten().collect(), ..Default::default() }
        }
        Err(error_code) => ListGroupsResponse { error_code, ..Default::default() },
    })
}
