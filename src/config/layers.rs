//! Which value of a setting wins: the order of precedence of KIP-226.

use super::overrides::{NOTHING, Overrides};
use super::setting::Setting;
use super::value::Value;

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

/// One value that a setting has been given, under its own name or a synonym's.
#[derive(Debug, Clone, Copy)]
pub(super) struct SettingValue<'a> {
    pub setting: &'static Setting,
    pub text: &'a str,
    pub source: ConfigSource,
}

/// What a struct of settings is read from.
pub(super) trait Values<'a>: Copy {
    /// Every value that `setting` has been given, strongest first.
    fn candidates(self, setting: &'static Setting) -> impl Iterator<Item = SettingValue<'a>>;

    /// The strongest value that is allowed, in milliseconds if it is a time. Overrides are checked before they are
    /// stored, but perhaps by a release that allowed more.
    fn value(self, setting: &'static Setting) -> Value<'a> {
        let allowed = |SettingValue { setting, text, .. }| match setting.kind.parse(text).ok()? {
            Value::Whole(time) if setting.unit_ms > 1 => {
                Some(Value::Whole(time.saturating_mul(setting.unit_ms).max(-1)))
            }
            value => Some(value),
        };
        self.candidates(setting).find_map(allowed).unwrap_or(Value::Unset)
    }

    /// Whether `setting` was written under its own name.
    fn is_set(self, setting: &'static Setting) -> bool {
        let mut candidates = self.candidates(setting);
        candidates.any(|found| found.setting.name == setting.name && found.source != ConfigSource::Default)
    }
}

/// A broker's settings, with the changes made at run time on top.
#[derive(Debug, Clone, Copy)]
pub struct Layers<'a> {
    pub(super) broker: &'a Overrides,
    pub(super) cluster: &'a Overrides,
    pub(super) fixed: &'a Overrides,
}

/// A topic's or a group's own settings, on top of the broker's.
#[derive(Clone, Copy)]
pub(super) struct ResourceLayers<'a> {
    own: &'a Overrides,
    source: ConfigSource,
    broker: Layers<'a>,
}

impl<'a> Layers<'a> {
    pub(super) fn fixed(fixed: &'a Overrides) -> Self {
        Self { broker: &NOTHING, cluster: &NOTHING, fixed }
    }

    pub(super) fn under_topic(self, own: &'a Overrides) -> ResourceLayers<'a> {
        ResourceLayers { own, source: ConfigSource::Topic, broker: self }
    }

    pub(super) fn under_group(self, own: &'a Overrides) -> ResourceLayers<'a> {
        ResourceLayers { own, source: ConfigSource::Group, broker: self }
    }

    /// The values of these broker settings. A stronger layer wins over an earlier setting.
    fn values_of(
        self,
        settings: impl Iterator<Item = &'static Setting> + Clone,
    ) -> impl Iterator<Item = SettingValue<'a>> {
        let layers = [
            (self.broker, ConfigSource::DynamicBroker),
            (self.cluster, ConfigSource::DynamicDefault),
            (self.fixed, ConfigSource::Static),
        ];
        let defaults = settings.clone().filter_map(SettingValue::default_of);
        let written = layers.into_iter().flat_map(move |(layer, source)| {
            settings.clone().filter_map(move |setting| SettingValue::find(setting, layer, source))
        });
        written.chain(defaults)
    }
}

impl<'a> Values<'a> for Layers<'a> {
    fn candidates(self, setting: &'static Setting) -> impl Iterator<Item = SettingValue<'a>> {
        self.values_of([setting].into_iter().chain(setting.synonyms.iter().copied()))
    }
}

impl<'a> Values<'a> for ResourceLayers<'a> {
    fn candidates(self, setting: &'static Setting) -> impl Iterator<Item = SettingValue<'a>> {
        let own = SettingValue::find(setting, self.own, self.source);
        let inherited = self.broker.values_of(setting.synonyms.iter().copied());
        own.into_iter().chain(inherited).chain(SettingValue::default_of(setting))
    }
}

impl<'a> SettingValue<'a> {
    fn find(setting: &'static Setting, layer: &'a Overrides, source: ConfigSource) -> Option<Self> {
        Some(Self { setting, text: layer.get(setting.name)?, source })
    }

    fn default_of(setting: &'static Setting) -> Option<Self> {
        Some(Self { setting, text: setting.default?, source: ConfigSource::Default })
    }
}
