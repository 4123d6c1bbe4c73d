//! DeleteGroups (KIP-229): answered when the deletions are in the log.

use std::collections::BTreeSet;

use crate::api::RequestContext;
use crate::api::common::authorization::{Operation, Resource, take_denied};
use crate::coordinator::group::DeleteGroup;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::delete_groups::{DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse};

/// How many groups are deleted at a time. Those of one coordinator then share a write.
const GROUPS_AT_ONCE: usize = 64;

pub async fn handle(
    context: &RequestContext,
    request: DeleteGroupsRequest,
) -> Result<DeleteGroupsResponse, Stopped> {
    let mut seen = BTreeSet::new();
    let mut ids: Vec<_> = request.groups_names.iter().filter(|&id| seen.insert(id)).collect();
    let mut results = take_denied(&mut ids, |&id| {
        let error_code = context.authorize(Operation::Delete, Resource::Group(id)).err()?;
        Some(DeletableGroupResult { group_id: id.clone(), error_code, error_message: None })
    });
    for ids in ids.chunks(GROUPS_AT_ONCE) {
        let asked: Vec<_> = ids
            .iter()
            .map(|&id| (id, context.shard.coordinators.ask_group(id, DeleteGroup { group_id: id.clone() })))
            .collect();
        for (id, answer) in asked {
            let error_code = answer.await?.flatten().err().unwrap_or(ErrorCode::None);
            results.push(DeletableGroupResult { group_id: id.clone(), error_code, error_message: None });
        }
    }
    Ok(DeleteGroupsResponse { results, ..Default::default() })
}
