//! Which value of a setting wins.

use std::iter;

use super::setting::{Setting, Value};
use super::{Overrides, table};

pub(super) static NOTHING: Overrides = Overrides::new();

/// Where a value comes from, strongest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConfigSource {
    Topic,
    Group,
    DynamicBroker,
    DynamicDefault,
    Static,
    Default,
}

impl ConfigSource {
    /// Its number on the wire.
    pub fn code(self) -> i8 {
        match self {
            Self::Topic => 1,
            Self::DynamicBroker => 2,
            Self::DynamicDefault => 3,
            Self::Static => 4,
            Self::Default => 5,
            Self::Group => 8,
        }
    }
}

/// One value that a setting has been given, under its own name or another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Synonym<'a> {
    pub name: &'static str,
    pub value: &'a str,
    pub source: ConfigSource,
}

/// A broker's settings, with the changes made at run time on top.
#[derive(Debug, Clone, Copy)]
pub struct Layers<'a> {
    pub(super) broker: &'a Overrides,
    pub(super) cluster: &'a Overrides,
    pub(super) fixed: &'a Overrides,
}

/// A setting, a value that it has been given, and by whom.
pub(super) type Candidate<'a> = (&'static Setting, &'a str, ConfigSource);

impl<'a> Layers<'a> {
    pub(super) fn fixed(fixed: &'a Overrides) -> Self {
        Self { broker: &NOTHING, cluster: &NOTHING, fixed }
    }

    /// The values of these broker settings, strongest first.
    fn candidates(self, names: impl Iterator<Item = &'static str>) -> impl Iterator<Item = Candidate<'a>> {
        let settings: Vec<_> = names.filter_map(table::broker_setting).collect();
        let layers = [
            (self.broker, ConfigSource::DynamicBroker),
            (self.cluster, ConfigSource::DynamicDefault),
            (self.fixed, ConfigSource::Static),
        ];
        let mut found = Vec::new();
        for (layer, source) in layers {
            found.extend(settings.iter().filter_map(|&s| Some((s, layer.get(s.name)?.as_str(), source))));
        }
        found.extend(settings.iter().filter_map(|&s| Some((s, s.default?, ConfigSource::Default))));
        found.into_iter()
    }

    pub(super) fn broker_candidates(self, setting: &'static Setting) -> impl Iterator<Item = Candidate<'a>> {
        self.candidates(iter::once(setting.name).chain(setting.synonyms.iter().copied()))
    }

    pub(super) fn topic_candidates(
        self,
        setting: &'static Setting,
        topic: &'a Overrides,
    ) -> impl Iterator<Item = Candidate<'a>> {
        let own = topic.get(setting.name).map(|value| (setting, value.as_str(), ConfigSource::Topic));
        let default = setting.default.map(|value| (setting, value, ConfigSource::Default));
        own.into_iter().chain(self.candidates(setting.synonyms.iter().copied())).chain(default)
    }

    pub(super) fn group_candidates(
        self,
        setting: &'static Setting,
        group: &'a Overrides,
    ) -> impl Iterator<Item = Candidate<'a>> {
        let own = group.get(setting.name).map(|value| (setting, value.as_str(), ConfigSource::Group));
        own.into_iter().chain(self.candidates(setting.synonyms.iter().copied()))
    }

    pub(super) fn broker_value(self, name: &str) -> Value<'a> {
        let setting = table::broker_setting(name).expect("the code reads only settings in the table");
        winner(self.broker_candidates(setting))
    }

    pub(super) fn topic_value(self, name: &str, topic: &'a Overrides) -> Value<'a> {
        let setting = table::topic_setting(name).expect("the code reads only settings in the table");
        winner(self.topic_candidates(setting, topic))
    }
}

/// The first value that is allowed, in milliseconds if it is a time. Overrides are checked before
/// they are stored, but perhaps by a version that allowed more.
pub(super) fn winner<'a>(mut candidates: impl Iterator<Item = Candidate<'a>>) -> Value<'a> {
    let allowed = |(setting, text, _): Candidate<'a>| match setting.kind.parse(text).ok()? {
        Value::Whole(time) if setting.unit_ms > 1 => {
            Some(Value::Whole(time.saturating_mul(setting.unit_ms).max(-1)))
        }
        value => Some(value),
    };
    candidates.find_map(allowed).unwrap_or(Value::Unset)
}
