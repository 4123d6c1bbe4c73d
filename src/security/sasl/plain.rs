//! SASL/PLAIN (RFC 4616). Kafka's counterpart is `PlainSaslServer` (KIP-43).

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::{AuthenticationError, check_authorization_id};
use crate::config::Secret;

pub fn message(user: &str, password: &Secret) -> Vec<u8> {
    format!("\0{user}\0{}", password.reveal()).into_bytes()
}

/// Returns the user's name. An unknown user costs the same work as a known one.
pub fn verify<'a>(
    message: &'a [u8],
    users: &BTreeMap<String, Secret>,
) -> Result<&'a str, AuthenticationError> {
    let parts: Vec<_> = str::from_utf8(message).unwrap_or_default().splitn(4, '\0').collect();
    let [authorization_id, user, password] = parts[..] else { return Err(AuthenticationError::Malformed) };
    let expected = users.get(user).map(Secret::reveal).filter(|expected| !expected.is_empty());
    // Digests, so that the comparison does not give away a length.
    let [given, stored] = [password, expected.unwrap_or_default()].map(Sha256::digest);
    if !bool::from(given[..].ct_eq(&stored[..]) & Choice::from(u8::from(expected.is_some()))) {
        return Err(AuthenticationError::Credentials);
    }
    check_authorization_id(user, Some(authorization_id)).map(|()| user)
}
