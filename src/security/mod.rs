//! Authentication: who is at the other end of a connection. Kafka's counterpart is the package
//! `org.apache.kafka.common.security`, with TLS and SASL from KIP-12 and KIP-43.

mod keyring;
mod oauth;
mod principal;
pub mod sasl;
mod tls;

#[cfg(any(test, fuzzing))]
pub use self::{oauth::fuzz as oauth_fuzz, tls::fuzz as tls_fuzz};

pub use self::keyring::{ClientSecurity, Keyring, SaslCredentials};
pub use self::oauth::UrlReader;
pub use self::principal::Principal;
pub use self::tls::{Renewal, TlsConnector, adopt};
