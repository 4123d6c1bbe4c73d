//! AlterClientQuotas: sets and removes the quotas of users, client ids and addresses.

use crate::api::Call;
use crate::api::common::forwarding::Forwarded;
use crate::controller::Refusal;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::alter_client_quotas::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, QuotaChangeResult,
};

pub async fn handle(
    call: &Call,
    request: AlterClientQuotasRequest,
) -> Result<AlterClientQuotasResponse, Stopped> {
    Ok(match call.shard.command(request.clone(), 0).await? {
        Ok(outcomes) => respond(request, outcomes),
        Err(refusal) => request.refuse(refusal),
    })
}

fn respond(
    request: AlterClientQuotasRequest,
    outcomes: impl IntoIterator<Item = Result<(), Refusal>>,
) -> AlterClientQuotasResponse {
    let entries = request.entries.into_iter().zip(outcomes).map(|(change, outcome)| {
        let (error_code, error_message) = Refusal::status(&outcome);
        QuotaChangeResult { error_code, error_message, entity: change.entity }
    });
    AlterClientQuotasResponse { entries: entries.collect(), ..Default::default() }
}

impl Forwarded for AlterClientQuotasRequest {
    fn refuse(self, refusal: Refusal) -> AlterClientQuotasResponse {
        respond(self, std::iter::repeat(Err(refusal)))
    }

    fn is_misdirected(response: &AlterClientQuotasResponse) -> bool {
        response.entries.iter().any(|it| it.error_code == ErrorCode::NotController)
    }
}
