//! TLS by rustls: stores that are reloaded when they change, handshakes on helper threads, and a socket that encrypts.
//! Kafka's counterparts are `SslFactory` and `SslTransportLayer`.

#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handshake;
mod names;
mod renewable;
mod session;
mod settings;
mod socket;
mod stores;
#[cfg(test)]
mod tests;

pub use self::handshake::{TlsAcceptor, TlsConnector};
pub use self::renewable::Renewal;
pub use self::socket::adopt;
