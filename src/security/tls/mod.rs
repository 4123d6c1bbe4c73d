//! TLS by rustls: stores that may be renewed, handshakes off the cores, and a socket that encrypts.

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
