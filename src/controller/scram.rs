//! AlterUserScramCredentials. Kafka's counterpart is `ScramControlManager` (KIP-554).

use std::collections::BTreeSet;

use super::decision::{ApiError, Command, Decision, repeated};
use crate::config::{SCRAM_ITERATIONS, ScramHash};
use crate::metadata::records::RemoveScramCredentialRecord;
use crate::metadata::{Image, Record};
use crate::security::sasl::ScramCredential;
use crate::wire::messages::alter_user_scram_credentials::{
    AlterUserScramCredentialsRequest, ScramCredentialDeletion, ScramCredentialUpsertion,
};
use crate::wire::{ErrorCode, Str};

/// The name and the salt both travel in SASL messages, whose size is limited.
const MAX_NAME: usize = 1024;
const MAX_SALT: usize = 1024;

impl Command for AlterUserScramCredentialsRequest {
    /// One outcome for each user.
    type Reply = Vec<(Str, Result<(), ApiError>)>;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        decision.check_item_count(self.deletions.len() + self.upsertions.len())?;
        let deletions =
            self.deletions.iter().map(|deletion| (&deletion.name, remove(deletion, decision.image())));
        let changes: Vec<_> = deletions
            .chain(self.upsertions.iter().map(|upsertion| (&upsertion.name, set(upsertion))))
            .collect();
        let repeated = repeated(changes.iter().map(|&(user, _)| user));
        let mut answered = BTreeSet::new();
        let decide = |(user, change): (&Str, Result<Record, ApiError>)| {
            let twice =
                ApiError::constant(ErrorCode::DuplicateResource, "A request may change a user only once.");
            let change = if repeated.contains(user) { Err(twice) } else { change };
            (user.clone(), change.and_then(|record| decision.record_if_it_fits(record)))
        };
        Ok(changes.into_iter().filter(|&(user, _)| answered.insert(user)).map(decide).collect())
    }
}

fn remove(deletion: &ScramCredentialDeletion, image: &Image) -> Result<Record, ApiError> {
    let ScramCredentialDeletion { name, mechanism } = deletion.clone();
    if image.scram_credential(check(&name, mechanism)?, &name).is_none() {
        return Err(ApiError::constant(ErrorCode::ResourceNotFound, "The user has no such credential."));
    }
    Ok(Record::RemoveScramCredential(RemoveScramCredentialRecord { user: name, mechanism }))
}

fn set(upsertion: &ScramCredentialUpsertion) -> Result<Record, ApiError> {
    let ScramCredentialUpsertion { name, mechanism, iterations, salt, salted_password } = upsertion;
    let hash = check(name, *mechanism)?;
    if !SCRAM_ITERATIONS.contains(iterations) {
        return Err(unacceptable("The iterations must be from 4096 to 16384."));
    }
    if !(1..=MAX_SALT).contains(&salt.len()) || salted_password.len() != hash.output_len() {
        return Err(unacceptable("A salt takes 1 to 1024 bytes, and a salted password as many as its hash."));
    }
    let credential = ScramCredential::new(name.clone(), hash, *iterations, salt, salted_password);
    Ok(Record::ScramCredential(credential.with_decoy_key()))
}

fn check(user: &str, mechanism: i8) -> Result<ScramHash, ApiError> {
    if !(1..=MAX_NAME).contains(&user.len()) {
        return Err(unacceptable("A user's name takes 1 to 1024 bytes."));
    }
    let unknown =
        ApiError::constant(ErrorCode::UnsupportedSaslMechanism, "There is no such SCRAM mechanism.");
    ScramHash::from_code(mechanism).ok_or(unknown)
}

fn unacceptable(message: &'static str) -> ApiError {
    ApiError::constant(ErrorCode::UnacceptableCredential, message)
}
