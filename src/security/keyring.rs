//! The keys and secrets of a node, read at its start and shared by its cores. Kafka builds the same in
//! `ChannelBuilders`.

use std::sync::Arc;

use super::oauth::{Issuer, TokenGrant};
use super::sasl::ScramCredential;
use super::sasl::scram::Password;
use super::tls::{Renewal, TlsAcceptor, TlsConnector};
use crate::config::{BrokerConfig, ClientSecurityConfig, Credentials, ListenerSecurity, Secret};
use crate::runtime::Disk;

#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct KeyringError {
    place: String,
    problem: String,
}

pub struct Keyring {
    /// One for each listener, in their order.
    pub listeners: Vec<ListenerKeys>,
    pub to_brokers: Arc<ClientSecurity>,
    /// One for each of the controllers' listeners that this node can connect to, the preferred one first.
    pub to_controllers: Vec<Arc<ClientSecurity>>,
    pub initial_users: Vec<ScramCredential>,
}

/// What a listener authenticates its clients with.
pub struct ListenerKeys {
    /// The listener's name.
    pub name: String,
    pub tls: Option<TlsAcceptor>,
    pub issuer: Option<Arc<Issuer>>,
}

/// What a client, or a node that connects to another, authenticates with.
pub struct ClientSecurity {
    pub tls: Option<TlsConnector>,
    pub sasl: Option<SaslCredentials>,
}

pub enum SaslCredentials {
    Plain { user: String, password: Secret },
    Scram { user: String, password: Arc<Password> },
    Token(Box<TokenGrant>),
}

const TO_BROKERS: &str = "links to brokers";
const TO_CONTROLLERS: &str = "links to controllers";

impl Keyring {
    /// Blocks.
    pub fn load(config: &BrokerConfig, disk: &dyn Disk) -> Result<Arc<Self>, KeyringError> {
        let security = &config.security;
        let listeners = config.listeners.iter().zip(&security.listeners).map(|(listener, security)| {
            let place = format!("the listener {}", listener.name);
            ListenerKeys::load(&listener.name, security, disk)
                .map_err(|problem| KeyringError { place, problem })
        });
        let client = |place: &str, link| {
            ClientSecurity::load(link, disk).map_err(|problem| KeyringError { place: place.into(), problem })
        };
        Ok(Arc::new(Self {
            listeners: listeners.collect::<Result<_, _>>()?,
            to_brokers: client(TO_BROKERS, &security.to_brokers)?.into(),
            to_controllers: (security.to_controllers.iter())
                .map(|(_, link)| client(TO_CONTROLLERS, link).map(Arc::new))
                .collect::<Result<_, _>>()?,
            initial_users: security.initial_users.iter().map(ScramCredential::initial).collect(),
        }))
    }

    pub fn has_tls(&self) -> bool {
        self.acceptors().next().is_some() || self.connectors().next().is_some()
    }

    /// Blocks. Reloads the TLS stores that have changed, and gives the outcome for each listener and each link.
    pub fn renew(&self, disk: &dyn Disk, unix_seconds: i64) -> Vec<(String, Result<Renewal, String>)> {
        let listeners = self
            .acceptors()
            .map(|(name, tls)| (format!("the listener {name}"), tls.stores.renew(disk, unix_seconds)));
        let links = self.connectors().map(|(name, tls)| (name.into(), tls.stores.renew(disk, unix_seconds)));
        listeners.chain(links).collect()
    }

    /// When each listener's certificate expires, in seconds since 1970.
    pub fn expiries(&self) -> Vec<(String, i64)> {
        self.acceptors().filter_map(|(name, tls)| Some((name.into(), tls.stores.expiry()?))).collect()
    }

    fn acceptors(&self) -> impl Iterator<Item = (&str, &TlsAcceptor)> {
        self.listeners.iter().filter_map(|keys| Some((keys.name.as_str(), keys.tls.as_ref()?)))
    }

    fn connectors(&self) -> impl Iterator<Item = (&str, &TlsConnector)> {
        let to_controllers = self.to_controllers.iter().map(|client| (TO_CONTROLLERS, client));
        let clients = [(TO_BROKERS, &self.to_brokers)].into_iter().chain(to_controllers);
        clients.filter_map(|(name, client)| Some((name, client.tls.as_ref()?)))
    }
}

impl ListenerKeys {
    fn load(name: &str, config: &ListenerSecurity, disk: &dyn Disk) -> Result<Self, String> {
        let oauth = config.sasl.as_ref().and_then(|sasl| sasl.oauth.as_ref());
        Ok(Self {
            name: name.into(),
            tls: config.tls.as_ref().map(|tls| TlsAcceptor::load(tls, disk)).transpose()?,
            issuer: oauth.map(|oauth| Issuer::load(oauth, disk).map(Arc::new)).transpose()?,
        })
    }
}

impl ClientSecurity {
    /// Blocks.
    pub fn load(config: &ClientSecurityConfig, disk: &dyn Disk) -> Result<Self, String> {
        let sasl = match config.credentials.clone() {
            Some(Credentials::Plain { user, password }) => Some(SaslCredentials::Plain { user, password }),
            Some(Credentials::Scram { hash, user, password }) => {
                Some(SaslCredentials::Scram { user, password: Password::new(hash, password) })
            }
            Some(Credentials::Token(source)) => {
                Some(SaslCredentials::Token(TokenGrant::load(&source, disk)?.into()))
            }
            None => None,
        };
        Ok(Self { tls: config.tls.as_ref().map(|tls| TlsConnector::load(tls, disk)).transpose()?, sasl })
    }
}
