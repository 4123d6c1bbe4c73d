//! Who is at the other end of a connection.

mod keyring;
mod oauth;
mod principal;
mod principal_text;
pub mod sasl;
mod tls;
mod turns;

#[cfg(any(test, fuzzing))]
pub use self::{oauth::fuzz as oauth_fuzz, tls::fuzz as tls_fuzz};

pub use self::keyring::{Keyring, Pass, PassLogin};
pub use self::oauth::Source;
pub use self::principal::Principal;
pub use self::tls::{Renewal, TlsConnector, adopt};
pub use self::turns::Turns;
