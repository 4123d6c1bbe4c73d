//! Finds the value of a security setting for one listener, or for one of its mechanisms.

use super::Secret;
use super::sasl::Mechanism;
use super::table::PER_LISTENER;
use crate::config::Overrides;
use crate::config::error::ConfigError;
use crate::config::given::Given;
use crate::config::layers::Layers;
use crate::config::setting::{Setting, Value};
use crate::config::table::broker_setting;

const PREFIX: &str = "listener.name.";

/// The listener and the setting in `listener.name.NAME.key` or `listener.name.NAME.MECHANISM.key`.
pub fn for_one_listener(key: &str) -> Option<(&str, &'static Setting)> {
    let (listener, rest) = key.strip_prefix(PREFIX)?.split_once('.')?;
    let is_per_mechanism = |name: &str| {
        ["sasl.jaas.", "sasl.oauthbearer.", "connections.max.reauth."].iter().any(|it| name.starts_with(it))
    };
    let name = match rest.split_once('.') {
        Some((mechanism, name))
            if Mechanism::from_name(&mechanism.to_ascii_uppercase()).is_some() && is_per_mechanism(name) =>
        {
            name
        }
        _ => rest,
    };
    Some((listener, PER_LISTENER.iter().find(|setting| setting.name == name)?))
}

/// The setting alone.
pub fn per_listener(key: &str) -> Option<&'static Setting> {
    for_one_listener(key).map(|(_, setting)| setting)
}

#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub given: &'a Given,
    pub fixed: &'a Overrides,
    /// Empty in a client's file.
    pub listener: &'a str,
    pub mechanism: Option<Mechanism>,
}

impl<'a> Lookup<'a> {
    pub fn with(self, mechanism: Mechanism) -> Self {
        Self { mechanism: Some(mechanism), ..self }
    }

    /// The key and value that set `name` for this listener alone.
    pub fn own(self, name: &str) -> Option<(&'a String, &'a String)> {
        let listener = self.listener;
        let for_mechanism = self.mechanism.map(|it| format!("{PREFIX}{listener}.{}.{name}", it.name()));
        let mut keys = for_mechanism.into_iter().chain([format!("{PREFIX}{listener}.{name}")]);
        keys.find_map(|key| self.fixed.iter().find(|(written, _)| written.eq_ignore_ascii_case(&key)))
    }

    pub fn get(self, name: &str) -> Value<'a> {
        let own = self.own(name).and_then(|(_, text)| broker_setting(name)?.kind.parse(text).ok());
        own.unwrap_or_else(|| Layers::fixed(self.fixed).broker_value(name))
    }

    /// `None` if it is unset or empty.
    pub fn text(self, name: &str) -> Option<&'a str> {
        self.get(name).optional().map(Value::text).filter(|text| !text.is_empty())
    }

    pub fn list(self, name: &str) -> Vec<String> {
        self.get(name).optional().into_iter().flat_map(Value::items).map(String::from).collect()
    }

    pub fn secret(self, name: &str) -> Option<Secret> {
        self.text(name).map(Secret::from)
    }

    pub fn error(self, name: &str, problem: impl Into<String>) -> ConfigError {
        self.given.error(self.own(name).map_or(name, |(key, _)| key), problem)
    }

    pub fn missing(self, name: &str, purpose: &str) -> ConfigError {
        let who = match self.listener {
            "" => "the client".into(),
            listener => format!("the listener {listener}"),
        };
        self.error(name, format!("it is not set, and {who} needs it {purpose}"))
    }
}
