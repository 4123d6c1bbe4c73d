//! OAUTHBEARER's one message (RFC 7628).

use super::{AuthenticationError, Gs2Header, check_acting};
use crate::config::Secret;

const SEPARATOR: char = '\x01';

pub struct Offer<'a> {
    pub token: &'a str,
    acts_as: Option<String>,
}

pub fn message(token: &Secret) -> Vec<u8> {
    format!("n,,{SEPARATOR}auth=Bearer {}{SEPARATOR}{SEPARATOR}", token.reveal()).into_bytes()
}

impl<'a> Offer<'a> {
    /// Extensions are passed over: nothing here would act on them.
    pub fn parse(message: &'a [u8]) -> Result<Self, AuthenticationError> {
        let parse = || {
            let (header, rest) = Gs2Header::parse(message)?;
            let mut pairs =
                rest.strip_prefix(SEPARATOR)?.strip_suffix(SEPARATOR)?.split_terminator(SEPARATOR);
            let (scheme, token) = pairs.find_map(|pair| pair.strip_prefix("auth="))?.split_once(' ')?;
            scheme
                .eq_ignore_ascii_case("Bearer")
                .then(|| Self { token: token.trim(), acts_as: header.acts_as })
        };
        parse().ok_or(AuthenticationError::Malformed)
    }

    pub fn check_user(&self, user: &str) -> Result<(), AuthenticationError> {
        check_acting(user, self.acts_as.as_deref())
    }
}
