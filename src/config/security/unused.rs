//! Refuses security settings that are valid, but that no listener would obey.

use super::lookup::for_one_listener;
use crate::config::BrokerConfig;
use crate::config::error::{ConfigError, SettingOrigin};
use crate::config::given::Given;
use crate::config::layers::Layers;
use crate::config::listener::{Listener, SecurityProtocol};

/// The Java property that names a JAAS file.
pub const JAAS_FILE: &str = "java.security.auth.login.config";
/// Bitnami's `ALLOW_PLAINTEXT_LISTENER`.
pub const ALLOW_PLAINTEXT: &str = "allow.plaintext.listener";
/// A client's setting, which many a broker's file has.
const CLIENT_PROTOCOL: &str = "security.protocol";
const PROTOCOL_MAP: &str = "listener.security.protocol.map";

/// Keys that Millrace does not read, and that are harmless if other settings do what they ask.
pub const CHECKED_ONLY: [&str; 3] = [JAAS_FILE, ALLOW_PLAINTEXT, CLIENT_PROTOCOL];

#[derive(Clone, Copy)]
enum Wish {
    Tls,
    Sasl,
}

impl Wish {
    /// Kafka's defaults, which generated files spell out, wish for nothing.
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

pub fn check(given: &Given, layers: Layers<'_>, config: &BrokerConfig) -> Result<(), ConfigError> {
    let node = Node { given, layers, config };
    for (key, value) in given.iter().filter(|(key, _)| given.origin(key) != SettingOrigin::Default) {
        let problem = match for_one_listener(key) {
            Some((listener, setting)) => node.unmet_on(listener, Wish::of(setting.name, value), value),
            None => node.unmet_by_others(key, value).or_else(|| node.unmet(Wish::of(key, value)?)),
        };
        if let Some(problem) = problem {
            return Err(given.error(key, problem));
        }
    }
    Ok(())
}

/// Its methods say what is wrong, if anything is.
struct Node<'a> {
    given: &'a Given,
    layers: Layers<'a>,
    config: &'a BrokerConfig,
}

impl Node<'_> {
    fn unmet(&self, wish: Wish) -> Option<String> {
        let BrokerConfig { listeners, security, roles, .. } = self.config;
        let is_dialled_so = security.to_controllers.iter().any(|(_, link)| match wish {
            Wish::Tls => link.tls.is_some(),
            Wish::Sasl => link.credentials.is_some(),
        });
        // A controller is often given the brokers' settings. Its map then says what it is to speak itself.
        let is_for_brokers = !roles.broker && self.config.is_set(PROTOCOL_MAP);
        (!is_dialled_so && !is_for_brokers && !listeners.iter().any(|it| wish.is_met_by(it))).then(|| {
            let protocols = wish.protocols();
            format!(
                "no listener would obey it; give one the protocol {protocols}, in listeners or {PROTOCOL_MAP}"
            )
        })
    }

    fn unmet_on(&self, name: &str, wish: Option<Wish>, value: &str) -> Option<String> {
        let listeners = &self.config.listeners;
        match listeners.iter().find(|it| it.name.eq_ignore_ascii_case(name)) {
            Some(listener) => wish.filter(|wish| !wish.is_met_by(listener)).map(|wish| {
                let (name, protocol, wanted) = (&listener.name, listener.protocol.name(), wish.protocols());
                format!("the listener {name} is {protocol}; make it {wanted} in {PROTOCOL_MAP}")
            }),
            None if value.is_empty() || self.is_another_nodes(name) => self.unmet(wish?),
            None => {
                let names: Vec<_> = listeners.iter().map(|it| it.name.to_lowercase()).collect();
                Some(format!("this node has no listener of that name; use one of {}", names.join(", ")))
            }
        }
    }

    /// Whether the settings know this listener, and it is not just the protocol of one of this node's.
    fn is_another_nodes(&self, name: &str) -> bool {
        let items = |key| self.layers.broker_value(key).items();
        let mapped = items(PROTOCOL_MAP).filter_map(|item| Some(item.split_once(':')?.0.trim()));
        mapped.chain(items("controller.listener.names")).any(|known| known.eq_ignore_ascii_case(name))
            && !self.speaks(|protocol| protocol.name().eq_ignore_ascii_case(name))
    }

    fn unmet_by_others(&self, key: &str, value: &str) -> Option<String> {
        let is = |text: &str| text.eq_ignore_ascii_case(value);
        let has_jaas =
            || self.given.iter().any(|(key, it)| key.ends_with("sasl.jaas.config") && !it.is_empty());
        let is_unmet = match key {
            JAAS_FILE if !is("") && !has_jaas() => {
                return Some("a JAAS file is not read; put its KafkaServer entry in sasl.jaas.config".into());
            }
            ALLOW_PLAINTEXT => {
                (is("no") || is("false")) && !self.speaks(|it| it != SecurityProtocol::Plaintext)
            }
            CLIENT_PROTOCOL => !is("") && !is("PLAINTEXT") && !self.speaks(|it| is(it.name())),
            _ => false,
        };
        is_unmet.then(|| format!("no listener is secured as it asks; say so in listeners or {PROTOCOL_MAP}"))
    }

    fn speaks(&self, is_wanted: impl Fn(SecurityProtocol) -> bool) -> bool {
        self.config.listeners.iter().any(|it| is_wanted(it.protocol))
    }
}
