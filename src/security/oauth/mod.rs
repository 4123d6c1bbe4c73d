//! Tokens for OAUTHBEARER: checking those of clients, and getting this node's own.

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
