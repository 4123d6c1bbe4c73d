//! The settings for TLS and SASL. Kafka's counterparts are `SslConfigs`, `SaslConfigs` and `BrokerSecurityConfigs`.
//!
//! A module may use only those declared above it. Blank lines keep the formatter from sorting the layers.

mod mechanism;

mod jaas;

mod initial_users;

mod lookup;

mod tls;

mod oauth;

mod sasl;

mod node;

mod table;

mod client;

mod unknown;

mod unused;

#[cfg(any(test, fuzzing))]
pub mod fuzz;

#[cfg(test)]
mod tests;

pub use self::client::ClientConfig;
pub use self::initial_users::{InitialPassword, InitialUser};
pub use self::mechanism::{Mechanism, SCRAM_ITERATIONS, ScramHash};
pub use self::node::{ClientSecurityConfig, ListenerSecurity, NodeListeners, SecurityConfig};
pub use self::oauth::{HttpUrl, OAuthConfig, TokenSource, Url};
pub use self::sasl::{Credentials, SaslConfig};
pub use self::table::{PER_LISTENER, PER_NODE, per_listener};
pub use self::tls::{ClientAuth, TlsConfig, TlsStore};
pub use self::unknown::{is_asked_for, unknown_key_message};
pub use self::unused::{ALLOW_PLAINTEXT, CHECKED_ONLY, check_all_is_obeyed, unused_client_auth};
