//! AlterClientQuotas (KIP-546): sets and removes the quotas of users, client ids and addresses.

use crate::api::RequestContext;
use crate::api::common::forwarding::Forwardable;
use crate::controller::ApiError;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::alter_client_quotas::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, QuotaChangeResult,
};

pub async fn handle(
    context: &RequestContext,
    request: AlterClientQuotasRequest,
) -> Result<AlterClientQuotasResponse, Stopped> {
    Ok(match context.shard.cluster.controller.command(request.clone(), 0).await? {
        Ok(outcomes) => respond(request, outcomes),
        Err(refusal) => request.error_response(refusal),
    })
}

fn respond(
    request: AlterClientQuotasRequest,
    outcomes: impl IntoIterator<Item = Result<(), ApiError>>,
) -> AlterClientQuotasResponse {
    let entries = request.entries.into_iter().zip(outcomes).map(|(change, outcome)| {
        let (error_code, error_message) = ApiError::status(&outcome);
        QuotaChangeResult { error_code, error_message, entity: change.entity }
    });
    AlterClientQuotasResponse { entries: entries.collect(), ..Default::default() }
}

impl Forwardable for AlterClientQuotasRequest {
    fn error_response(self, refusal: ApiError) -> AlterClientQuotasResponse {
        respond(self, std::iter::repeat(Err(refusal)))
    }

    fn is_not_controller(response: &AlterClientQuotasResponse) -> bool {
        response.entries.iter().any(|entry| entry.error_code == ErrorCode::NotController)
    }
}
