use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use super::http::body;
use super::jwks::KeySet;
use super::jwt::{self, ValidatedToken};
use crate::config::{OAuthConfig, Url};
use crate::security::sasl::TokenError;

fn config() -> OAuthConfig {
    OAuthConfig {
        keys: Url::File("unused".into()),
        refresh_interval: Duration::ZERO,
        min_backoff: Duration::ZERO,
        max_backoff: Duration::ZERO,
        audiences: vec!["kafka".into()],
        issuer: Some("joe".into()),
        subject_claim: "sub".into(),
        clock_skew: Duration::from_secs(30),
    }
}

/// Appendix A.3 of RFC 7515.
#[test]
fn the_token_of_rfc_7515_is_accepted_until_it_expires() {
    let keys = br#"{"keys": [{"kty": "oct", "k": "AA"}, {"kty": "EC", "crv": "P-256",
        "x": "f83OJ3D2xF1Bg8vub9tLe1gHMzV76e8Tus9uPHvRVEU", "y": "x_FEzRu9m36HLN_tue659LNpXW6pCyStikYjKIWI5a0"}]}"#;
    let token = "eyJhbGciOiJFUzI1NiJ9.\
        eyJpc3MiOiJqb2UiLA0KICJleHAiOjEzMDA4MTkzODAsDQogImh0dHA6Ly9leGFtcGxlLmNvbS9pc19yb290Ijp0cnVlfQ.\
        DtEhU3ljbEg8L38VWAfUAqOyKAM6-Xx-F4GawxaepmXFCgfTjDxw5djxLa8ISlSApmWQxfKTUJqPP3-Kg6NU1Q";
    let config = OAuthConfig { audiences: Vec::new(), subject_claim: "iss".into(), ..config() };
    let at = |seconds: i64| jwt::verify(token, &KeySet::parse(keys).unwrap(), &config, 1000 * seconds);
    assert_eq!(
        at(1_300_819_380),
        Ok(ValidatedToken { user: "joe".into(), time_left: Duration::from_secs(30) })
    );
    assert_eq!(at(1_300_819_410), Err(TokenError::Expired));
}

#[test]
fn every_part_of_a_token_is_checked() {
    let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let pair = Ed25519KeyPair::from_seed_unchecked(&[1; 32]).unwrap();
    let key = json!({"kty": "OKP", "crv": "Ed25519", "kid": "one", "x": encode(pair.public_key().as_ref())});
    let keys = KeySet::parse(json!({"keys": [key]}).to_string().as_bytes()).unwrap();
    let token = |part: usize, name: &str, value: Value| {
        let header = json!({"alg": "EdDSA", "kid": "one"});
        let mut parts = [header, json!({"iss": "joe", "aud": "kafka", "sub": "alice", "exp": 2000})];
        parts[part][name] = value;
        let signed = parts.map(|part| encode(part.to_string().as_bytes())).join(".");
        format!("{signed}.{}", encode(pair.sign(signed.as_bytes()).as_ref()))
    };
    let verify = |token: &str| jwt::verify(token, &keys, &config(), 1_000_000).map(|bearer| bearer.user);

    for (name, value) in [("aud", json!(["other", "kafka"])), ("nbf", json!(1030)), ("exp", json!(1e300))] {
        assert_eq!(verify(&token(1, name, value)), Ok("alice".into()));
    }
    for (part, name, value, reason) in [
        (0, "alg", json!("none"), "signature is wrong"),
        (0, "alg", json!("HS256"), "signature is wrong"),
        (0, "kid", json!("two"), "no key"),
        (0, "crit", json!(["b64"]), "extension"),
        (1, "exp", json!(970), "expired"),
        (1, "exp", json!(null), "no expiry"),
        (1, "nbf", json!(1031), "not valid yet"),
        (1, "iss", json!("jane"), "another issuer"),
        (1, "aud", json!(null), "another audience"),
        (1, "sub", json!(" "), "no user"),
    ] {
        let error = verify(&token(part, name, value)).unwrap_err().to_string();
        assert!(error.contains(reason), "{name}: {error}");
    }
    let [alice, root] = ["alice", "root"].map(|user| token(1, "sub", json!(user)));
    let (claims, signature) = (root.rsplit_once('.').unwrap().0, alice.rsplit_once('.').unwrap().1);
    assert_eq!(verify(&format!("{claims}.{signature}")), Err(TokenError::Signature));
    assert_eq!(verify(&format!("{claims}.")), Err(TokenError::Malformed));
}

#[test]
fn a_set_needs_a_key_for_signatures() {
    for json in ["", "[]", r#"{"keys": [1, {"kty": "RSA", "use": "enc", "n": "AQ", "e": "AQ"}]}"#] {
        assert!(KeySet::parse(json.as_bytes()).is_err(), "{json}");
    }
}

#[test]
fn a_body_is_given_only_when_it_is_whole() {
    for response in [
        "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n",
    ] {
        assert_eq!(body(response.as_bytes(), false), Ok(Some(b"hello".to_vec())));
        (0..response.len()).for_each(|cut| assert_eq!(body(&response.as_bytes()[..cut], false), Ok(None)));
    }
    assert_eq!(body(b"HTTP/1.0 200 OK\r\n\r\nhello", false), Ok(None));
    assert_eq!(body(b"HTTP/1.0 200 OK\r\n\r\nhello", true), Ok(Some(b"hello".to_vec())));
    assert_eq!(
        body(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nffffffffffffffff\r\nx", true),
        Ok(None)
    );
    assert!(body(b"HTTP/1.1 302 Found\r\n\r\n", true).unwrap_err().contains("302"));
}
