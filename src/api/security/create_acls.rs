//! CreateAcls: answered when every core of this node goes by the new rules.

use crate::api::Call;
use crate::api::common::forwarding::Forwarded;
use crate::controller::Refusal;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::create_acls::{AclCreationResult, CreateAclsRequest, CreateAclsResponse};

pub async fn handle(call: &Call, request: CreateAclsRequest) -> Result<CreateAclsResponse, Stopped> {
    let count = request.creations.len();
    Ok(respond(call.shard.command(request, 0).await?.unwrap_or_else(|refusal| vec![Err(refusal); count])))
}

fn respond(outcomes: Vec<Result<(), Refusal>>) -> CreateAclsResponse {
    let results = outcomes.iter().map(|outcome| {
        let (error_code, error_message) = Refusal::status(outcome);
        AclCreationResult { error_code, error_message }
    });
    CreateAclsResponse { results: results.collect(), ..Default::default() }
}

impl Forwarded for CreateAclsRequest {
    fn refuse(self, refusal: Refusal) -> CreateAclsResponse {
        respond(vec![Err(refusal); self.creations.len()])
    }

    fn is_misdirected(response: &CreateAclsResponse) -> bool {
        response.results.iter().any(|it| it.error_code == ErrorCode::NotController)
    }
}
