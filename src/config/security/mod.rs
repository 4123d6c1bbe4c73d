//! What each listener asks of those who connect, and how this node proves itself to the others.

mod client;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod initial_users;
mod jaas;
mod lookup;
mod oauth;
mod sasl;
pub(super) mod table;
#[cfg(test)]
mod tests;
mod tls;
mod unknown;
mod unused;

use std::fmt;
use std::time::Duration;

pub use self::client::ClientConfig;
pub use self::initial_users::{InitialPassword, InitialUser};
pub(super) use self::lookup::per_listener;
pub use self::oauth::{HttpUrl, OAuthConfig, TokenSource, Url};
pub use self::sasl::{Credentials, Mechanism, SCRAM_ITERATIONS, SaslConfig, ScramHash};
pub use self::tls::{ClientAuth, TlsConfig, TlsStore};
pub(super) use self::unknown::{is_asked_for, refusal};
pub(super) use self::unused::{ALLOW_PLAINTEXT, CHECKED_ONLY, JAAS_FILE, check as check_all_is_obeyed};

use self::lookup::Lookup;
use super::error::ConfigError;
use super::given::Given;
use super::layers::Layers;
use super::listener::{self, Listener, SecurityProtocol};
use super::{BrokerConfig, Overrides};

/// Text that must not be shown.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("[hidden]")
    }
}

#[derive(Debug, Clone, Default)]
pub struct SecurityConfig {
    /// One for each of the node's listeners, in their order.
    pub listeners: Vec<ListenerSecurity>,
    pub to_brokers: ClientSecurityConfig,
    /// By the listeners' names, the preferred one first. There is at least one.
    pub to_controllers: Vec<(String, ClientSecurityConfig)>,
    pub initial_users: Vec<InitialUser>,
    pub reload_interval: Duration,
}

#[derive(Debug, Clone)]
pub struct ListenerSecurity {
    pub tls: Option<TlsConfig>,
    pub sasl: Option<SaslConfig>,
    pub authentication_timeout: Duration,
}

/// The client's side of a connection.
#[derive(Debug, Clone, Default)]
pub struct ClientSecurityConfig {
    pub tls: Option<TlsConfig>,
    pub credentials: Option<Credentials>,
}

impl SecurityConfig {
    /// Reads what the rest of `config` leaves open.
    pub(super) fn new(given: &Given, fixed: &Overrides, config: &BrokerConfig) -> Result<Self, ConfigError> {
        let layers = Layers::fixed(fixed);
        let on = |listener| Lookup { given, fixed, listener, mechanism: None };
        let quorum = &config.quorum;
        let is_alone =
            config.roles.controller && quorum.voters.len() <= 1 && quorum.bootstrap_servers.is_empty();
        let link = |name, protocol, key| ClientSecurityConfig::new(on(name), protocol, key, is_alone);

        let for_brokers = config.listeners.iter().find(|it| it.name == config.inter_broker_listener);
        let for_controllers = listener::to_controllers(given, layers, &config.listeners, config.roles)?;
        let mut to_controllers = for_controllers.iter().map(|(name, protocol)| {
            Ok::<_, ConfigError>((name.clone(), link(name, *protocol, "sasl.mechanism.controller.protocol")?))
        });
        let users = layers.broker_value(initial_users::KEY).optional().map_or("", |users| users.text());
        Ok(Self {
            listeners: (config.listeners.iter())
                .map(|listener| ListenerSecurity::new(on(&listener.name), listener))
                .collect::<Result<_, _>>()?,
            to_brokers: match for_brokers {
                Some(it) => link(&it.name, it.protocol, "sasl.mechanism.inter.broker.protocol")?,
                None => ClientSecurityConfig::default(),
            },
            // As in Kafka, a node need only be able to log in on the first.
            to_controllers: [to_controllers.next().transpose()?.unwrap_or_default()]
                .into_iter()
                .chain(to_controllers.flatten())
                .collect(),
            initial_users: initial_users::parse(users).map_err(|it| given.error(initial_users::KEY, it))?,
            reload_interval: layers.broker_value("millrace.ssl.reload.interval.ms").millis(),
        })
    }
}

/// Kafka's rule, which leaves a listener less guarded than the file suggests.
pub(super) fn unused_client_auth(fixed: &Overrides, listeners: &[Listener]) -> Vec<String> {
    const KEY: &str = "ssl.client.auth";
    let is_asked = Layers::fixed(fixed).broker_value(KEY).text() != "none";
    let logins = listeners.iter().filter(|it| is_asked && it.protocol.has_tls() && it.protocol.has_sasl());
    let own_keys = logins.map(|it| format!("listener.name.{}.{KEY}", it.name.to_lowercase()));
    let missing = own_keys.filter(|own| !fixed.keys().any(|key| key.eq_ignore_ascii_case(own)));
    missing.map(|own| format!("{KEY} does not hold for a SASL_SSL listener; set {own}")).collect()
}

impl ListenerSecurity {
    fn new(lookup: Lookup<'_>, listener: &Listener) -> Result<Self, ConfigError> {
        let protocol = listener.protocol;
        Ok(Self {
            tls: protocol.has_tls().then(|| TlsConfig::for_listener(lookup, protocol)).transpose()?,
            sasl: protocol.has_sasl().then(|| SaslConfig::new(lookup)).transpose()?,
            authentication_timeout: lookup.get("millrace.login.timeout.ms").millis(),
        })
    }
}

impl ClientSecurityConfig {
    /// A node that `is_alone` dials nobody, so it need not say how it would log in.
    fn new(
        lookup: Lookup<'_>,
        protocol: SecurityProtocol,
        mechanism_key: &str,
        is_alone: bool,
    ) -> Result<Self, ConfigError> {
        let credentials = match lookup.text(mechanism_key) {
            _ if !protocol.has_sasl() => None,
            Some(name) => {
                let mechanism = Mechanism::parse(name).map_err(|it| lookup.error(mechanism_key, it))?;
                Some(Credentials::new(lookup.with(mechanism), mechanism)?)
            }
            None if is_alone => None,
            None => return Err(lookup.missing(mechanism_key, "for nodes to log in to each other")),
        };
        Ok(Self { tls: protocol.has_tls().then(|| TlsConfig::new(lookup)).transpose()?, credentials })
    }
}
