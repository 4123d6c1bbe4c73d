//! The `sasl.*` settings of one listener. Kafka's counterparts are `SaslConfigs` and `BrokerSecurityConfigs`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::jaas::{self, JaasOptions};
use super::lookup::ListenerLookup;
use super::mechanism::{Mechanism, ScramHash};
use super::oauth::{OAuthConfig, TokenSource};
use crate::config::declare::{int, list, long, password, settings};
use crate::config::error::ConfigError;
use crate::config::secret::Secret;

settings! {
    pub struct SaslSettings {
        /// Any of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER. A SASL listener needs at least one.
        mechanisms: Vec<String> = list("sasl.enabled.mechanisms");
        /// PLAIN's users, and the name and password that this node authenticates to others with.
        jaas: Option<Secret> = password("sasl.jaas.config");
        /// The largest request before a connection has authenticated.
        max_receive_bytes: usize = int("sasl.server.max.receive.size", 1).default("524288");
        /// How long a SASL session lasts before the client must re-authenticate. 0 is for ever, or until its token
        /// expires.
        max_reauth: Duration = long("connections.max.reauth.ms", 0).default("0");
        /// How long the response to a failed SASL authentication is delayed.
        failure_delay: Duration = int("connection.failed.authentication.delay.ms", 0).default("100");
        /// The time that a new connection has for its TLS handshake and its SASL authentication together.
        pub authentication_timeout: Duration = int("millrace.login.timeout.ms", 1).default("10000");
    }
}

#[derive(Debug, Clone)]
pub struct SaslConfig {
    /// Each with its session lifetime (KIP-368). `None` is no limit.
    pub mechanisms: Vec<(Mechanism, Option<Duration>)>,
    pub plain_users: BTreeMap<String, Secret>,
    pub oauth: Option<OAuthConfig>,
    pub max_receive_bytes: usize,
    pub failure_delay: Duration,
}

impl SaslConfig {
    pub(super) fn new(lookup: ListenerLookup<'_>) -> Result<Self, ConfigError> {
        let settings = SaslSettings::read(lookup);
        let mut config = Self {
            mechanisms: Vec::new(),
            plain_users: BTreeMap::new(),
            oauth: None,
            max_receive_bytes: settings.max_receive_bytes,
            failure_delay: settings.failure_delay,
        };
        for name in settings.mechanisms {
            let mechanism =
                Mechanism::parse(&name).map_err(|problem| lookup.error(SaslSettings::mechanisms, problem))?;
            let lookup = lookup.with(mechanism);
            match mechanism {
                Mechanism::Plain => config.plain_users = plain_users(lookup)?,
                Mechanism::OAuthBearer => {
                    config.oauth = Some(OAuthConfig::new(lookup, &jaas_options(lookup)?)?)
                }
                Mechanism::Scram(_) => drop(jaas_options(lookup)?),
            }
            let lifetime = Some(SaslSettings::read(lookup).max_reauth).filter(|time| !time.is_zero());
            config.mechanisms.push((mechanism, lifetime));
        }
        if config.mechanisms.is_empty() {
            return Err(
                lookup.missing(SaslSettings::mechanisms, "as Kafka's default, Kerberos, is not supported")
            );
        }
        Ok(config)
    }
}

/// What a client authenticates with.
#[derive(Debug, Clone)]
pub enum Credentials {
    Plain { user: String, password: Secret },
    Scram { hash: ScramHash, user: String, password: Secret },
    Token(Box<TokenSource>),
}

impl Credentials {
    pub(super) fn new(lookup: ListenerLookup<'_>, mechanism: Mechanism) -> Result<Self, ConfigError> {
        let options = jaas_options(lookup)?;
        let pair = || match (options.get("username"), options.get("password")) {
            (Some(user), Some(password)) => Ok((user.reveal().to_owned(), password.clone())),
            _ => {
                let listener = lookup.listener;
                let mechanism = mechanism.name();
                let place = if listener.is_empty() { String::new() } else { format!(" on {listener}") };
                let problem = format!("it needs a username and a password, to log in{place} by {mechanism}");
                Err(lookup.error(SaslSettings::jaas, problem))
            }
        };
        match mechanism {
            Mechanism::Plain => pair().map(|(user, password)| Self::Plain { user, password }),
            Mechanism::Scram(hash) => pair().map(|(user, password)| Self::Scram { hash, user, password }),
            Mechanism::OAuthBearer => Ok(Self::Token(Box::new(TokenSource::new(lookup, &options)?))),
        }
    }
}

fn jaas_options(lookup: ListenerLookup<'_>) -> Result<JaasOptions, ConfigError> {
    let options = SaslSettings::read(lookup).jaas.map(|entry| jaas::parse(entry.reveal())).transpose();
    Ok(options.map_err(|problem| lookup.error(SaslSettings::jaas, problem))?.unwrap_or_default())
}

fn plain_users(lookup: ListenerLookup<'_>) -> Result<BTreeMap<String, Secret>, ConfigError> {
    let user = |(option, password): (String, Secret)| Some((option.strip_prefix("user_")?.into(), password));
    let users: BTreeMap<_, _> = jaas_options(lookup)?.into_iter().filter_map(user).collect();
    if users.is_empty() {
        let listener = lookup.listener;
        return Err(lookup.error(
            SaslSettings::jaas,
            format!("PLAIN on {listener} has no user; add user_NAME=\"PASSWORD\""),
        ));
    }
    Ok(users)
}
