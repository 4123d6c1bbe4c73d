//! Where the broker listens, and what it tells clients.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::{fmt, fs, io};

use super::cluster::Roles;
use super::error::ConfigError;
use super::given::Given;
use super::layers::Layers;
use super::setting::{Value, quote};

const PROTOCOL_MAP: &str = "listener.security.protocol.map";
const PROTOCOLS: [&str; 4] = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

/// Numbered as on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SecurityProtocol {
    Plaintext,
    Ssl,
    SaslPlaintext,
    SaslSsl,
}

impl SecurityProtocol {
    pub fn name(self) -> &'static str {
        PROTOCOLS[self as usize]
    }

    pub(super) fn from_name(name: &str) -> Option<Self> {
        let mut all =
            PROTOCOLS.into_iter().zip([Self::Plaintext, Self::Ssl, Self::SaslPlaintext, Self::SaslSsl]);
        all.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, protocol)| protocol)
    }

    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listener {
    /// In capitals.
    pub name: String,
    pub protocol: SecurityProtocol,
    pub bind: Endpoint,
    /// Its host is never a wildcard. Port 0 stands for the port that was bound.
    pub advertised: Endpoint,
    pub is_controller: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    /// A name, an address without brackets, or empty for every interface.
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    /// The address to bind, IPv4 for choice. It may wait for DNS.
    pub fn resolve(&self) -> io::Result<SocketAddr> {
        if self.host.is_empty() {
            return Ok((Ipv4Addr::UNSPECIFIED, self.port).into());
        }
        let addresses = (self.host.as_str(), self.port).to_socket_addrs()?;
        addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| io::Error::other("the name has no address"))
    }

    pub fn is_wildcard(&self) -> bool {
        self.host.parse().is_ok_and(|address: IpAddr| address.is_unspecified())
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (host, port) = text.rsplit_once(':')?;
            let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
            let is_host = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:%".contains(c));
            is_host.then_some(Self { host: host.to_owned(), port: port.parse().ok()? })
        };
        parse()
            .ok_or_else(|| format!("{} is not allowed; use host:port, with a port up to 65535", quote(text)))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Joins the four settings that describe listeners.
pub(super) fn listeners(
    given: &Given,
    layers: Layers<'_>,
    roles: Roles,
) -> Result<Vec<Listener>, ConfigError> {
    let endpoints =
        |key| named_endpoints(layers.broker_value(key)).map_err(|problem| given.error(key, problem));
    let bound = endpoints("listeners")?;
    let mut advertised = BTreeMap::from_iter(endpoints("advertised.listeners")?);
    let protocols = protocols(layers.broker_value(PROTOCOL_MAP)).map_err(|p| given.error(PROTOCOL_MAP, p))?;
    let controllers = layers.broker_value("controller.listener.names");

    if let Some((name, endpoint)) = advertised.iter().find(|(_, endpoint)| endpoint.is_wildcard()) {
        let problem = format!("clients cannot connect to {endpoint}; give {name} a host that they can reach");
        return Err(given.error("advertised.listeners", problem));
    }
    let is_open =
        bound.iter().all(|(name, _)| protocol_of(name, &protocols, true) == Ok(SecurityProtocol::Plaintext));
    let mut listeners = Vec::new();
    for (name, bind) in bound {
        let is_controller = controllers.items().any(|item| item.eq_ignore_ascii_case(&name));
        let protocol = protocol_of(&name, &protocols, is_controller && is_open)
            .map_err(|problem| given.error("listeners", problem))?;
        let mut advertised = advertised.remove(&name).unwrap_or_else(|| bind.clone());
        if advertised.host.is_empty() || advertised.is_wildcard() {
            advertised.host = hostname();
        }
        listeners.push(Listener { name, protocol, bind, advertised, is_controller });
    }
    check_roles(&listeners, roles).map_err(|problem| given.error("listeners", problem))?;
    if let Some(name) = advertised.keys().next() {
        return Err(given.error("advertised.listeners", format!("{name} is not one of the listeners")));
    }
    Ok(listeners)
}

fn check_roles(listeners: &[Listener], roles: Roles) -> Result<(), String> {
    let first = |is_controller| listeners.iter().find(|it| it.is_controller == is_controller);
    match (first(false), first(true)) {
        (None, _) if roles.broker => Err("none is for clients; add one such as PLAINTEXT://:9092".into()),
        (_, None) if !roles.broker => {
            Err("none is for the controller; use one such as CONTROLLER://:9093".into())
        }
        (Some(Listener { name, .. }), _) if !roles.broker => {
            Err(format!("{name} is for clients, but this node has no broker role; remove it"))
        }
        (_, Some(Listener { name, .. })) if !roles.controller => {
            Err(format!("{name} is for a controller, but this node has no controller role; remove it"))
        }
        _ => Ok(()),
    }
}

/// The name of the inter-broker listener.
pub(super) fn for_brokers(
    given: &Given,
    layers: Layers<'_>,
    listeners: &[Listener],
) -> Result<String, ConfigError> {
    const BY_NAME: &str = "inter.broker.listener.name";
    const BY_PROTOCOL: &str = "security.inter.broker.protocol";
    let names: Vec<_> = listeners.iter().filter(|it| !it.is_controller).map(|it| it.name.as_str()).collect();
    let text = |key| layers.broker_value(key).optional().map(Value::text).filter(|name| !name.is_empty());
    let (key, named) = match (text(BY_NAME), text(BY_PROTOCOL)) {
        (Some(_), Some(_)) => {
            return Err(given.error(BY_PROTOCOL, format!("{BY_NAME} is set too; keep one of the two")));
        }
        (None, Some(protocol)) => (BY_PROTOCOL, Some(protocol)),
        (name, None) => (BY_NAME, name),
    };
    match named.map(str::to_ascii_uppercase) {
        Some(name) if names.is_empty() || names.contains(&name.as_str()) => Ok(name),
        Some(name) => {
            Err(given.error(key, format!("{} is not allowed; use one of {}", quote(&name), names.join(", "))))
        }
        None => Ok((*names.first().filter(|_| !names.contains(&"PLAINTEXT")).unwrap_or(&"PLAINTEXT")).into()),
    }
}

/// Those that this node has, in the order of `controller.listener.names`.
pub(super) fn for_controllers(layers: Layers<'_>, listeners: &[Listener]) -> Vec<Listener> {
    let names = layers.broker_value("controller.listener.names").items();
    names.filter_map(|name| listeners.iter().find(|it| it.name.eq_ignore_ascii_case(name))).cloned().collect()
}

/// The names and protocols of the listeners that this node dials controllers on, the preferred one first.
/// A broker has none of them itself.
pub(super) fn to_controllers(
    given: &Given,
    layers: Layers<'_>,
    listeners: &[Listener],
    roles: Roles,
) -> Result<Vec<(String, SecurityProtocol)>, ConfigError> {
    if roles.controller {
        return Ok(for_controllers(layers, listeners).into_iter().map(|it| (it.name, it.protocol)).collect());
    }
    let is_open = listeners.iter().all(|it| it.protocol == SecurityProtocol::Plaintext);
    let mut named = layers.broker_value("controller.listener.names").items().map(|name| {
        let name = name.to_ascii_uppercase();
        let protocol = protocol_of(&name, &protocols(layers.broker_value(PROTOCOL_MAP))?, is_open)?;
        Ok::<_, String>((name, protocol))
    });
    let first = named.next().transpose().map_err(|problem| given.error(PROTOCOL_MAP, problem))?;
    Ok(first.into_iter().chain(named.flatten()).collect())
}

pub(super) fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

fn named_endpoints(list: Value<'_>) -> Result<Vec<(String, Endpoint)>, String> {
    let mut endpoints: Vec<(String, Endpoint)> = Vec::new();
    for item in list.optional().into_iter().flat_map(Value::items) {
        let Some((name, address)) = item.split_once("://").filter(|(name, _)| is_name(name)) else {
            return Err(format!("{} is not allowed; use NAME://host:port", quote(item)));
        };
        let name = name.to_ascii_uppercase();
        if endpoints.iter().any(|(earlier, _)| *earlier == name) {
            return Err(format!("{name} appears twice; give each listener its own name"));
        }
        endpoints.push((name, address.parse()?));
    }
    Ok(endpoints)
}

fn protocols(map: Value<'_>) -> Result<BTreeMap<String, SecurityProtocol>, String> {
    let entry = |item: &str| {
        let (name, protocol) = item.split_once(':')?;
        let protocol = SecurityProtocol::from_name(protocol.trim())?;
        Some((name.trim().to_ascii_uppercase(), protocol))
    };
    let refuse = |item| {
        format!("{} is not allowed; use NAME:PROTOCOL, with one of {}", quote(item), PROTOCOLS.join(", "))
    };
    map.items().map(|item| entry(item).ok_or_else(|| refuse(item))).collect()
}

/// Only a controller's listener, and only on a node that secures no other, may be PLAINTEXT without saying so.
fn protocol_of(
    name: &str,
    map: &BTreeMap<String, SecurityProtocol>,
    may_default: bool,
) -> Result<SecurityProtocol, String> {
    let protocol = map.get(name).copied().or(SecurityProtocol::from_name(name));
    protocol.or(may_default.then_some(SecurityProtocol::Plaintext)).ok_or_else(|| {
        format!("the listener {name} has no protocol; add {name}:PLAINTEXT or a safer one to {PROTOCOL_MAP}")
    })
}

fn hostname() -> String {
    fs::read_to_string("/proc/sys/kernel/hostname").map_or("localhost".into(), |name| name.trim().into())
}
