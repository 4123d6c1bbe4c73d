//! The client's side of SASL, and a node's listeners that ask for it.

use std::net::SocketAddr;
use std::num::NonZeroU32;

use base64::prelude::{BASE64_STANDARD, Engine};
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use ring::{digest, hmac, pbkdf2};

use super::*;

pub const SCRAM_256: &str = "SCRAM-SHA-256";
pub const SCRAM_512: &str = "SCRAM-SHA-512";

/// The session's lifetime, or the error and its message.
pub type SaslOutcome = Result<i64, (ResponseError, String)>;

/// A value for `sasl.jaas.config`. `module` is such as `plain.Plain`.
pub fn jaas(module: &str, options: &str) -> String {
    format!("org.apache.kafka.common.security.{module}LoginModule required {options};")
}

impl Millrace {
    /// Where a listener that was given port 0 is.
    pub fn listener(&self, name: &str) -> SocketAddr {
        let start = format!("listening on {name}://");
        let find = || self.node.log().split_once(&start)?.1.split_once('\n')?.0.parse().ok();
        eventually("the listener is announced", || find().is_some());
        find().unwrap()
    }

    pub fn total(&self, metric: &str) -> f64 {
        self.metric(metric).iter().sum()
    }
}

impl Stopped {
    /// Adds listeners on free ports, each as `NAME:PROTOCOL`, beside the open one.
    pub fn with_listeners(self, more: &[&str]) -> Self {
        let mut listeners =
            format!("PLAINTEXT://{},CONTROLLER://{}", self.address(), self.controller_address());
        more.iter().for_each(|it| listeners += &format!(",{}://127.0.0.1:0", it.split_once(':').unwrap().0));
        self.set("listeners", listeners)
            .set("listener.security.protocol.map", format!("CONTROLLER:PLAINTEXT,{}", more.join(",")))
    }
}

impl Client {
    pub fn choose_mechanism(&mut self, version: i16, mechanism: &str) -> Result<(), ResponseError> {
        outcome(self.call_at(version, &new!(SaslHandshakeRequest { mechanism: text(mechanism) })).error_code)
    }

    /// The answer to a token, and the session's lifetime.
    pub fn send_token(&mut self, token: &str) -> Result<(String, i64), (ResponseError, String)> {
        let response = self.call(&new!(SaslAuthenticateRequest { auth_bytes: token.to_owned().into() }));
        outcome(response.error_code).map_err(|error| (error, response.error_message.unwrap().to_string()))?;
        Ok((String::from_utf8(response.auth_bytes.to_vec()).unwrap(), response.session_lifetime_ms))
    }

    /// With OAUTHBEARER, the password is the token.
    pub fn authenticate(&mut self, mechanism: &str, user: &str, password: &str) -> SaslOutcome {
        self.choose_mechanism(1, mechanism).map_err(|error| (error, String::new()))?;
        let mut lifetime = 0;
        converse(mechanism, user, password, |token| {
            let answer;
            (answer, lifetime) = self.send_token(token)?;
            Ok(answer)
        })?;
        Ok(lifetime)
    }

    /// By version 0 of the handshake, after which tokens have only their length before them.
    pub fn authenticate_raw(&mut self, mechanism: &str, user: &str, password: &str) -> std::io::Result<()> {
        self.choose_mechanism(0, mechanism).unwrap();
        converse(mechanism, user, password, |token| {
            self.write(&[&(token.len() as u32).to_be_bytes(), token.as_bytes()].concat());
            Ok(String::from_utf8(self.read_frame()?.to_vec()).unwrap())
        })
    }

    /// Whether an ordinary request is answered.
    pub fn is_served(&mut self) -> bool {
        self.try_call(&metadata_request(&[], false)).is_ok()
    }
}

fn converse<E>(
    mechanism: &str,
    user: &str,
    password: &str,
    mut send: impl FnMut(&str) -> Result<String, E>,
) -> Result<(), E> {
    let answer = match mechanism {
        "PLAIN" => send(&format!("\0{user}\0{password}"))?,
        "OAUTHBEARER" => send(&format!("n,,\x01auth=Bearer {password}\x01\x01"))?,
        _ => return scram(mechanism, user, password, send),
    };
    assert_eq!(answer, "");
    Ok(())
}

fn scram<E>(
    mechanism: &str,
    user: &str,
    password: &str,
    mut send: impl FnMut(&str) -> Result<String, E>,
) -> Result<(), E> {
    let bare = format!("n={user},r=nonce");
    let challenge = send(&format!("n,,{bare}"))?;
    let fields: Vec<_> = challenge.split(',').map(|field| &field[2..]).collect();
    let salted =
        salted(mechanism, password, &BASE64_STANDARD.decode(fields[1]).unwrap(), fields[2].parse().unwrap());
    let algorithm = if mechanism == SCRAM_256 { hmac::HMAC_SHA256 } else { hmac::HMAC_SHA512 };
    let sign = |key: &[u8], text: &str| {
        hmac::sign(&hmac::Key::new(algorithm, key), text.as_bytes()).as_ref().to_vec()
    };
    let last = format!("c=biws,r={}", fields[0]);
    let (transcript, client_key) = (format!("{bare},{challenge},{last}"), sign(&salted, "Client Key"));
    let signature = sign(digest::digest(algorithm.digest_algorithm(), &client_key).as_ref(), &transcript);
    let proof: Vec<_> = client_key.iter().zip(signature).map(|(a, b)| a ^ b).collect();
    let answer = send(&format!("{last},p={}", BASE64_STANDARD.encode(proof)))?;
    assert_eq!(
        answer,
        format!("v={}", BASE64_STANDARD.encode(sign(&sign(&salted, "Server Key"), &transcript)))
    );
    Ok(())
}

fn salted(mechanism: &str, password: &str, salt: &[u8], iterations: NonZeroU32) -> Vec<u8> {
    let (algorithm, len) = if mechanism == SCRAM_256 {
        (pbkdf2::PBKDF2_HMAC_SHA256, 32)
    } else {
        (pbkdf2::PBKDF2_HMAC_SHA512, 64)
    };
    let mut salted = vec![0; len];
    pbkdf2::derive(algorithm, iterations, salt, password.as_bytes(), &mut salted);
    salted
}

pub fn upsertion(mechanism: &str, user: &str, password: &str) -> ScramCredentialUpsertion {
    new!(ScramCredentialUpsertion {
        name: text(user),
        mechanism: if mechanism == SCRAM_256 { 1 } else { 2 },
        iterations: 4096,
        salt: Bytes::from_static(b"coarse salt"),
        salted_password: salted(mechanism, password, b"coarse salt", 4096.try_into().unwrap()).into(),
    })
}
