//! Fuzzes OAUTHBEARER's message, tokens, key sets, and what the issuer's server answers.

use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use super::grant::granted;
use super::http::body;
use super::jwks::KeySet;
use super::jwt;
use crate::config::{OAuthConfig, Url};
use crate::fuzz::{Parser, texts};
use crate::security::sasl::bearer::{self, BearerMessage};

pub const OFFER: Parser = Parser { check: request, seeds: offer_seeds };
/// These two are JSON, since few changes to a token would get past its base64 and its signature.
pub const TOKEN_HEADER: Parser = Parser { check: header, seeds: || texts([HEADER]) };
pub const TOKEN_CLAIMS: Parser = Parser {
    check: claims,
    seeds: || texts([CLAIMS, r#"{"iss":"joe","aud":["a","kafka"],"sub":" \u00e9","nbf":9.5,"exp":1e300}"#]),
};
pub const KEY_SET: Parser = Parser { check: key_set, seeds: || vec![keys().to_string().into()] };
pub const GRANT: Parser =
    Parser { check: grant, seeds: || texts([r#"{"access_token":"t","expires_in":60}"#]) };
pub const RESPONSE: Parser = Parser { check: response, seeds: response_seeds };

const HEADER: &str = r#"{"alg":"EdDSA","kid":"d","crit":null}"#;
const CLAIMS: &str = r#"{"iss":"joe","aud":"kafka","sub":"alice","exp":2000}"#;
const NOW_SECONDS: i32 = 1000;

static PAIR: LazyLock<Ed25519KeyPair> =
    LazyLock::new(|| Ed25519KeyPair::from_seed_unchecked(&[1; 32]).unwrap());
static KEYS: LazyLock<KeySet> = LazyLock::new(|| KeySet::parse(keys().to_string().as_bytes()).unwrap());
/// The only one that was ever signed.
static TOKEN: LazyLock<String> = LazyLock::new(|| {
    let signed = format!("{}.{}", encode(HEADER), encode(CLAIMS));
    format!("{signed}.{}", encode(PAIR.sign(signed.as_bytes())))
});

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn keys() -> Value {
    json!({"keys": [
        {"kid": "a", "kty": "RSA", "use": "sig", "n": encode([0xff; 256]), "e": "AQAB"},
        {"kid": "b", "kty": "EC", "crv": "P-256", "alg": "ES256", "x": encode([1; 32]), "y": encode([2; 32])},
        {"kid": "c", "kty": "EC", "crv": "P-384", "x": encode([1; 48]), "y": encode([2; 48])},
        {"kid": "d", "kty": "OKP", "crv": "Ed25519", "x": encode(PAIR.public_key())},
    ]})
}

fn config() -> OAuthConfig {
    OAuthConfig {
        keys: Url::File("unused".into()),
        refresh_interval: Duration::ZERO,
        min_backoff: Duration::ZERO,
        max_backoff: Duration::ZERO,
        audiences: vec!["kafka".into()],
        issuer: Some("joe".into()),
        subject_claim: "sub".into(),
        clock_skew: Duration::ZERO,
    }
}

fn accepts(token: &str, keys: &KeySet) -> bool {
    jwt::verify(token, keys, &config(), 1000 * i64::from(NOW_SECONDS)).is_ok()
}

fn request(input: &[u8]) -> bool {
    let Ok(request) = BearerMessage::parse(input) else { return false };
    assert_eq!(
        BearerMessage::parse(&bearer::message(&request.token.into())).map(|it| it.token),
        Ok(request.token)
    );
    let is_accepted = accepts(request.token, &KEYS);
    assert_eq!(is_accepted, request.token.trim_end_matches('=') == *TOKEN);
    is_accepted && request.check_user("alice").is_ok()
}

fn offer_seeds() -> Vec<Vec<u8>> {
    let extended = format!("y,a=alice,\x01host=a\x01auth=bearer {}\x01\x01", *TOKEN);
    vec![bearer::message(&TOKEN.as_str().into()), extended.into()]
}

fn header(input: &[u8]) -> bool {
    let (_, rest) = TOKEN.split_once('.').unwrap();
    let is_accepted = accepts(&format!("{}.{rest}", encode(input)), &KEYS);
    assert_eq!(is_accepted, input == HEADER.as_bytes());
    is_accepted
}

fn claims(input: &[u8]) -> bool {
    let (Ok(claims), now) = (jwt::object(&encode(input)), f64::from(NOW_SECONDS)) else { return false };
    let Ok(bearer) = jwt::check_claims(&claims, &config(), now) else { return false };
    assert!(claims["exp"].as_f64().unwrap() > now && claims["nbf"].as_f64().is_none_or(|start| start <= now));
    assert!(claims["iss"] == "joe" && claims["aud"].to_string().contains(r#""kafka""#));
    assert!(!bearer.user.is_empty() && claims["sub"].as_str().unwrap().contains(&bearer.user));
    assert!(i64::try_from(bearer.time_left.as_nanos()).is_ok());
    true
}

fn key_set(input: &[u8]) -> bool {
    let Ok(keys) = KeySet::parse(input) else { return false };
    for (key, algorithm) in keys.named(None).zip(["RS256", "ES256", "ES384"]) {
        assert!(!key.verifies(algorithm, b"forged", &[1]) && !key.verifies("none", b"forged", &[]));
    }
    keys.named(Some("d")).next().is_some()
}

fn grant(input: &[u8]) -> bool {
    granted(input).inspect(|(_, lifetime)| assert!(lifetime.as_secs() <= u32::MAX.into())).is_some()
}

fn response(input: &[u8]) -> bool {
    let whole = body(input, true);
    for received in (0..=input.len()).step_by(1 + input.len() / 16) {
        let early = body(&input[..received], false);
        assert!(early == Ok(None) || early == whole, "the answer depends on how the bytes arrive");
    }
    whole.ok().flatten().inspect(|body| assert!(body.len() < input.len())).is_some()
}

fn response_seeds() -> Vec<Vec<u8>> {
    texts([
        "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nhe\r\nA\r\nllo, world\r\n0\r\n\r\n",
        "HTTP/1.0 200\n\nhello",
    ])
}
