//! Fuzzes the messages of PLAIN and SCRAM. Only the right secret may ever get in.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::credential::salt_password;
use super::scram::{ClientFirstMessage, Password, ScramClient};
use super::{ScramCredential, plain};
use crate::config::{SCRAM_ITERATIONS, ScramHash};
use crate::fuzz::{Parser, Separator, texts};

pub const PLAIN: Parser = Parser { check: plain, seeds: || texts(PLAIN_MESSAGES) };
/// A byte that picks the hash, then the client's two messages.
pub const SCRAM: Parser = Parser { check: scram, seeds: scram_seeds };
/// The server's first message, as a client reads it.
pub const SCRAM_CHALLENGE: Parser =
    Parser { check: challenge, seeds: || vec![TRANSCRIPTS[0].challenge.clone()] };

const USER: &str = "a,=b";
const PASSWORD: &str = "pencil";
const PLAIN_MESSAGES: [&str; 2] = ["\0a,=b\0pencil", "a,=b\0a,=b\0pencil"];
const CLIENT_NONCE: &str = "client";
const SERVER_NONCE: &str = "server";
const BETWEEN_MESSAGES: Separator = Separator(b"<ME>");

fn plain(input: &[u8]) -> bool {
    let users = BTreeMap::from([(USER.into(), PASSWORD.into()), ("blank".into(), "".into())]);
    let user = plain::verify(input, &users).ok();
    assert_eq!(user, PLAIN_MESSAGES.iter().any(|known| known.as_bytes() == input).then_some(USER));
    user.is_some()
}

/// The messages of an exchange with a client who knows the password.
struct ScramTranscript {
    hash: ScramHash,
    credential: ScramCredential,
    greeting: Vec<u8>,
    challenge: Vec<u8>,
    proof: Vec<u8>,
}

static TRANSCRIPTS: LazyLock<[ScramTranscript; 2]> = LazyLock::new(|| {
    ScramHash::ALL.map(|hash| {
        let salt = b"salt";
        let iterations = *SCRAM_ITERATIONS.start();
        let salted = salt_password(hash, PASSWORD, salt, iterations);
        let credential = ScramCredential::new(USER.into(), hash, iterations, salt, &salted);
        let (scram_client, greeting) = begin(hash, USER);
        let (_, challenge) =
            ClientFirstMessage::parse(&greeting).unwrap().challenge(hash, credential.clone(), SERVER_NONCE);
        let (proof, _) = scram_client.answer(&challenge).unwrap();
        ScramTranscript { hash, credential, greeting, challenge, proof }
    })
});

fn begin(hash: ScramHash, user: &str) -> (ScramClient, Vec<u8>) {
    ScramClient::begin(user, Password::new(hash, PASSWORD.into()), CLIENT_NONCE.into())
}

fn scram(input: &[u8]) -> bool {
    let Some((&choice, input)) = input.split_first() else { return false };
    let ScramTranscript { hash, credential, greeting: true_greeting, proof: true_proof, .. } =
        &TRANSCRIPTS[usize::from(choice & 1)];
    let (first, last) = BETWEEN_MESSAGES.split_once(input).unwrap_or((input, b""));
    let Ok(greeting) = ClientFirstMessage::parse(first) else { return false };
    if let Ok(again) = ClientFirstMessage::parse(&begin(*hash, &greeting.user).1) {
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
    let seed = |(choice, known): (u8, &ScramTranscript)| {
        [vec![choice], BETWEEN_MESSAGES.join([known.greeting.clone(), known.proof.clone()])].concat()
    };
    (0..).zip(&*TRANSCRIPTS).map(seed).collect()
}

/// A server cannot choose the whole nonce, nor ask for any amount of work.
fn challenge(input: &[u8]) -> bool {
    let Some((_, nonce, _, iterations)) = begin(ScramHash::Sha256, USER).0.read(input) else { return false };
    assert!(
        nonce.starts_with(CLIENT_NONCE) && !nonce.contains(',') && SCRAM_ITERATIONS.contains(&iterations)
    );
    true
}
