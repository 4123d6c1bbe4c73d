//! What a server stores of a SCRAM password (RFC 5802), and the functions that derive it. Kafka's counterparts are
//! `ScramCredential` and `ScramFormatter` (KIP-84, KIP-554).

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use ring::rand::{SecureRandom, SystemRandom};
use sha2::{Digest, Sha256, Sha512};

use crate::config::{InitialPassword, InitialUser, SCRAM_ITERATIONS, ScramHash};
use crate::wire::{Str, structs};

/// Kafka's own tools make salts and nonces of 130 bits, written in base 36.
const DIGITS: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";
type RandomBits = [u8; 17];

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
        /// Makes the salts of unknown users. A key made from the password would let anybody test guesses at it.
        decoy_key: Bytes,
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
            decoy_key: Bytes::new(),
        }
    }

    /// A credential that a server stores needs this.
    pub fn with_decoy_key(self) -> Self {
        Self { decoy_key: random_text().into(), ..self }
    }

    /// Takes some milliseconds.
    pub fn initial(user: &InitialUser) -> Self {
        let salt = user.salt.clone().unwrap_or_else(|| random_text().into_bytes());
        let salted = match &user.proof {
            InitialPassword::Password(password) => {
                salt_password(user.hash, password.reveal(), &salt, user.iterations)
            }
            InitialPassword::SaltedPassword(salted) => salted.clone(),
        };
        Self::new(user.name.as_str().into(), user.hash, user.iterations, &salt, &salted).with_decoy_key()
    }

    /// The credential that an unknown user is challenged with, so that a client cannot tell which users exist.
    /// It resembles `model`, a real user's, whose decoy key makes the salt the same at each attempt and on each
    /// node. No password matches it.
    pub fn decoy(user: &str, hash: ScramHash, model: Option<&Self>) -> Self {
        let secret = model.map_or(&[][..], |model| &model.decoy_key);
        let block = |index: u32| hmac(ScramHash::Sha512, secret, format!("decoy {index} {user}").as_bytes());
        let mut noise = (0..).flat_map(block);
        let salt = match model
            .map(|model| &model.salt)
            .filter(|salt| !salt.iter().all(|byte| DIGITS.contains(byte)))
        {
            Some(binary) => noise.take(binary.len()).collect(),
            None => in_base_36(std::array::from_fn(|_| noise.next().unwrap_or_default())).into(),
        };
        let key = Bytes::from(vec![0; hash.output_len()]);
        Self {
            user: user.into(),
            mechanism: hash.code(),
            iterations: model.map_or(*SCRAM_ITERATIONS.start(), |model| model.iterations),
            salt,
            stored_key: key.clone(),
            server_key: key,
            decoy_key: Bytes::new(),
        }
    }

    /// A copy that does not keep alive the buffer that it was decoded from.
    pub fn detached(&self) -> Self {
        let [salt, stored_key, server_key, decoy_key] =
            [&self.salt, &self.stored_key, &self.server_key, &self.decoy_key]
                .map(|bytes| Bytes::copy_from_slice(bytes));
        Self { user: self.user.clone(), salt, stored_key, server_key, decoy_key, ..*self }
    }
}

/// Cryptographically random, which `Runtime::random` does not promise.
pub fn random_text() -> String {
    let mut number = RandomBits::default();
    SystemRandom::new().fill(&mut number).expect("Linux always has random bytes");
    in_base_36(number)
}

/// The last 130 bits, with no leading zeros.
fn in_base_36(mut number: RandomBits) -> String {
    number[0] &= 0b11;
    let mut digits = Vec::new();
    while digits.is_empty() || number != RandomBits::default() {
        let mut rest = 0;
        for byte in &mut number {
            rest = rest * 256 + usize::from(*byte);
            *byte = (rest / DIGITS.len()) as u8;
            rest %= DIGITS.len();
        }
        digits.push(DIGITS[rest]);
    }
    digits.into_iter().rev().map(char::from).collect()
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
