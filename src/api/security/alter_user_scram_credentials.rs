//! AlterUserScramCredentials (KIP-554): sets and deletes credentials. Authenticated connections are
//! unaffected until they have to re-authenticate.

use std::collections::BTreeSet;

use crate::api::RequestContext;
use crate::api::common::forwarding::Forwardable;
use crate::controller::ApiError;
use crate::shard::Stopped;
use crate::wire::messages::alter_user_scram_credentials::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse, AlterUserScramCredentialsResult,
};
use crate::wire::{ErrorCode, Str};

pub async fn handle(
    context: &RequestContext,
    request: AlterUserScramCredentialsRequest,
) -> Result<AlterUserScramCredentialsResponse, Stopped> {
    Ok(match context.shard.cluster.controller.command(request.clone(), 0).await? {
        Ok(outcomes) => response(outcomes),
        Err(refusal) => request.error_response(refusal),
    })
}

impl Forwardable for AlterUserScramCredentialsRequest {
    fn error_response(self, refusal: ApiError) -> AlterUserScramCredentialsResponse {
        let deleted = self.deletions.into_iter().map(|deletion| deletion.name);
        let users: BTreeSet<_> =
            deleted.chain(self.upsertions.into_iter().map(|upsertion| upsertion.name)).collect();
        response(users.into_iter().map(|user| (user, Err(refusal.clone()))).collect())
    }

    fn is_not_controller(response: &AlterUserScramCredentialsResponse) -> bool {
        response.results.iter().any(|result| result.error_code == ErrorCode::NotController)
    }
}

fn response(outcomes: Vec<(Str, Result<(), ApiError>)>) -> AlterUserScramCredentialsResponse {
    let results = outcomes.into_iter().map(|(user, outcome)| {
        let (error_code, error_message) = ApiError::status(&outcome);
        AlterUserScramCredentialsResult { user, error_code, error_message }
    });
    AlterUserScramCredentialsResponse { results: results.collect(), ..Default::default() }
}
