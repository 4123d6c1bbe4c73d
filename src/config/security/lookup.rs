//! Finds the value of a security setting for one listener, or for one of its mechanisms (KIP-103, KIP-226).

use super::mechanism::Mechanism;
use crate::config::error::ConfigError;
use crate::config::given::Given;
use crate::config::layers::{ConfigSource, Layers, SettingValue, Values};
use crate::config::overrides::Overrides;
use crate::config::setting::Setting;

pub const PREFIX: &str = "listener.name.";

#[derive(Clone, Copy)]
pub struct ListenerLookup<'a> {
    pub given: &'a Given,
    pub fixed: &'a Overrides,
    /// Empty in a client's file.
    pub listener: &'a str,
    pub mechanism: Option<Mechanism>,
}

impl<'a> ListenerLookup<'a> {
    pub fn with(self, mechanism: Mechanism) -> Self {
        Self { mechanism: Some(mechanism), ..self }
    }

    /// The key and value that set `setting` for this listener alone.
    pub fn own(self, setting: &Setting) -> Option<(&'a String, &'a String)> {
        let listener = self.listener;
        let name = setting.name;
        let for_mechanism =
            self.mechanism.map(|mechanism| format!("{PREFIX}{listener}.{}.{name}", mechanism.name()));
        let mut keys = for_mechanism.into_iter().chain([format!("{PREFIX}{listener}.{name}")]);
        keys.find_map(|key| self.fixed.iter().find(|(written, _)| written.eq_ignore_ascii_case(&key)))
    }

    pub fn error(self, setting: &Setting, problem: impl Into<String>) -> ConfigError {
        self.given.error_at(self.own(setting).map_or(setting.name, |(key, _)| key), problem)
    }

    pub fn missing(self, setting: &Setting, purpose: &str) -> ConfigError {
        let who = match self.listener {
            "" => "the client".into(),
            listener => format!("the listener {listener}"),
        };
        self.error(setting, format!("it is not set, and {who} needs it {purpose}"))
    }
}

impl<'a> Values<'a> for ListenerLookup<'a> {
    fn candidates(self, setting: &'static Setting) -> impl Iterator<Item = SettingValue<'a>> {
        let own =
            self.own(setting).map(|(_, text)| SettingValue { setting, text, source: ConfigSource::Static });
        own.into_iter().chain(Layers::fixed(self.fixed).candidates(setting))
    }
}
