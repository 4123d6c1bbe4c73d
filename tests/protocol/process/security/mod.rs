//! Listeners that require TLS or SASL.

mod sasl;
mod tls;
mod tokens;
