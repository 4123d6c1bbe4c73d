//! A new cluster's SCRAM users, in the notation of Kafka's `storage format --add-scram` (KIP-900).

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::mechanism::{Mechanism, SCRAM_ITERATIONS, ScramHash};
use crate::config::secret::Secret;

const FORM: &str = "use SCRAM-SHA-256=[name=NAME,password=PASSWORD] or the same with SCRAM-SHA-512";

#[derive(Debug, Clone)]
pub struct InitialUser {
    pub name: String,
    pub hash: ScramHash,
    pub iterations: i32,
    /// `None` is a random salt.
    pub salt: Option<Vec<u8>>,
    pub proof: InitialPassword,
}

#[derive(Clone)]
pub enum InitialPassword {
    Password(Secret),
    SaltedPassword(Vec<u8>),
}

impl std::fmt::Debug for InitialPassword {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Secret::default().fmt(formatter)
    }
}

/// No error repeats any of the text.
pub fn parse(mut text: &str) -> Result<Vec<InitialUser>, &'static str> {
    let mut users = Vec::new();
    while !text.is_empty() {
        let (mechanism, rest) = text.split_once("=[").ok_or(FORM)?;
        let Some(Mechanism::Scram(hash)) = Mechanism::from_name(mechanism) else { return Err(FORM) };
        let (fields, rest) = fields(rest).ok_or(FORM)?;
        users.push(user(hash, fields)?);
        text = rest.trim_start_matches([',', ' ']);
    }
    Ok(users)
}

/// Reads `name=value,name="value"]`, and returns what follows.
fn fields(mut text: &str) -> Option<(BTreeMap<&str, &str>, &str)> {
    let mut fields = BTreeMap::new();
    loop {
        let (name, rest) = text.split_once('=')?;
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_at(rest.find([',', ']'])?),
        };
        fields.insert(name.trim(), value);
        match rest.strip_prefix(']') {
            Some(rest) => return Some((fields, rest)),
            None => text = rest.strip_prefix(',')?,
        }
    }
}

fn user(hash: ScramHash, mut fields: BTreeMap<&str, &str>) -> Result<InitialUser, &'static str> {
    let mut take = |name| fields.remove(name).filter(|value| !value.is_empty());
    let decode = |text| BASE64_STANDARD.decode(text).map_err(|_| "salt and saltedpassword must be base64");
    let name = take("name").ok_or(FORM)?.to_owned();
    let iterations = take("iterations").map_or(Some(*SCRAM_ITERATIONS.start()), |text| text.parse().ok());
    let iterations = iterations.filter(|count| SCRAM_ITERATIONS.contains(count));
    let iterations = iterations.ok_or("iterations must be from 4096 to 16384")?;
    let salt = take("salt").map(decode).transpose()?;
    let proof = match (take("password"), take("saltedpassword").map(decode).transpose()?) {
        (Some(password), None) => InitialPassword::Password(password.into()),
        (None, Some(salted)) if salt.is_some() && salted.len() == hash.output_len() => {
            InitialPassword::SaltedPassword(salted)
        }
        _ => return Err("give either a password, or a salt and a saltedpassword of the hash's length"),
    };
    if fields.is_empty() { Ok(InitialUser { name, hash, iterations, salt, proof }) } else { Err(FORM) }
}
