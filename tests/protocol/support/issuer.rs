//! An issuer of tokens on the loopback interface, with its keys at /keys and a grant at /token.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64_URL, Engine};
use ring::signature::{Ed25519KeyPair, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use super::tls::{chain_and_key, provider};
use super::*;

#[derive(Clone)]
pub struct Issuer {
    url: String,
    /// The one that it publishes. With 0 it answers with errors.
    key: Arc<AtomicU8>,
}

impl Issuer {
    /// With an authority, it speaks HTTPS.
    pub fn start(authority: Option<&Authority>) -> Self {
        let tls = authority.map(|it| chain_and_key(&it.issue("issuer"))).map(|(chain, key)| {
            let builder =
                ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
            Arc::new(builder.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap())
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let issuer =
            Self { url: format!("{scheme}://{}", listener.local_addr().unwrap()), key: Arc::new(1.into()) };
        let server = issuer.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let _ = match tls.clone() {
                    Some(tls) => server.answer(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket)),
                    None => server.answer(socket),
                };
            }
        });
        issuer
    }

    pub fn publish(&self, key: u8) {
        self.key.store(key, Ordering::SeqCst);
    }

    /// Has a node accept this issuer's tokens, and get its own from it.
    pub fn equip(&self, node: Stopped) -> Stopped {
        node.set("sasl.oauthbearer.jwks.endpoint.url", format!("{}/keys", self.url))
            .set("sasl.oauthbearer.token.endpoint.url", format!("{}/token", self.url))
            .set("sasl.oauthbearer.client.credentials.client.id", "node")
            .set("sasl.oauthbearer.client.credentials.client.secret", "node-secret")
            .set("sasl.oauthbearer.expected.issuer", "tests")
            .set("sasl.oauthbearer.expected.audience", "kafka")
    }

    pub fn token(key: u8, user: &str, seconds: i64) -> String {
        let header = json!({"alg": "EdDSA", "kid": key.to_string()});
        let claims = json!({"iss": "tests", "aud": "kafka", "sub": user, "exp": now_ms() / 1000 + seconds});
        let signed = [header, claims].map(|part| BASE64_URL.encode(part.to_string())).join(".");
        format!("{signed}.{}", BASE64_URL.encode(pair(key).sign(signed.as_bytes())))
    }

    fn answer(&self, socket: impl Read + Write) -> io::Result<()> {
        let (mut socket, mut head) = (BufReader::new(socket), String::new());
        while !head.ends_with("\r\n\r\n") && socket.read_line(&mut head)? > 0 {}
        let mut form = String::new();
        let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        socket.by_ref().take(length.unwrap_or(0)).read_to_string(&mut form)?;
        let is_node = head.contains(&BASE64_STANDARD.encode("node:node-secret"));
        let (status, body) = match self.key.load(Ordering::SeqCst) {
            0 => (503, json!({})),
            key if head.starts_with("GET /keys ") => {
                let x = BASE64_URL.encode(pair(key).public_key());
                (200, json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": key.to_string(), "x": x}]}))
            }
            key if head.starts_with("POST /token ") && is_node && form == "grant_type=client_credentials" => {
                (200, json!({"access_token": Self::token(key, "node", 3600), "expires_in": 3600}))
            }
            _ => (401, json!({})),
        };
        let body = body.to_string();
        write!(socket.get_mut(), "HTTP/1.1 {status} -\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
        socket.get_mut().flush()
    }
}

fn pair(key: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[key; 32]).unwrap()
}
