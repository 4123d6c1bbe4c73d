//! What each of a node's listeners asks of those who connect, and how the node authenticates to other nodes.

use std::time::Duration;

use super::initial_users::{self, InitialUser};
use super::lookup::ListenerLookup;
use super::mechanism::Mechanism;
use super::sasl::{Credentials, SaslConfig, SaslSettings};
use super::tls::TlsConfig;
use crate::config::declare::{int, optional_text, password, settings};
use crate::config::error::ConfigError;
use crate::config::given::Given;
use crate::config::layers::Layers;
use crate::config::listener::{Listener, ListenerSettings, SecurityProtocol};
use crate::config::node::Roles;
use crate::config::overrides::Overrides;
use crate::config::secret::Secret;
use crate::config::setting::Setting;

settings! {
    pub struct NodeSecuritySettings {
        /// The mechanism that this broker authenticates to other brokers with.
        broker_mechanism: Option<String> = optional_text("sasl.mechanism.inter.broker.protocol");
        /// The mechanism that this node authenticates to controllers with.
        controller_mechanism: Option<String> = optional_text("sasl.mechanism.controller.protocol");
        /// The SCRAM users that a new cluster starts with, as SCRAM-SHA-256=[name=NAME,password=PASSWORD], with commas
        /// between.
        initial_users: Option<Secret> = password("millrace.scram.initial.users");
        /// How often key and trust stores are checked for changes.
        reload_interval: Duration = int("millrace.ssl.reload.interval.ms", 1).default("5000");
    }
}

/// A node's listeners, with the settings that their security is read from.
#[derive(Clone, Copy)]
pub struct NodeListeners<'a> {
    pub given: &'a Given,
    pub fixed: &'a Overrides,
    pub settings: &'a ListenerSettings,
    pub listeners: &'a [Listener],
    pub roles: Roles,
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
    /// A node that `is_alone` connects to no other, so it need not say how it would authenticate.
    pub(in crate::config) fn new(
        node: NodeListeners<'_>,
        inter_broker_listener: &str,
        is_alone: bool,
    ) -> Result<Self, ConfigError> {
        let NodeListeners { given, fixed, listeners, .. } = node;
        let settings = NodeSecuritySettings::read(Layers::fixed(fixed));
        let on = |listener| ListenerLookup { given, fixed, listener, mechanism: None };
        let client =
            |name, protocol, mechanism| ClientSecurityConfig::new(on(name), protocol, mechanism, is_alone);
        let broker_mechanism = (NodeSecuritySettings::broker_mechanism, settings.broker_mechanism.as_deref());
        let controller_mechanism =
            (NodeSecuritySettings::controller_mechanism, settings.controller_mechanism.as_deref());

        let for_controllers = node.settings.to_controllers(given, listeners, node.roles)?;
        let mut to_controllers = for_controllers.iter().map(|(name, protocol)| {
            Ok::<_, ConfigError>((name.clone(), client(name, *protocol, controller_mechanism)?))
        });
        let users = settings.initial_users.as_ref().map_or("", Secret::reveal);
        Ok(Self {
            listeners: (listeners.iter())
                .map(|listener| ListenerSecurity::new(on(&listener.name), listener.protocol))
                .collect::<Result<_, _>>()?,
            to_brokers: match listeners.iter().find(|listener| listener.name == inter_broker_listener) {
                Some(listener) => client(&listener.name, listener.protocol, broker_mechanism)?,
                None => ClientSecurityConfig::default(),
            },
            // As in Kafka, a node need only be able to authenticate on the first.
            to_controllers: [to_controllers.next().transpose()?.unwrap_or_default()]
                .into_iter()
                .chain(to_controllers.flatten())
                .collect(),
            initial_users: initial_users::parse(users)
                .map_err(|problem| given.error(NodeSecuritySettings::initial_users, problem))?,
            reload_interval: settings.reload_interval,
        })
    }
}

impl ListenerSecurity {
    fn new(lookup: ListenerLookup<'_>, protocol: SecurityProtocol) -> Result<Self, ConfigError> {
        Ok(Self {
            tls: protocol.has_tls().then(|| TlsConfig::for_listener(lookup, protocol)).transpose()?,
            sasl: protocol.has_sasl().then(|| SaslConfig::new(lookup)).transpose()?,
            authentication_timeout: SaslSettings::read(lookup).authentication_timeout,
        })
    }
}

impl ClientSecurityConfig {
    fn new(
        lookup: ListenerLookup<'_>,
        protocol: SecurityProtocol,
        (setting, mechanism): (&Setting, Option<&str>),
        is_alone: bool,
    ) -> Result<Self, ConfigError> {
        let credentials = match mechanism {
            _ if !protocol.has_sasl() => None,
            Some(name) => {
                let mechanism = Mechanism::parse(name).map_err(|problem| lookup.error(setting, problem))?;
                Some(Credentials::new(lookup.with(mechanism), mechanism)?)
            }
            None if is_alone => None,
            None => return Err(lookup.missing(setting, "for nodes to log in to each other")),
        };
        Ok(Self { tls: protocol.has_tls().then(|| TlsConfig::new(lookup)).transpose()?, credentials })
    }
}
