//! Validates a signed token (RFC 7519). Kafka's counterpart is `BrokerJwtValidator` (KIP-768).

use std::time::Duration;

use serde_json::Value;

use super::jwks::{KeySet, decode};
use crate::config::OAuthConfig;
use crate::security::sasl::TokenError;

/// Room for a chain of certificates. The header is parsed before the signature is checked, so it needs a limit.
const MAX_HEADER: usize = 16 << 10;

#[derive(Debug, PartialEq, Eq)]
pub struct ValidatedToken {
    pub user: String,
    /// How much longer the token would be accepted.
    pub time_left: Duration,
}

pub fn verify(
    token: &str,
    keys: &KeySet,
    config: &OAuthConfig,
    unix_ms: i64,
) -> Result<ValidatedToken, TokenError> {
    let (signed, signature) = token.rsplit_once('.').ok_or(TokenError::Malformed)?;
    let (header, claims) = signed
        .split_once('.')
        .filter(|(header, _)| header.len() <= MAX_HEADER)
        .ok_or(TokenError::Malformed)?;
    let header = object(header)?;
    let signature = decode(signature).ok_or(TokenError::Malformed)?;
    let algorithm = header["alg"].as_str().filter(|_| !signature.is_empty()).ok_or(TokenError::Malformed)?;
    if !header["crit"].is_null() {
        return Err(TokenError::CriticalExtension);
    }
    let mut candidates = keys.named(header["kid"].as_str()).peekable();
    candidates.peek().ok_or(TokenError::UnknownKey)?;
    if !candidates.any(|key| key.verifies(algorithm, signed.as_bytes(), &signature)) {
        return Err(TokenError::Signature);
    }
    check_claims(&object(claims)?, config, unix_ms as f64 / 1000.0)
}

pub fn object(part: &str) -> Result<Value, TokenError> {
    decode(part)
        .and_then(|json| serde_json::from_slice(&json).ok())
        .filter(Value::is_object)
        .ok_or(TokenError::Malformed)
}

pub fn check_claims(claims: &Value, config: &OAuthConfig, now: f64) -> Result<ValidatedToken, TokenError> {
    let skew = config.clock_skew.as_secs_f64();
    let left = claims["exp"].as_f64().ok_or(TokenError::NoExpiry)? + skew - now;
    if left <= 0.0 {
        return Err(TokenError::Expired);
    }
    if !claims["nbf"].is_null() && claims["nbf"].as_f64().is_none_or(|start| start > now + skew) {
        return Err(TokenError::NotYetValid);
    }
    if config.issuer.as_ref().is_some_and(|issuer| claims["iss"].as_str() != Some(issuer)) {
        return Err(TokenError::OtherIssuer);
    }
    let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
    let is_expected = |audience: &str| config.audiences.iter().any(|expected| expected == audience);
    if !config.audiences.is_empty() && !audiences.iter().filter_map(Value::as_str).any(is_expected) {
        return Err(TokenError::OtherAudience);
    }
    let user = claims[&config.subject_claim].as_str().map(str::trim).filter(|user| !user.is_empty());
    // Clients count a session in nanoseconds, which a token that never ends would overflow.
    let time_left = Duration::from_secs_f64(left.min(u32::MAX.into()));
    Ok(ValidatedToken { user: user.ok_or(TokenError::NoSubject)?.into(), time_left })
}
