//! Listeners that ask for TLS or a login.

mod sasl;
mod tls;
mod tokens;
