//! Checks a signed token (RFC 7519).

use std::time::Duration;

use serde_json::Value;

use super::jwks::{KeySet, decode};
use crate::config::OAuthConfig;

/// The issuer may have begun to use a new one.
pub const UNKNOWN_KEY: &str = "the issuer has no key with its id";
const MALFORMED: &str = "it is not a signed JWT";
/// Room for a chain of certificates. It is parsed before anything vouches for it.
const MAX_HEADER: usize = 16 << 10;

#[derive(Debug, PartialEq, Eq)]
pub struct Bearer {
    pub user: String,
    /// How much longer the token would be accepted.
    pub time_left: Duration,
}

pub fn verify(
    token: &str,
    keys: &KeySet,
    config: &OAuthConfig,
    unix_ms: i64,
) -> Result<Bearer, &'static str> {
    let (signed, signature) = token.rsplit_once('.').ok_or(MALFORMED)?;
    let (header, claims) =
        signed.split_once('.').filter(|(it, _)| it.len() <= MAX_HEADER).ok_or(MALFORMED)?;
    let (header, signature) = (object(header)?, decode(signature).ok_or(MALFORMED)?);
    let algorithm = header["alg"].as_str().filter(|_| !signature.is_empty()).ok_or(MALFORMED)?;
    if !header["crit"].is_null() {
        return Err("it needs an extension that is not supported");
    }
    let mut candidates = keys.named(header["kid"].as_str()).peekable();
    candidates.peek().ok_or(UNKNOWN_KEY)?;
    if !candidates.any(|key| key.verifies(algorithm, signed.as_bytes(), &signature)) {
        return Err("its signature is wrong");
    }
    check_claims(&object(claims)?, config, unix_ms as f64 / 1000.0)
}

pub fn object(part: &str) -> Result<Value, &'static str> {
    decode(part).and_then(|json| serde_json::from_slice(&json).ok()).filter(Value::is_object).ok_or(MALFORMED)
}

pub fn check_claims(claims: &Value, config: &OAuthConfig, now: f64) -> Result<Bearer, &'static str> {
    let skew = config.clock_skew.as_secs_f64();
    let left = claims["exp"].as_f64().ok_or("it has no expiry")? + skew - now;
    if left <= 0.0 {
        return Err("it has expired");
    }
    if !claims["nbf"].is_null() && claims["nbf"].as_f64().is_none_or(|start| start > now + skew) {
        return Err("it is not valid yet");
    }
    if config.issuer.as_ref().is_some_and(|issuer| claims["iss"].as_str() != Some(issuer)) {
        return Err("it has another issuer");
    }
    let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
    let is_expected = |audience: &str| config.audiences.iter().any(|expected| expected == audience);
    if !config.audiences.is_empty() && !audiences.iter().filter_map(Value::as_str).any(is_expected) {
        return Err("it is for another audience");
    }
    let user = claims[&config.subject_claim].as_str().map(str::trim).filter(|user| !user.is_empty());
    // Clients count a session in nanoseconds, which a token that never ends would overflow.
    let time_left = Duration::from_secs_f64(left.min(u32::MAX.into()));
    Ok(Bearer { user: user.ok_or("it names no user")?.into(), time_left })
}
