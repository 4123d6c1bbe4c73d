//! SASL's mechanisms, from both ends, and how far a connection has come in its login.

pub mod bearer;
mod credential;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod plain;
pub mod scram;
mod state;
#[cfg(test)]
mod tests;

pub use self::credential::ScramCredential;
pub use self::state::{Exchange, SaslState, Unauthenticated};

/// Why a login failed. The client is told, so none of these repeats what it sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AuthenticationError {
    /// Which of the two is never told.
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
    Token(&'static str),
    #[error("the server does not know the password")]
    Impostor,
}

/// What SCRAM and OAUTHBEARER start with (RFC 5801), without channel binding.
struct Gs2Header<'a> {
    text: &'a str,
    acts_as: Option<String>,
}

impl<'a> Gs2Header<'a> {
    /// Also returns the rest of the message.
    fn parse(message: &'a [u8]) -> Option<(Self, &'a str)> {
        let message = str::from_utf8(message).ok()?;
        let (acts_as, rest) = message.strip_prefix(['n', 'y'])?.strip_prefix(',')?.split_once(',')?;
        let acts_as =
            if acts_as.is_empty() { None } else { Some(unescape_name(acts_as.strip_prefix("a=")?)?) };
        Some((Self { text: &message[..message.len() - rest.len()], acts_as }, rest))
    }
}

fn escape_name(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

fn unescape_name(name: &str) -> Option<String> {
    let is_escape = |after: &str| after.starts_with("2C") || after.starts_with("3D");
    name.split('=').skip(1).all(is_escape).then(|| name.replace("=2C", ",").replace("=3D", "="))
}

fn check_acting(user: &str, acts_as: Option<&str>) -> Result<(), AuthenticationError> {
    if acts_as.is_none_or(|other| other.is_empty() || other == user) {
        Ok(())
    } else {
        Err(AuthenticationError::Impersonation)
    }
}
