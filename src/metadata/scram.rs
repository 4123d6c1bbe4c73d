//! The SCRAM credentials in an image. Kafka's counterpart is `ScramImage`.

use std::sync::Arc;

use super::Image;
use crate::config::ScramHash;
use crate::security::sasl::ScramCredential;
use crate::wire::Str;

impl Image {
    pub fn scram_credential(&self, hash: ScramHash, user: &str) -> Option<&ScramCredential> {
        self.scram.get(&(hash.code(), user.into())).map(Arc::as_ref)
    }

    /// The credential for `hash` whose user name sorts first.
    pub fn first_scram_credential(&self, hash: ScramHash) -> Option<&ScramCredential> {
        let (_, first) = self.scram.range((hash.code(), Str::default())..).next()?;
        (first.mechanism == hash.code()).then_some(first)
    }

    /// In order of mechanism, and then of name.
    pub fn scram_credentials(&self) -> impl Iterator<Item = &ScramCredential> {
        self.scram.values().map(Arc::as_ref)
    }
}
