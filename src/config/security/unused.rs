//! Refuses security settings that are valid, but that no listener would obey.

use super::node::{NodeListeners, SecurityConfig};
use super::table::for_one_listener;
use super::tls::{ClientAuth, TlsSettings};
use crate::config::error::{ConfigError, SettingOrigin};
use crate::config::foreign::JAAS_FILE;
use crate::config::layers::{Layers, Values};
use crate::config::listener::{Listener, ListenerSettings, PROTOCOL_MAP, SecurityProtocol};
use crate::config::value::items;

/// Bitnami's `ALLOW_PLAINTEXT_LISTENER`.
pub const ALLOW_PLAINTEXT: &str = "allow.plaintext.listener";
/// A client's setting, which many a broker's file has.
const CLIENT_PROTOCOL: &str = "security.protocol";

/// Keys that Millrace does not read, and that are harmless if other settings do what they ask.
pub const CHECKED_ONLY: [&str; 3] = [JAAS_FILE, ALLOW_PLAINTEXT, CLIENT_PROTOCOL];

/// What a listener must have for a setting to take effect.
#[derive(Clone, Copy)]
enum Requirement {
    Tls,
    Sasl,
}

impl Requirement {
    /// Kafka's defaults, which generated files spell out, require nothing.
    fn of(name: &str, value: &str) -> Option<Self> {
        match (name, value) {
            (_, "") | ("ssl.client.auth", "none") | ("sasl.enabled.mechanisms", "GSSAPI") => None,
            ("ssl.client.auth" | "ssl.keystore.location" | "ssl.keystore.key", _) => Some(Self::Tls),
            ("sasl.enabled.mechanisms" | "sasl.jaas.config" | "sasl.oauthbearer.jwks.endpoint.url", _)
            | (JAAS_FILE, _) => Some(Self::Sasl),
            _ => None,
        }
    }

    fn is_met_by(self, listener: &Listener) -> bool {
        match self {
            Self::Tls => listener.protocol.has_tls(),
            Self::Sasl => listener.protocol.has_sasl(),
        }
    }

    fn protocols(self) -> &'static str {
        match self {
            Self::Tls => "SSL or SASL_SSL",
            Self::Sasl => "SASL_SSL or SASL_PLAINTEXT",
        }
    }
}

pub fn check_all_is_obeyed(node: NodeListeners<'_>, security: &SecurityConfig) -> Result<(), ConfigError> {
    let given = node.given;
    let check = UnusedCheck { node, security };
    for (key, value) in given.iter().filter(|(key, _)| given.origin(key) != SettingOrigin::Default) {
        let problem = match for_one_listener(key) {
            Some((listener, setting)) => {
                check.unmet_on(listener, Requirement::of(setting.name, value), value)
            }
            None => check.unmet_by_others(key, value).or_else(|| check.unmet(Requirement::of(key, value)?)),
        };
        if let Some(problem) = problem {
            return Err(given.error_at(key, problem));
        }
    }
    Ok(())
}

/// Warns of each SASL_SSL listener that `ssl.client.auth` does not apply to. That is Kafka's rule, but it leaves the
/// listener less protected than the file suggests.
pub fn unused_client_auth(NodeListeners { fixed, listeners, .. }: NodeListeners<'_>) -> Vec<String> {
    const KEY: &str = TlsSettings::client_auth.name;
    let is_asked = TlsSettings::read(Layers::fixed(fixed)).client_auth != ClientAuth::None;
    let sasl_ssl =
        listeners.iter().filter(|listener| is_asked && listener.protocol == SecurityProtocol::SaslSsl);
    let own_keys = sasl_ssl.map(|listener| format!("listener.name.{}.{KEY}", listener.name.to_lowercase()));
    let missing = own_keys.filter(|own| !fixed.keys().any(|key| key.eq_ignore_ascii_case(own)));
    missing.map(|own| format!("{KEY} does not hold for a SASL_SSL listener; set {own}")).collect()
}

/// Each `unmet` method says what is wrong, if anything is.
struct UnusedCheck<'a> {
    node: NodeListeners<'a>,
    security: &'a SecurityConfig,
}

impl UnusedCheck<'_> {
    fn unmet(&self, requirement: Requirement) -> Option<String> {
        let NodeListeners { listeners, roles, fixed, .. } = self.node;
        let is_used_to_controllers = self.security.to_controllers.iter().any(|(_, link)| match requirement {
            Requirement::Tls => link.tls.is_some(),
            Requirement::Sasl => link.credentials.is_some(),
        });
        // A controller is often given the brokers' settings. If it has a protocol map, that alone says what it uses.
        let is_for_brokers = !roles.broker && Layers::fixed(fixed).is_set(ListenerSettings::protocol_map);
        (!is_used_to_controllers
            && !is_for_brokers
            && !listeners.iter().any(|listener| requirement.is_met_by(listener)))
        .then(|| {
            let protocols = requirement.protocols();
            format!(
                "no listener would obey it; give one the protocol {protocols}, in listeners or {PROTOCOL_MAP}"
            )
        })
    }

    fn unmet_on(&self, name: &str, requirement: Option<Requirement>, value: &str) -> Option<String> {
        let listeners = self.node.listeners;
        match listeners.iter().find(|listener| listener.name.eq_ignore_ascii_case(name)) {
            Some(listener) => {
                requirement.filter(|requirement| !requirement.is_met_by(listener)).map(|requirement| {
                    let name = &listener.name;
                    let protocol = listener.protocol.name();
                    let wanted = requirement.protocols();
                    format!("the listener {name} is {protocol}; make it {wanted} in {PROTOCOL_MAP}")
                })
            }
            None if value.is_empty() || self.is_another_nodes(name) => self.unmet(requirement?),
            None => {
                let names: Vec<_> = listeners.iter().map(|listener| listener.name.to_lowercase()).collect();
                Some(format!("this node has no listener of that name; use one of {}", names.join(", ")))
            }
        }
    }

    /// Whether the settings know this listener, and it is not just the protocol of one of this node's.
    fn is_another_nodes(&self, name: &str) -> bool {
        let settings = self.node.settings;
        let mapped = items(&settings.protocol_map).filter_map(|item| Some(item.split_once(':')?.0.trim()));
        mapped
            .chain(settings.controller_names.iter().map(String::as_str))
            .any(|known| known.eq_ignore_ascii_case(name))
            && !self.has_protocol(|protocol| protocol.name().eq_ignore_ascii_case(name))
    }

    fn unmet_by_others(&self, key: &str, value: &str) -> Option<String> {
        let is = |text: &str| text.eq_ignore_ascii_case(value);
        let has_jaas = || {
            self.node.given.iter().any(|(key, value)| key.ends_with("sasl.jaas.config") && !value.is_empty())
        };
        let is_unmet = match key {
            JAAS_FILE if !is("") && !has_jaas() => {
                return Some("a JAAS file is not read; put its KafkaServer entry in sasl.jaas.config".into());
            }
            ALLOW_PLAINTEXT => {
                (is("no") || is("false"))
                    && !self.has_protocol(|protocol| protocol != SecurityProtocol::Plaintext)
            }
            CLIENT_PROTOCOL => {
                !is("") && !is("PLAINTEXT") && !self.has_protocol(|protocol| is(protocol.name()))
            }
            _ => false,
        };
        is_unmet.then(|| format!("no listener is secured as it asks; say so in listeners or {PROTOCOL_MAP}"))
    }

    fn has_protocol(&self, is_wanted: impl Fn(SecurityProtocol) -> bool) -> bool {
        self.node.listeners.iter().any(|listener| is_wanted(listener.protocol))
    }
}
