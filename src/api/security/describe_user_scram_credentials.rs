//! DescribeUserScramCredentials (KIP-554): mechanisms and iterations, never a salt or a key.

use std::collections::BTreeMap;

use crate::api::RequestContext;
use crate::config::ScramHash;
use crate::controller::ApiError;
use crate::metadata::Image;
use crate::shard::Stopped;
use crate::wire::messages::describe_user_scram_credentials::{
    CredentialInfo, DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
    DescribeUserScramCredentialsResult,
};
use crate::wire::{ErrorCode, Str};

pub async fn handle(
    context: &RequestContext,
    request: DescribeUserScramCredentialsRequest,
) -> Result<DescribeUserScramCredentialsResponse, Stopped> {
    let image = context.shard.core.image();
    let mut users: BTreeMap<Str, bool> = BTreeMap::new();
    for user in request.users.into_iter().flatten() {
        users.entry(user.name).and_modify(|is_repeated| *is_repeated = true).or_default();
    }
    if users.is_empty() {
        users.extend(image.scram_credentials().map(|credential| (credential.user.clone(), false)));
    }
    let results = users.into_iter().map(|(user, is_repeated)| {
        let outcome = describe(&image, &user, is_repeated);
        let (error_code, error_message) = ApiError::status(&outcome);
        let credential_infos = outcome.unwrap_or_default();
        DescribeUserScramCredentialsResult { user, error_code, error_message, credential_infos }
    });
    Ok(DescribeUserScramCredentialsResponse {
        results: results.collect(),
        error_message: None,
        ..Default::default()
    })
}

fn describe(image: &Image, user: &str, is_repeated: bool) -> Result<Vec<CredentialInfo>, ApiError> {
    if is_repeated {
        return Err(ApiError::constant(
            ErrorCode::DuplicateResource,
            "The request names this user more than once.",
        ));
    }
    let credentials = ScramHash::ALL.into_iter().filter_map(|hash| image.scram_credential(hash, user));
    let infos: Vec<_> = credentials
        .map(|credential| CredentialInfo {
            mechanism: credential.mechanism,
            iterations: credential.iterations,
        })
        .collect();
    if infos.is_empty() {
        return Err(ApiError::constant(ErrorCode::ResourceNotFound, "The user has no credentials."));
    }
    Ok(infos)
}
