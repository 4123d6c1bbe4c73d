//! DeleteAcls (KIP-140): removes the ACLs that match each filter, and lists them.

use crate::api::RequestContext;
use crate::api::common::forwarding::Forwardable;
use crate::controller::ApiError;
use crate::metadata::Acl;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::delete_acls::{
    DeleteAclsFilterResult, DeleteAclsMatchingAcl, DeleteAclsRequest, DeleteAclsResponse,
};

pub async fn handle(
    context: &RequestContext,
    request: DeleteAclsRequest,
) -> Result<DeleteAclsResponse, Stopped> {
    let count = request.filters.len();
    Ok(respond(
        context
            .shard
            .cluster
            .controller
            .command(request, 0)
            .await?
            .unwrap_or_else(|refusal| vec![Err(refusal); count]),
    ))
}

fn respond(outcomes: Vec<Result<Vec<Acl>, ApiError>>) -> DeleteAclsResponse {
    let results = outcomes.into_iter().map(|outcome| {
        let (error_code, error_message) = ApiError::status(&outcome);
        let matching_acls = outcome.into_iter().flatten().map(describe).collect();
        DeleteAclsFilterResult { error_code, error_message, matching_acls }
    });
    DeleteAclsResponse { filter_results: results.collect(), ..Default::default() }
}

fn describe(Acl { resource_type, pattern_type, resource_name, entry }: Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl {
        error_code: ErrorCode::None,
        error_message: None,
        resource_type: resource_type.code(),
        resource_name,
        pattern_type: pattern_type.code(),
        principal: entry.principal,
        host: entry.host,
        operation: entry.operation.code(),
        permission_type: entry.permission.code(),
    }
}

impl Forwardable for DeleteAclsRequest {
    fn error_response(self, refusal: ApiError) -> DeleteAclsResponse {
        respond(vec![Err(refusal); self.filters.len()])
    }

    fn is_not_controller(response: &DeleteAclsResponse) -> bool {
        response.filter_results.iter().any(|result| result.error_code == ErrorCode::NotController)
    }
}
