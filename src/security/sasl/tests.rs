use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;

use super::bearer::BearerMessage;
use super::credential::salt_password;
use super::scram::{Challenge, ClientFirstMessage, Password, ScramClient};
use super::*;
use crate::config::ScramHash::{Sha256, Sha512};
use crate::config::{Mechanism, Secret};
use crate::wire::{ApiKey, ErrorCode};

// The exchange in section 3 of RFC 7677.
const CLIENT_NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
const CLIENT_FIRST: &str = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
const SERVER_FIRST: &str =
    "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
const CLIENT_LAST: &str = "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,\
                           p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
const SERVER_LAST: &str = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

fn pencil() -> ScramCredential {
    let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
    ScramCredential::new("user".into(), Sha256, 4096, &salt, &salt_password(Sha256, "pencil", &salt, 4096))
}

fn challenge(credential: ScramCredential) -> (Challenge, Vec<u8>) {
    ClientFirstMessage::parse(CLIENT_FIRST.as_bytes()).unwrap().challenge(Sha256, credential, SERVER_NONCE)
}

#[test]
fn the_server_follows_rfc_7677() {
    let (challenge, first) = challenge(pencil());
    assert_eq!(first, SERVER_FIRST.as_bytes());
    assert_eq!(challenge.verify(CLIENT_LAST.as_bytes()), Ok(("user", SERVER_LAST.into())));

    for (from, to, error) in [
        ("p=d", "p=e", AuthenticationError::Credentials),
        ("r=rO", "r=extrarO", AuthenticationError::Credentials),
        ("$k0", "$k1", AuthenticationError::Malformed),
        ("biws", "eSws", AuthenticationError::Malformed),
        ("dVQ=", "", AuthenticationError::Malformed),
    ] {
        assert_eq!(challenge.verify(CLIENT_LAST.replace(from, to).as_bytes()), Err(error), "{to}");
    }
}

#[test]
fn the_client_follows_rfc_7677() {
    let password = Password::new(Sha256, "pencil".into());
    let begin = || ScramClient::begin("user", password.clone(), CLIENT_NONCE.into());
    // What is kept from this must not be used for another salt.
    begin().0.answer(SERVER_FIRST.replace("s=W", "s=X").as_bytes()).unwrap();
    assert_eq!(begin().1, CLIENT_FIRST.as_bytes());
    let (last, expectation) = begin().0.answer(SERVER_FIRST.as_bytes()).unwrap();
    assert_eq!(last, CLIENT_LAST.as_bytes());
    assert_eq!(expectation.check(SERVER_LAST.as_bytes()), Ok(()));
    assert_eq!(expectation.check(b""), Err(AuthenticationError::ServerSignature));

    for (from, to) in [("r=rO", "r=xx"), ("i=4096", "i=1"), ("i=4096", "i=2000000000")] {
        assert!(begin().0.answer(SERVER_FIRST.replace(from, to).as_bytes()).is_err(), "{to}");
    }
}

#[test]
fn a_clients_first_message_names_one_user() {
    let user = |message: &str| ClientFirstMessage::parse(message.as_bytes()).map(|greeting| greeting.user);
    assert_eq!(user("y,a=a=2Cb=3D2C,n=a=2Cb=3D2C,r=x,other=1"), Ok("a,b=2C".into()));
    assert_eq!(user("n,a=root,n=alice,r=x"), Err(AuthenticationError::Impersonation));
    assert_eq!(user("n,,n=alice,r=x,tokenauth=true"), Err(AuthenticationError::DelegationToken));
    let long = format!("n,,n={},r=x", "a".repeat(5000));
    for malformed in ["", "p=tls-unique,,n=a,r=x", "n,,m=1,n=a,r=x", "n,,n=a=b,r=x", "n,,n=a,r=", &long] {
        assert_eq!(user(malformed), Err(AuthenticationError::Malformed));
    }
}

#[test]
fn a_decoy_looks_like_a_real_user_and_takes_no_password() {
    let real =
        |salt: &[u8]| ScramCredential::new("real".into(), Sha512, 8192, salt, &[7; 64]).with_decoy_key();
    let model = real(b"0123456789abcdefghijklmno");
    let decoy = |user: &str| ScramCredential::decoy(user, Sha512, Some(&model));
    assert_eq!(decoy("a").iterations, 8192);
    // A number below 2^130 has a 26th digit in base 36 four times out of ten, and that digit is 1.
    let salts: Vec<_> = (0..1000).map(|user| decoy(&user.to_string()).salt).collect();
    let long: Vec<_> = salts.iter().filter(|salt| salt.len() > 25).collect();
    assert!((300..500).contains(&long.len()) && long.iter().all(|salt| salt.len() == 26 && salt[0] == b'1'));
    assert!(salts.iter().flatten().all(|digit| digit.is_ascii_digit() || digit.is_ascii_lowercase()));
    assert_eq!(ScramCredential::decoy("a", Sha512, Some(&real(&[0xff; 70]))).salt.len(), 70);
    // Whoever guesses the real password must not be able to confirm it by a decoy's salt.
    assert_ne!(decoy("a").salt, ScramCredential::decoy("a", Sha512, Some(&real(&model.salt))).salt);
    assert_eq!(decoy("a"), decoy("a"));
    assert_ne!(decoy("a").salt, decoy("b").salt);

    let (challenge, _) = challenge(ScramCredential::decoy("user", Sha256, Some(&pencil())));
    assert_eq!(challenge.verify(CLIENT_LAST.as_bytes()), Err(AuthenticationError::Credentials));
}

/// With the messages in section 4 of RFC 4616.
#[test]
fn plain_takes_only_a_users_own_password() {
    let users = [("tim", "tanstaaftanstaaf"), ("Kurt", "xipj3plmq"), ("blank", "")];
    let users = BTreeMap::from(users.map(|(user, password)| (user.to_owned(), Secret::from(password))));
    let verify = |message: &'static str| plain::verify(message.as_bytes(), &users);
    assert_eq!(verify("\0tim\0tanstaaftanstaaf"), Ok("tim"));
    assert_eq!(verify("Kurt\0Kurt\0xipj3plmq"), Ok("Kurt"));
    assert_eq!(verify("Ursel\0Kurt\0xipj3plmq"), Err(AuthenticationError::Impersonation));
    for wrong in ["\0tim\0xipj3plmq", "\0nobody\0x", "\0nobody\0", "\0blank\0"] {
        assert_eq!(verify(wrong), Err(AuthenticationError::Credentials));
    }
    for malformed in ["", "tim\0tanstaaftanstaaf", "\0tim\0tanstaaftanstaaf\0"] {
        assert_eq!(verify(malformed), Err(AuthenticationError::Malformed));
    }
}

/// With the message in section 4.1 of RFC 7628.
#[test]
fn a_bearers_message_yields_its_token() {
    let message = b"n,a=user@example.com,\x01host=server.example.com\x01port=143\x01\
                    auth=Bearer vF9dft4qmTc2Nvb3RlckBhbHRhdmlzdGEuY29tCg==\x01\x01";
    let request = BearerMessage::parse(message).unwrap();
    assert_eq!(request.token, "vF9dft4qmTc2Nvb3RlckBhbHRhdmlzdGEuY29tCg==");
    assert_eq!(request.check_user("user@example.com"), Ok(()));
    assert_eq!(request.check_user("other"), Err(AuthenticationError::Impersonation));
    assert_eq!(BearerMessage::parse(&bearer::message(&"a.b.c".into())).unwrap().token, "a.b.c");
    assert!(BearerMessage::parse(b"n,,\x01auth=Basic abc\x01\x01").is_err());
}

#[test]
fn each_stage_of_authentication_admits_only_the_requests_that_it_needs() {
    let start = Instant::now();
    let end = start + Duration::from_secs(1);
    let admitted = |state: &SaslState, now| {
        let apis = [ApiKey::ApiVersions, ApiKey::SaslHandshake, ApiKey::SaslAuthenticate, ApiKey::Produce];
        apis.map(|api| state.admit(api, || now).is_ok())
    };
    let mut state = SaslState::new(0, true);
    assert_eq!(admitted(&state, start), [true, true, false, false]);
    assert_eq!(state.begin(Some(Mechanism::Plain), false), ErrorCode::None);
    assert_eq!(admitted(&state, start), [false, false, true, false]);
    state.succeed(Mechanism::Plain, Some(end));
    assert_eq!(admitted(&state, start), [true; 4]);
    assert_eq!(admitted(&state, end), [false, true, false, false]);
    assert_eq!(state.begin(Some(Mechanism::Plain), true), ErrorCode::IllegalSaslState);
    assert_eq!(state.begin(Some(Mechanism::OAuthBearer), false), ErrorCode::UnsupportedSaslMechanism);
    assert_eq!(admitted(&state, start), [false; 4]);
}

proptest! {
    #[test]
    fn no_message_causes_a_panic(message in "(n,,|y,a=|n=|r=|c=biws|,p=|auth=Bearer |=2C|[,=é\\x00\\x01a]){0,12}") {
        let message = message.as_bytes();
        let _ = (ClientFirstMessage::parse(message), BearerMessage::parse(message));
        prop_assert!(plain::verify(message, &BTreeMap::new()).is_err());
        prop_assert!(challenge(ScramCredential::decoy("user", Sha256, None)).0.verify(message).is_err());
    }
}
