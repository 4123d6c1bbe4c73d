//! Where the broker listens, and what it tells clients. Kafka's counterpart is `SocketServerConfigs` (KIP-103).

use std::collections::BTreeMap;
use std::fs;

use super::declare::{list, optional_text, settings, text};
use super::endpoint::Endpoint;
use super::error::ConfigError;
use super::given::Given;
use super::node::Roles;
use super::setting::allow_if;
use super::value::{items, quote};

pub const PROTOCOL_MAP: &str = ListenerSettings::protocol_map.name;
const PROTOCOLS: [&str; 4] = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

settings! {
    pub struct ListenerSettings {
        /// Where to listen, as NAME://host:port. An empty host is every IPv4 interface, and port 0 is any free port.
        listeners: Vec<String> = list("listeners").default("PLAINTEXT://:9092");
        /// The address that clients are given for each listener. Unset, it is the listener's own, with this machine's
        /// name for a wildcard host.
        advertised: Vec<String> = list("advertised.listeners");
        /// The listeners that are kept for the controller. Other nodes prefer the first.
        pub controller_names: Vec<String> = list("controller.listener.names")
            .default("CONTROLLER")
            .check(|names| allow_if(items(names).all(is_name), names, "names of letters, digits, - and _"));
        /// The listener that brokers reach each other on. Unset, it is PLAINTEXT or, if there is none of that name,
        /// the first for clients.
        inter_broker_name: Option<String> = optional_text("inter.broker.listener.name");
        /// Names the inter-broker listener by its protocol, in place of inter.broker.listener.name.
        inter_broker_protocol: Option<String> = optional_text("security.inter.broker.protocol");
        /// Each listener's protocol, as NAME:PROTOCOL. The protocols are PLAINTEXT, SSL, SASL_PLAINTEXT and SASL_SSL.
        pub protocol_map: String = text("listener.security.protocol.map")
            .default("SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT");
    }
}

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

impl ListenerSettings {
    /// Joins each listener's address, advertised address, protocol and role.
    pub fn join(&self, given: &Given, roles: Roles) -> Result<Vec<Listener>, ConfigError> {
        let in_listeners = |problem| given.error(Self::listeners, problem);
        let in_advertised = |problem| given.error(Self::advertised, problem);
        let bound = named_endpoints(&self.listeners).map_err(in_listeners)?;
        let mut advertised = BTreeMap::from_iter(named_endpoints(&self.advertised).map_err(in_advertised)?);
        let protocols =
            protocols(&self.protocol_map).map_err(|problem| given.error(Self::protocol_map, problem))?;

        if let Some((name, endpoint)) = advertised.iter().find(|(_, endpoint)| endpoint.is_wildcard()) {
            let problem =
                format!("clients cannot connect to {endpoint}; give {name} a host that they can reach");
            return Err(in_advertised(problem));
        }
        let is_unsecured = bound
            .iter()
            .all(|(name, _)| protocol_of(name, &protocols, true) == Ok(SecurityProtocol::Plaintext));
        let mut listeners = Vec::new();
        for (name, bind) in bound {
            let is_controller = self.controller_names.iter().any(|item| item.eq_ignore_ascii_case(&name));
            let protocol =
                protocol_of(&name, &protocols, is_controller && is_unsecured).map_err(in_listeners)?;
            let mut advertised = advertised.remove(&name).unwrap_or_else(|| bind.clone());
            if advertised.host.is_empty() || advertised.is_wildcard() {
                advertised.host = hostname();
            }
            listeners.push(Listener { name, protocol, bind, advertised, is_controller });
        }
        check_roles(&listeners, roles).map_err(in_listeners)?;
        if let Some(name) = advertised.keys().next() {
            return Err(in_advertised(format!("{name} is not one of the listeners")));
        }
        Ok(listeners)
    }

    /// The name of the inter-broker listener.
    pub fn for_brokers(&self, given: &Given, listeners: &[Listener]) -> Result<String, ConfigError> {
        let for_clients = listeners.iter().filter(|listener| !listener.is_controller);
        let names: Vec<_> = for_clients.map(|listener| listener.name.as_str()).collect();
        let (setting, named) =
            match (self.inter_broker_name.as_deref(), self.inter_broker_protocol.as_deref()) {
                (Some(_), Some(_)) => {
                    let problem = format!("{} is set too; keep one of the two", Self::inter_broker_name.name);
                    return Err(given.error(Self::inter_broker_protocol, problem));
                }
                (None, Some(protocol)) => (Self::inter_broker_protocol, Some(protocol)),
                (name, None) => (Self::inter_broker_name, name),
            };
        match named.map(str::to_ascii_uppercase) {
            Some(name) if names.is_empty() || names.contains(&name.as_str()) => Ok(name),
            Some(name) => Err(given
                .error(setting, format!("{} is not allowed; use one of {}", quote(&name), names.join(", ")))),
            None => {
                Ok((*names.first().filter(|_| !names.contains(&"PLAINTEXT")).unwrap_or(&"PLAINTEXT")).into())
            }
        }
    }

    /// This node's controller listeners, in the order of `controller.listener.names`.
    pub fn for_controllers(&self, listeners: &[Listener]) -> Vec<Listener> {
        let find = |name: &String| listeners.iter().find(|listener| listener.name.eq_ignore_ascii_case(name));
        self.controller_names.iter().filter_map(find).cloned().collect()
    }

    /// The names and protocols of the listeners that this node connects to controllers on, the preferred one first.
    /// A node that is only a broker has none of those listeners itself, so it goes by the protocol map.
    pub fn to_controllers(
        &self,
        given: &Given,
        listeners: &[Listener],
        roles: Roles,
    ) -> Result<Vec<(String, SecurityProtocol)>, ConfigError> {
        if roles.controller {
            let own = self.for_controllers(listeners).into_iter();
            return Ok(own.map(|listener| (listener.name, listener.protocol)).collect());
        }
        let is_unsecured = listeners.iter().all(|listener| listener.protocol == SecurityProtocol::Plaintext);
        let mut named = self.controller_names.iter().map(|name| {
            let name = name.to_ascii_uppercase();
            let protocol = protocol_of(&name, &protocols(&self.protocol_map)?, is_unsecured)?;
            Ok::<_, String>((name, protocol))
        });
        let first = named.next().transpose().map_err(|problem| given.error(Self::protocol_map, problem))?;
        Ok(first.into_iter().chain(named.flatten()).collect())
    }
}

fn check_roles(listeners: &[Listener], roles: Roles) -> Result<(), String> {
    let first = |is_controller| listeners.iter().find(|listener| listener.is_controller == is_controller);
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

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

fn named_endpoints(list: &[String]) -> Result<Vec<(String, Endpoint)>, String> {
    let mut endpoints: Vec<(String, Endpoint)> = Vec::new();
    for item in list {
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

fn protocols(map: &str) -> Result<BTreeMap<String, SecurityProtocol>, String> {
    let entry = |item: &str| {
        let (name, protocol) = item.split_once(':')?;
        let protocol = SecurityProtocol::from_name(protocol.trim())?;
        Some((name.trim().to_ascii_uppercase(), protocol))
    };
    let refuse = |item| {
        format!("{} is not allowed; use NAME:PROTOCOL, with one of {}", quote(item), PROTOCOLS.join(", "))
    };
    items(map).map(|item| entry(item).ok_or_else(|| refuse(item))).collect()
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
