//! The `sasl.*` settings of one listener.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::Secret;
use super::jaas::{self, Options};
use super::lookup::Lookup;
use super::oauth::{OAuthConfig, TokenSource};
use crate::config::error::ConfigError;
use crate::config::setting::quote;

/// Kafka's bounds.
pub const SCRAM_ITERATIONS: RangeInclusive<i32> = 4096..=16384;

pub(super) const JAAS: &str = "sasl.jaas.config";
const MECHANISMS: &str = "sasl.enabled.mechanisms";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(ScramHash),
    OAuthBearer,
}

/// Numbered as in requests and in the metadata log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScramHash {
    Sha256 = 1,
    Sha512 = 2,
}

impl ScramHash {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn from_code(code: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|hash| hash.code() == code)
    }

    pub fn code(self) -> i8 {
        self as i8
    }

    pub fn output_len(self) -> usize {
        match self {
            Self::Sha256 => 32,
            Self::Sha512 => 64,
        }
    }
}

impl Mechanism {
    const ALL: [Self; 4] =
        [Self::Plain, Self::Scram(ScramHash::Sha256), Self::Scram(ScramHash::Sha512), Self::OAuthBearer];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(ScramHash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(ScramHash::Sha512) => "SCRAM-SHA-512",
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mechanism| mechanism.name() == name)
    }

    pub(super) fn parse(name: &str) -> Result<Self, String> {
        Self::from_name(name).ok_or_else(|| {
            let reason = if name == "GSSAPI" { ", as Kerberos is not supported" } else { "" };
            format!("{} is not allowed{reason}; use {}", quote(name), Self::ALL.map(Self::name).join(", "))
        })
    }
}

#[derive(Debug, Clone)]
pub struct SaslConfig {
    /// Each with the time that a login by it lasts. `None` is no limit.
    pub mechanisms: Vec<(Mechanism, Option<Duration>)>,
    pub plain_users: BTreeMap<String, Secret>,
    pub oauth: Option<OAuthConfig>,
    pub max_receive_bytes: usize,
    pub failure_delay: Duration,
}

impl SaslConfig {
    pub(super) fn new(lookup: Lookup<'_>) -> Result<Self, ConfigError> {
        let mut config = Self {
            mechanisms: Vec::new(),
            plain_users: BTreeMap::new(),
            oauth: None,
            max_receive_bytes: lookup.get("sasl.server.max.receive.size").whole(),
            failure_delay: lookup.get("connection.failed.authentication.delay.ms").millis(),
        };
        for name in lookup.list(MECHANISMS) {
            let mechanism = Mechanism::parse(&name).map_err(|problem| lookup.error(MECHANISMS, problem))?;
            let lookup = lookup.with(mechanism);
            match mechanism {
                Mechanism::Plain => config.plain_users = plain_users(lookup)?,
                Mechanism::OAuthBearer => config.oauth = Some(OAuthConfig::new(lookup)?),
                Mechanism::Scram(_) => drop(jaas_options(lookup)?),
            }
            let lifetime = Some(lookup.get("connections.max.reauth.ms").millis()).filter(|it| !it.is_zero());
            config.mechanisms.push((mechanism, lifetime));
        }
        if config.mechanisms.is_empty() {
            return Err(lookup.missing(MECHANISMS, "as Kafka's default, Kerberos, is not supported"));
        }
        Ok(config)
    }
}

/// What a client logs in with.
#[derive(Debug, Clone)]
pub enum Credentials {
    Plain { user: String, password: Secret },
    Scram { hash: ScramHash, user: String, password: Secret },
    Token(Box<TokenSource>),
}

impl Credentials {
    pub(super) fn new(lookup: Lookup<'_>, mechanism: Mechanism) -> Result<Self, ConfigError> {
        let options = jaas_options(lookup)?;
        let pair = || match (options.get("username"), options.get("password")) {
            (Some(user), Some(password)) => Ok((user.reveal().to_owned(), password.clone())),
            _ => {
                let (listener, mechanism) = (lookup.listener, mechanism.name());
                let place = if listener.is_empty() { String::new() } else { format!(" on {listener}") };
                let problem = format!("it needs a username and a password, to log in{place} by {mechanism}");
                Err(lookup.error(JAAS, problem))
            }
        };
        match mechanism {
            Mechanism::Plain => pair().map(|(user, password)| Self::Plain { user, password }),
            Mechanism::Scram(hash) => pair().map(|(user, password)| Self::Scram { hash, user, password }),
            Mechanism::OAuthBearer => Ok(Self::Token(Box::new(TokenSource::new(lookup, &options)?))),
        }
    }
}

pub(super) fn jaas_options(lookup: Lookup<'_>) -> Result<Options, ConfigError> {
    let options = lookup.text(JAAS).map(jaas::parse).transpose();
    Ok(options.map_err(|problem| lookup.error(JAAS, problem))?.unwrap_or_default())
}

fn plain_users(lookup: Lookup<'_>) -> Result<BTreeMap<String, Secret>, ConfigError> {
    let user = |(option, password): (String, Secret)| Some((option.strip_prefix("user_")?.into(), password));
    let users: BTreeMap<_, _> = jaas_options(lookup)?.into_iter().filter_map(user).collect();
    if users.is_empty() {
        let listener = lookup.listener;
        return Err(
            lookup.error(JAAS, format!("PLAIN on {listener} has no user; add user_NAME=\"PASSWORD\""))
        );
    }
    Ok(users)
}
