//! What a server keeps of a SCRAM password (RFC 5802), and the functions that it is made with.

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use ring::rand::{SecureRandom, SystemRandom};
use sha2::{Digest, Sha256, Sha512};

use crate::config::{InitialUser, Proof, SCRAM_ITERATIONS, ScramHash};
use crate::wire::{Str, structs};

/// As in the salts and nonces of Kafka's own tools.
const DIGITS: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";
const RANDOM_LEN: usize = 26;

structs! {
    flexible from 0;

    /// The metadata log holds it as it is.
    pub struct ScramCredential {
        user: Str,
        /// The code of a [`ScramHash`].
        mechanism: i8,
        iterations: i32,
        salt: Bytes,
        stored_key: Bytes,
        server_key: Bytes,
    }
}

impl ScramCredential {
    pub fn new(user: Str, hash: ScramHash, iterations: i32, salt: &[u8], salted_password: &[u8]) -> Self {
        Self {
            user,
            mechanism: hash.code(),
            iterations,
            salt: Bytes::copy_from_slice(salt),
            stored_key: digest(hash, &client_key(hash, salted_password)).into(),
            server_key: hmac(hash, salted_password, b"Server Key").into(),
        }
    }

    /// Takes some milliseconds.
    pub fn initial(user: &InitialUser) -> Self {
        let salt = user.salt.clone().unwrap_or_else(|| random_text().into_bytes());
        let salted = match &user.proof {
            Proof::Password(password) => salt_password(user.hash, password.reveal(), &salt, user.iterations),
            Proof::SaltedPassword(salted) => salted.clone(),
        };
        Self::new(user.name.as_str().into(), user.hash, user.iterations, &salt, &salted)
    }

    /// What an unknown user is challenged with. It looks like `model`, a real user's, whose secret also makes
    /// the salt the same at each attempt and on each node. No password fits it.
    pub fn decoy(user: &str, hash: ScramHash, model: Option<&Self>) -> Self {
        let (secret, like) =
            model.map_or((&[][..], &DIGITS[..RANDOM_LEN]), |it| (&it.server_key[..], &it.salt[..]));
        let block = |index: u32| hmac(ScramHash::Sha512, secret, format!("decoy {index} {user}").as_bytes());
        let is_text = like.iter().all(|byte| DIGITS.contains(byte));
        let salt =
            (0..).flat_map(block).take(like.len()).map(|byte| if is_text { digit(byte) } else { byte });
        let key = Bytes::from(vec![0; hash.output_len()]);
        Self {
            user: user.into(),
            mechanism: hash.code(),
            iterations: model.map_or(*SCRAM_ITERATIONS.start(), |it| it.iterations),
            salt: salt.collect(),
            stored_key: key.clone(),
            server_key: key,
        }
    }

    /// A copy that does not keep alive the buffer that it was decoded from.
    pub fn detached(&self) -> Self {
        let [salt, stored_key, server_key] =
            [&self.salt, &self.stored_key, &self.server_key].map(|bytes| Bytes::copy_from_slice(bytes));
        Self { user: self.user.clone(), salt, stored_key, server_key, ..*self }
    }
}

/// Over 128 bits that nobody can foresee, which `Runtime::random` does not promise.
pub fn random_text() -> String {
    let mut bytes = [0; RANDOM_LEN];
    SystemRandom::new().fill(&mut bytes).expect("Linux always has random bytes");
    bytes.into_iter().map(digit).map(char::from).collect()
}

fn digit(byte: u8) -> u8 {
    DIGITS[usize::from(byte) % DIGITS.len()]
}

/// As in Kafka, the password is taken as it is, without SASLprep.
pub fn salt_password(hash: ScramHash, password: &str, salt: &[u8], iterations: i32) -> Vec<u8> {
    let derive = match hash {
        ScramHash::Sha256 => pbkdf2::pbkdf2_hmac::<Sha256>,
        ScramHash::Sha512 => pbkdf2::pbkdf2_hmac::<Sha512>,
    };
    let mut salted = vec![0; hash.output_len()];
    derive(password.as_bytes(), salt, iterations.unsigned_abs(), &mut salted);
    salted
}

pub fn client_key(hash: ScramHash, salted_password: &[u8]) -> Vec<u8> {
    hmac(hash, salted_password, b"Client Key")
}

pub fn digest(hash: ScramHash, bytes: &[u8]) -> Vec<u8> {
    match hash {
        ScramHash::Sha256 => Sha256::digest(bytes).to_vec(),
        ScramHash::Sha512 => Sha512::digest(bytes).to_vec(),
    }
}

pub fn hmac(hash: ScramHash, key: &[u8], bytes: &[u8]) -> Vec<u8> {
    fn with<M: Mac + KeyInit>(key: &[u8], bytes: &[u8]) -> Vec<u8> {
        let mac = M::new_from_slice(key).expect("HMAC takes a key of any length");
        mac.chain_update(bytes).finalize().into_bytes().to_vec()
    }
    match hash {
        ScramHash::Sha256 => with::<Hmac<Sha256>>(key, bytes),
        ScramHash::Sha512 => with::<Hmac<Sha512>>(key, bytes),
    }
}
