//! SASL/OAUTHBEARER's one message (RFC 7628). Kafka's counterpart is `OAuthBearerSaslServer` (KIP-255).

use super::{AuthenticationError, Gs2Header, check_authorization_id};
use crate::config::Secret;

const SEPARATOR: char = '\x01';

/// Why a token is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("it is not a signed JWT")]
    Malformed,
    #[error("it needs an extension that is not supported")]
    CriticalExtension,
    /// The issuer may have begun to use a new key.
    #[error("the issuer has no key with its id")]
    UnknownKey,
    #[error("its signature is wrong")]
    Signature,
    #[error("it has no expiry")]
    NoExpiry,
    #[error("it has expired")]
    Expired,
    #[error("it is not valid yet")]
    NotYetValid,
    #[error("it has no issuer")]
    NoIssuer,
    #[error("it has another issuer")]
    OtherIssuer,
    #[error("it is for another audience")]
    OtherAudience,
    #[error("it names no user")]
    NoSubject,
}

pub struct BearerMessage<'a> {
    pub token: &'a str,
    authorization_id: Option<String>,
}

pub fn message(token: &Secret) -> Vec<u8> {
    format!("n,,{SEPARATOR}auth=Bearer {}{SEPARATOR}{SEPARATOR}", token.reveal()).into_bytes()
}

impl<'a> BearerMessage<'a> {
    /// Extensions are ignored: nothing here would act on them.
    pub fn parse(message: &'a [u8]) -> Result<Self, AuthenticationError> {
        let parse = || {
            let (header, rest) = Gs2Header::parse(message)?;
            let mut pairs =
                rest.strip_prefix(SEPARATOR)?.strip_suffix(SEPARATOR)?.split_terminator(SEPARATOR);
            let (scheme, token) = pairs.find_map(|pair| pair.strip_prefix("auth="))?.split_once(' ')?;
            scheme
                .eq_ignore_ascii_case("Bearer")
                .then(|| Self { token: token.trim(), authorization_id: header.authorization_id })
        };
        parse().ok_or(AuthenticationError::Malformed)
    }

    pub fn check_user(&self, user: &str) -> Result<(), AuthenticationError> {
        check_authorization_id(user, self.authorization_id.as_deref())
    }
}
