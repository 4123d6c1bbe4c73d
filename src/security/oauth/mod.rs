//! Tokens for OAUTHBEARER: validating those of clients, and getting this node's own (KIP-768).

#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod grant;
mod http;
mod issuer;
mod jwks;
mod jwt;
#[cfg(test)]
mod tests;

pub use self::grant::TokenGrant;
pub use self::http::UrlReader;
pub use self::issuer::Issuer;
