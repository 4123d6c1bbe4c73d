//! CreateAcls (KIP-140): answered when every core of this node enforces the new ACLs.

use crate::api::RequestContext;
use crate::api::common::forwarding::Forwardable;
use crate::controller::ApiError;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::create_acls::{AclCreationResult, CreateAclsRequest, CreateAclsResponse};

pub async fn handle(
    context: &RequestContext,
    request: CreateAclsRequest,
) -> Result<CreateAclsResponse, Stopped> {
    let count = request.creations.len();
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

fn respond(outcomes: Vec<Result<(), ApiError>>) -> CreateAclsResponse {
    let results = outcomes.iter().map(|outcome| {
        let (error_code, error_message) = ApiError::status(outcome);
        AclCreationResult { error_code, error_message }
    });
    CreateAclsResponse { results: results.collect(), ..Default::default() }
}

impl Forwardable for CreateAclsRequest {
    fn error_response(self, refusal: ApiError) -> CreateAclsResponse {
        respond(vec![Err(refusal); self.creations.len()])
    }

    fn is_not_controller(response: &CreateAclsResponse) -> bool {
        response.results.iter().any(|result| result.error_code == ErrorCode::NotController)
    }
}
