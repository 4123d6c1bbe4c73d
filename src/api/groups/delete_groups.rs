//! DeleteGroups: answered when the deletions are in the log.

use std::collections::BTreeSet;

use crate::api::Call;
use crate::api::common::access::{Operation, Resource, sift};
use crate::coordinator::group::Delete;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::delete_groups::{DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse};

/// How many groups are deleted at a time. Those of one coordinator then share a write.
const WINDOW: usize = 64;

pub async fn handle(call: &Call, request: DeleteGroupsRequest) -> Result<DeleteGroupsResponse, Stopped> {
    let mut seen = BTreeSet::new();
    let mut ids: Vec<_> = request.groups_names.iter().filter(|&id| seen.insert(id)).collect();
    let mut results = sift(&mut ids, |&id| {
        let error_code = call.require(Operation::Delete, Resource::Group(id)).err()?;
        Some(DeletableGroupResult { group_id: id.clone(), error_code, error_message: None })
    });
    for ids in ids.chunks(WINDOW) {
        let asked: Vec<_> =
            ids.iter().map(|&id| (id, call.shard.ask_group(id, Delete { group_id: id.clone() }))).collect();
        for (id, answer) in asked {
            let error_code = answer.await?.flatten().err().unwrap_or(ErrorCode::None);
            results.push(DeletableGroupResult { group_id: id.clone(), error_code, error_message: None });
        }
    }
    Ok(DeleteGroupsResponse { results, ..Default::default() })
}
