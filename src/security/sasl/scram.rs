//! SCRAM's four messages (RFC 5802 and 7677). Kafka's counterparts are `ScramSaslServer` and `ScramSaslClient`
//! (KIP-84).

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

pub use super::credential::random_text as nonce;

use super::credential::{client_key, digest, hmac, salt_password};
use super::{
    AuthenticationError, Gs2Header, ScramCredential, check_authorization_id, escape_name, unescape_name,
};
use crate::config::{SCRAM_ITERATIONS, ScramHash, Secret};

/// The server holds the first message until the last arrives, so its limit is lower than for other SASL messages.
const MAX_MESSAGE: usize = 4 << 10;

/// The client's first message.
pub struct ClientFirstMessage<'a> {
    pub user: String,
    header: &'a str,
    bare: &'a str,
    nonce: &'a str,
}

/// The server, waiting for the client's proof.
pub struct Challenge {
    hash: ScramHash,
    credential: ScramCredential,
    /// What the client's last message must repeat.
    binding: String,
    nonce: String,
    transcript: String,
}

impl<'a> ClientFirstMessage<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self, AuthenticationError> {
        let parse = || {
            let (header, bare) = Gs2Header::parse(message).filter(|_| message.len() <= MAX_MESSAGE)?;
            let mut fields = bare.split(',');
            let user = unescape_name(fields.next()?.strip_prefix("n=")?)?;
            let nonce = fields.next()?.strip_prefix("r=").filter(|nonce| !nonce.is_empty())?;
            Some((Self { user, header: header.text, bare, nonce }, header.authorization_id, fields))
        };
        let (greeting, authorization_id, mut extensions) = parse().ok_or(AuthenticationError::Malformed)?;
        if extensions.any(|extension| extension.eq_ignore_ascii_case("tokenauth=true")) {
            return Err(AuthenticationError::DelegationToken);
        }
        check_authorization_id(&greeting.user, authorization_id.as_deref()).map(|()| greeting)
    }

    /// Also returns the server's first message.
    pub fn challenge(
        self,
        hash: ScramHash,
        credential: ScramCredential,
        own_nonce: &str,
    ) -> (Challenge, Vec<u8>) {
        let nonce = format!("{}{own_nonce}", self.nonce);
        let salt = BASE64_STANDARD.encode(&credential.salt);
        let message = format!("r={nonce},s={salt},i={}", credential.iterations);
        let binding = BASE64_STANDARD.encode(self.header);
        let transcript = format!("{},{message}", self.bare);
        (Challenge { hash, credential, binding, nonce, transcript }, message.into_bytes())
    }
}

impl Challenge {
    /// Returns the user's name, and the server's last message.
    pub fn verify(&self, message: &[u8]) -> Result<(&str, Vec<u8>), AuthenticationError> {
        let parse = || {
            let message = str::from_utf8(message).ok().filter(|text| text.len() <= 3 * MAX_MESSAGE)?;
            let (signed, proof) = message.rsplit_once(",p=")?;
            let mut fields = signed.split(',');
            let binding = fields.next()?.strip_prefix("c=")?;
            let nonce = fields.next()?.strip_prefix("r=")?;
            // librdkafka before 2.6.1 puts its own nonce in front a second time.
            let is_answer = binding == self.binding && nonce.ends_with(&self.nonce);
            let proof =
                BASE64_STANDARD.decode(proof).ok().filter(|proof| proof.len() == self.hash.output_len())?;
            is_answer.then_some((signed, proof))
        };
        let (signed, proof) = parse().ok_or(AuthenticationError::Malformed)?;
        let Self { hash, credential, .. } = self;
        let transcript = format!("{},{signed}", self.transcript);
        let client_key = xor(&proof, &hmac(*hash, &credential.stored_key, transcript.as_bytes()));
        if !bool::from(digest(*hash, &client_key)[..].ct_eq(&credential.stored_key[..])) {
            return Err(AuthenticationError::Credentials);
        }
        Ok((&credential.user, server_proof(*hash, credential, &transcript)))
    }
}

/// A client's password. The last salted form is cached, since every node challenges with the same salt.
pub struct Password {
    pub hash: ScramHash,
    text: Secret,
    last: ArcSwapOption<SaltedPassword>,
}

struct SaltedPassword {
    salt: Vec<u8>,
    iterations: i32,
    salted: Vec<u8>,
}

impl Password {
    pub fn new(hash: ScramHash, text: Secret) -> Arc<Self> {
        Arc::new(Self { hash, text, last: ArcSwapOption::empty() })
    }

    fn salted(&self, salt: &[u8], iterations: i32) -> Vec<u8> {
        if let Some(last) =
            self.last.load_full().filter(|last| last.salt == salt && last.iterations == iterations)
        {
            return last.salted.clone();
        }
        let salted = salt_password(self.hash, self.text.reveal(), salt, iterations);
        self.last.store(Some(Arc::new(SaltedPassword {
            salt: salt.to_vec(),
            iterations,
            salted: salted.clone(),
        })));
        salted
    }
}

/// The client, waiting for the server's challenge.
pub struct ScramClient {
    password: Arc<Password>,
    nonce: String,
    bare: String,
}

/// The last message that a server which knows the password would send.
pub struct ExpectedServerFinal(Vec<u8>);

impl ScramClient {
    /// Also returns the client's first message.
    pub fn begin(user: &str, password: Arc<Password>, nonce: String) -> (Self, Vec<u8>) {
        let bare = format!("n={},r={nonce}", escape_name(user));
        let message = format!("n,,{bare}").into_bytes();
        (Self { password, nonce, bare }, message)
    }

    /// The challenge as text, and its nonce, salt and iterations.
    pub(super) fn read<'a>(&self, challenge: &'a [u8]) -> Option<(&'a str, &'a str, Vec<u8>, i32)> {
        let challenge = str::from_utf8(challenge).ok()?;
        let mut fields = challenge.split(',');
        let nonce = fields.next()?.strip_prefix("r=").filter(|nonce| nonce.starts_with(&self.nonce))?;
        let salt = BASE64_STANDARD.decode(fields.next()?.strip_prefix("s=")?).ok()?;
        let iterations = fields.next()?.strip_prefix("i=")?.parse().ok()?;
        SCRAM_ITERATIONS.contains(&iterations).then_some((challenge, nonce, salt, iterations))
    }

    /// Returns the client's last message. It may take some milliseconds.
    pub fn answer(self, challenge: &[u8]) -> Result<(Vec<u8>, ExpectedServerFinal), AuthenticationError> {
        let (challenge, nonce, salt, iterations) =
            self.read(challenge).ok_or(AuthenticationError::Malformed)?;
        let hash = self.password.hash;
        let signed = format!("c={},r={nonce}", BASE64_STANDARD.encode("n,,"));
        let transcript = format!("{},{challenge},{signed}", self.bare);
        let salted = self.password.salted(&salt, iterations);
        let credential = ScramCredential::new(Default::default(), hash, iterations, &salt, &salted);
        let proof =
            xor(&client_key(hash, &salted), &hmac(hash, &credential.stored_key, transcript.as_bytes()));
        let message = format!("{signed},p={}", BASE64_STANDARD.encode(proof));
        Ok((message.into_bytes(), ExpectedServerFinal(server_proof(hash, &credential, &transcript))))
    }
}

impl ExpectedServerFinal {
    pub fn check(&self, message: &[u8]) -> Result<(), AuthenticationError> {
        if bool::from(self.0[..].ct_eq(message)) { Ok(()) } else { Err(AuthenticationError::ServerSignature) }
    }
}

fn server_proof(hash: ScramHash, credential: &ScramCredential, transcript: &str) -> Vec<u8> {
    format!("v={}", BASE64_STANDARD.encode(hmac(hash, &credential.server_key, transcript.as_bytes())))
        .into_bytes()
}

fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}
