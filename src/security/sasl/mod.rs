//! SASL's mechanisms, for both client and server, and the state of a connection's authentication. Kafka's counterpart
//! is `SaslServerAuthenticator` (KIP-43, KIP-152).

pub mod bearer;
mod credential;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod plain;
pub mod scram;
mod state;
#[cfg(test)]
mod tests;

pub use self::bearer::TokenError;
pub use self::credential::ScramCredential;
pub use self::state::{Exchange, SaslState, Unauthenticated};

/// Why authentication failed. The message goes to the client, and repeats nothing that the client sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AuthenticationError {
    /// The message does not say which, so that user names cannot be probed.
    #[error("the user name or the password is wrong")]
    Credentials,
    #[error("the SASL message is malformed")]
    Malformed,
    #[error("the SASL message is larger than sasl.server.max.receive.size")]
    TooLarge,
    #[error("a user may not act as another")]
    Impersonation,
    #[error("a connection must log in again as the same user")]
    OtherUser,
    #[error("delegation tokens are not supported")]
    DelegationToken,
    #[error("the token is refused: {0}")]
    Token(#[from] TokenError),
    #[error("the server does not know the password")]
    ServerSignature,
}

/// What SCRAM and OAUTHBEARER start with (RFC 5801), without channel binding.
struct Gs2Header<'a> {
    text: &'a str,
    authorization_id: Option<String>,
}

impl<'a> Gs2Header<'a> {
    /// Also returns the rest of the message.
    fn parse(message: &'a [u8]) -> Option<(Self, &'a str)> {
        let message = str::from_utf8(message).ok()?;
        let (authorization_id, rest) =
            message.strip_prefix(['n', 'y'])?.strip_prefix(',')?.split_once(',')?;
        let authorization_id = if authorization_id.is_empty() {
            None
        } else {
            Some(unescape_name(authorization_id.strip_prefix("a=")?)?)
        };
        Some((Self { text: &message[..message.len() - rest.len()], authorization_id }, rest))
    }
}

fn escape_name(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

fn unescape_name(name: &str) -> Option<String> {
    let is_escape = |after: &str| after.starts_with("2C") || after.starts_with("3D");
    name.split('=').skip(1).all(is_escape).then(|| name.replace("=2C", ",").replace("=3D", "="))
}

/// The authorization id, if a client gives one, must be the user's own name.
fn check_authorization_id(user: &str, authorization_id: Option<&str>) -> Result<(), AuthenticationError> {
    if authorization_id.is_none_or(|other| other.is_empty() || other == user) {
        Ok(())
    } else {
        Err(AuthenticationError::Impersonation)
    }
}
