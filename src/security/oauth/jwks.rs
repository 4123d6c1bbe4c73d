//! An issuer's public keys (RFC 7517), and the signatures that they check (RFC 7518 and 8037).

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm};
use serde_json::Value;

use crate::text;

/// Starts a curve's point that has both of its coordinates.
const UNCOMPRESSED: &[u8] = &[4];

#[derive(Default)]
pub struct KeySet(Vec<JsonWebKey>);

pub struct JsonWebKey {
    id: Option<String>,
    /// The only algorithm that the key may be used with, if it names one.
    algorithm: Option<String>,
    material: PublicKey,
}

enum PublicKey {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    /// A curve has one algorithm, whose name this holds.
    Curve(&'static str, UnparsedPublicKey<Vec<u8>>),
}

impl KeySet {
    /// Keys of other kinds, and those for encryption, are ignored.
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let json = text::decode(json);
        text::check_text(&json).map_err(|error| error.to_string())?;
        let set: Value = serde_json::from_str(&json).map_err(|_| "it is not JSON")?;
        let keys: Vec<_> =
            set["keys"].as_array().into_iter().flatten().filter_map(JsonWebKey::parse).collect();
        if keys.is_empty() {
            Err("it has no RSA, P-256, P-384 or Ed25519 key for signatures".into())
        } else {
            Ok(Self(keys))
        }
    }

    /// Those that a token with this key id may have been signed by.
    pub fn named<'a>(&'a self, id: Option<&'a str>) -> impl Iterator<Item = &'a JsonWebKey> {
        self.0.iter().filter(move |key| id.is_none() || key.id.as_deref() == id)
    }
}

impl JsonWebKey {
    fn parse(key: &Value) -> Option<Self> {
        let text = |name: &str| key[name].as_str();
        let bytes = |name: &str| decode(text(name)?);
        let number = |name: &str| Some(bytes(name)?.into_iter().skip_while(|&byte| byte == 0).collect());
        let point = || Some([UNCOMPRESSED, &bytes("x")?, &bytes("y")?].concat());
        let curve = |name, algorithm: &'static dyn VerificationAlgorithm, point| {
            PublicKey::Curve(name, UnparsedPublicKey::new(algorithm, point))
        };
        let material = match (text("use").unwrap_or("sig"), text("kty")?, text("crv")) {
            ("sig", "RSA", _) => PublicKey::Rsa(RsaPublicKeyComponents { n: number("n")?, e: number("e")? }),
            ("sig", "EC", Some("P-256")) => curve("ES256", &signature::ECDSA_P256_SHA256_FIXED, point()?),
            ("sig", "EC", Some("P-384")) => curve("ES384", &signature::ECDSA_P384_SHA384_FIXED, point()?),
            ("sig", "OKP", Some("Ed25519")) => curve("EdDSA", &signature::ED25519, bytes("x")?),
            _ => return None,
        };
        Some(Self { id: text("kid").map(String::from), algorithm: text("alg").map(String::from), material })
    }

    /// The key decides which algorithms count, so a token cannot choose `none` or a shared secret.
    pub fn verifies(&self, algorithm: &str, signed: &[u8], signature: &[u8]) -> bool {
        self.algorithm.as_ref().is_none_or(|own| own == algorithm)
            && match &self.material {
                PublicKey::Rsa(key) => {
                    rsa(algorithm).is_some_and(|parameters| key.verify(parameters, signed, signature).is_ok())
                }
                PublicKey::Curve(own, key) => *own == algorithm && key.verify(signed, signature).is_ok(),
            }
    }
}

fn rsa(algorithm: &str) -> Option<&'static signature::RsaParameters> {
    Some(match algorithm {
        "RS256" => &signature::RSA_PKCS1_2048_8192_SHA256,
        "RS384" => &signature::RSA_PKCS1_2048_8192_SHA384,
        "RS512" => &signature::RSA_PKCS1_2048_8192_SHA512,
        "PS256" => &signature::RSA_PSS_2048_8192_SHA256,
        "PS384" => &signature::RSA_PSS_2048_8192_SHA384,
        "PS512" => &signature::RSA_PSS_2048_8192_SHA512,
        _ => return None,
    })
}

pub fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}
