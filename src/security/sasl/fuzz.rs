//! Fuzzes the messages of PLAIN and SCRAM. Only the right secret may ever get in.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::credential::salt_password;
use super::scram::{Greeting, Password, Prover};
use super::{ScramCredential, plain};
use crate::config::{SCRAM_ITERATIONS, ScramHash};
use crate::fuzz::{Parser, Separator, texts};

pub const PLAIN: Parser = Parser { check: plain, seeds: || texts(PLAIN_LOGINS) };
/// A byte that picks the hash, then the client's two messages.
pub const SCRAM: Parser = Parser { check: scram, seeds: scram_seeds };
/// The server's first message, as a node that logs in reads it.
pub const SCRAM_CHALLENGE: Parser = Parser { check: challenge, seeds: || vec![LOGINS[0].challenge.clone()] };

const USER: &str = "a,=b";
const PASSWORD: &str = "pencil";
const PLAIN_LOGINS: [&str; 2] = ["\0a,=b\0pencil", "a,=b\0a,=b\0pencil"];
const CLIENT_NONCE: &str = "client";
const SERVER_NONCE: &str = "server";
const BETWEEN_MESSAGES: Separator = Separator(b"<ME>");

fn plain(input: &[u8]) -> bool {
    let users = BTreeMap::from([(USER.into(), PASSWORD.into()), ("blank".into(), "".into())]);
    let user = plain::verify(input, &users).ok();
    assert_eq!(user, PLAIN_LOGINS.iter().any(|login| login.as_bytes() == input).then_some(USER));
    user.is_some()
}

/// A login by somebody who knows the password.
struct Login {
    hash: ScramHash,
    credential: ScramCredential,
    greeting: Vec<u8>,
    challenge: Vec<u8>,
    proof: Vec<u8>,
}

static LOGINS: LazyLock<[Login; 2]> = LazyLock::new(|| {
    ScramHash::ALL.map(|hash| {
        let (salt, iterations) = (b"salt", *SCRAM_ITERATIONS.start());
        let salted = salt_password(hash, PASSWORD, salt, iterations);
        let credential = ScramCredential::new(USER.into(), hash, iterations, salt, &salted);
        let (prover, greeting) = begin(hash, USER);
        let (_, challenge) =
            Greeting::parse(&greeting).unwrap().challenge(hash, credential.clone(), SERVER_NONCE);
        let (proof, _) = prover.answer(&challenge).unwrap();
        Login { hash, credential, greeting, challenge, proof }
    })
});

fn begin(hash: ScramHash, user: &str) -> (Prover, Vec<u8>) {
    Prover::begin(user, Password::new(hash, PASSWORD.into()), CLIENT_NONCE.into())
}

fn scram(input: &[u8]) -> bool {
    let Some((&choice, input)) = input.split_first() else { return false };
    let Login { hash, credential, greeting: true_greeting, proof: true_proof, .. } =
        &LOGINS[usize::from(choice & 1)];
    let (first, last) = BETWEEN_MESSAGES.split_once(input).unwrap_or((input, b""));
    let Ok(greeting) = Greeting::parse(first) else { return false };
    if let Ok(again) = Greeting::parse(&begin(*hash, &greeting.user).1) {
        assert_eq!(again.user, greeting.user);
    }
    let credential = match &*greeting.user {
        USER => credential.clone(),
        unknown => ScramCredential::decoy(unknown, *hash, Some(credential)),
    };
    let is_in = greeting.challenge(*hash, credential, SERVER_NONCE).0.verify(last).is_ok();
    assert_eq!(is_in, first == true_greeting && last == true_proof);
    is_in
}

fn scram_seeds() -> Vec<Vec<u8>> {
    let seed = |(choice, login): (u8, &Login)| {
        [vec![choice], BETWEEN_MESSAGES.join([login.greeting.clone(), login.proof.clone()])].concat()
    };
    (0..).zip(&*LOGINS).map(seed).collect()
}

/// A server cannot choose the whole nonce, nor ask for any amount of work.
fn challenge(input: &[u8]) -> bool {
    let Some((_, nonce, _, iterations)) = begin(ScramHash::Sha256, USER).0.read(input) else { return false };
    assert!(
        nonce.starts_with(CLIENT_NONCE) && !nonce.contains(',') && SCRAM_ITERATIONS.contains(&iterations)
    );
    true
}
