//! Who is at the other end of a connection.

mod keyring;
mod oauth;
mod principal;
mod principal_text;
pub mod sasl;
mod semaphore;
mod tls;

#[cfg(any(test, fuzzing))]
pub use self::{oauth::fuzz as oauth_fuzz, tls::fuzz as tls_fuzz};

pub use self::keyring::{ClientSecurity, Keyring, SaslCredentials};
pub use self::oauth::UrlReader;
pub use self::principal::Principal;
pub use self::semaphore::Semaphore;
pub use self::tls::{Renewal, TlsConnector, adopt};
