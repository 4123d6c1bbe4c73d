//! Fuzzes the security settings whose values have a syntax of their own.

use super::initial_users::{self, InitialPassword};
use super::jaas;
use super::mechanism::SCRAM_ITERATIONS;
use super::oauth::Url;
use crate::fuzz::{Parser, texts};

/// What follows the module's name.
pub const JAAS: Parser = Parser {
    check: jaas,
    seeds: || {
        texts([" required /* a=1 **/ a = \"x;\\\"\\n\" // b=2\n user_b.c='z'\tflag=true ;", " Optional;"])
    },
};
pub const INITIAL_USERS: Parser = Parser { check: initial_users, seeds: initial_users_seeds };
pub const URL: Parser = Parser {
    check: url,
    seeds: || texts(["https://id.example/keys?v=1", "HTTP://[::1]:80", "file:///keys"]),
};

const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

/// What is read must be read again once it is written in quotes.
fn jaas(input: &[u8]) -> bool {
    let Ok(options) = jaas::parse(&format!("{MODULE}{}", String::from_utf8_lossy(input))) else {
        return false;
    };
    let quote = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
    let quoted: String =
        options.iter().map(|(name, it)| format!(" {}={}", quote(name), quote(it.reveal()))).collect();
    assert_eq!(jaas::parse(&format!("{MODULE} required{quoted};")), Ok(options));
    true
}

fn initial_users(input: &[u8]) -> bool {
    let Ok(users) = initial_users::parse(&String::from_utf8_lossy(input)) else { return false };
    for user in &users {
        assert!(!user.name.is_empty() && SCRAM_ITERATIONS.contains(&user.iterations));
        assert!(match &user.proof {
            InitialPassword::Password(password) => !password.reveal().is_empty(),
            InitialPassword::SaltedPassword(salted) =>
                user.salt.is_some() && salted.len() == user.hash.output_len(),
        });
    }
    !users.is_empty()
}

fn initial_users_seeds() -> Vec<Vec<u8>> {
    let salted = format!("salt=\"c2FsdA==\",saltedpassword={}=,iterations=8192", "A".repeat(43));
    vec![format!("SCRAM-SHA-512=[name=a,password=\"x,]=\"], SCRAM-SHA-256=[name=b,{salted}]").into()]
}

/// A URL's parts go into a request's head, and into the log.
fn url(input: &[u8]) -> bool {
    let Some(location) = Url::parse(&String::from_utf8_lossy(input), None) else { return false };
    assert!(!location.to_string().contains(char::is_control));
    if let Url::Web(web) = location {
        assert!(web.target.starts_with('/') && !web.authority.contains('@'));
        assert!(web.authority.bytes().chain(web.target.bytes()).all(|byte| byte.is_ascii_graphic()));
    }
    true
}
