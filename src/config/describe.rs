//! Settings as DescribeConfigs reports them, with their synonyms (KIP-226). Kafka's counterpart is `ConfigHelper`.

use super::layers::{ConfigSource, Layers, SettingValue, Values};
use super::overrides::{NOTHING, Overrides};
use super::setting::Setting;
use super::table;
use super::value::{Value, ValueType};

/// Kafka 4 has dropped this setting, but consoles that find none assume Kafka 1.0, and hide quotas and settings.
const PROTOCOL_VERSION: Setting = Setting::new(
    "inter.broker.protocol.version",
    ValueType::Text,
    "The Kafka release whose client APIs are served.",
);
const KAFKA_RELEASE: &str = "4.4";

/// One value that a setting has been given, under its own name or another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Synonym<'a> {
    pub name: &'static str,
    pub value: &'a str,
    pub source: ConfigSource,
}

#[derive(Debug)]
pub struct DescribedSetting<'a> {
    pub setting: &'static Setting,
    pub value: Option<String>,
    pub source: ConfigSource,
    pub read_only: bool,
    /// Every value that it has been given, strongest first.
    pub synonyms: Vec<Synonym<'a>>,
}

impl<'a> DescribedSetting<'a> {
    fn new(
        setting: &'static Setting,
        value: Value<'_>,
        read_only: bool,
        candidates: impl Iterator<Item = SettingValue<'a>>,
    ) -> Self {
        let mut synonyms: Vec<_> = candidates
            .map(|SettingValue { setting, text, source }| Synonym { name: setting.name, value: text, source })
            .collect();
        let source = synonyms.first().map_or(ConfigSource::Default, |synonym| synonym.source);
        if setting.sensitive {
            synonyms.clear();
            return Self { setting, value: None, source, read_only, synonyms };
        }
        Self { setting, value: value.canonical(), source, read_only, synonyms }
    }

    fn is_shown(&self) -> bool {
        !self.setting.internal || self.source != ConfigSource::Default
    }
}

impl<'a> Layers<'a> {
    /// Every setting of a topic that has these overrides.
    pub fn describe_topic(self, overrides: &'a Overrides) -> impl Iterator<Item = DescribedSetting<'a>> {
        let topic = self.under_topic(overrides);
        let describe = move |&setting: &&'static Setting| {
            let (own, inherited): (Vec<_>, Vec<_>) =
                topic.candidates(setting).partition(|found| found.source == ConfigSource::Topic);
            // As in Kafka, what is inherited starts at a value in the setting's own unit, or is left out.
            let in_own_unit = setting.synonyms.first().map(|synonym| synonym.name);
            let inherited = inherited.into_iter().skip_while(|found| in_own_unit != Some(found.setting.name));
            DescribedSetting::new(setting, topic.value(setting), false, own.into_iter().chain(inherited))
        };
        table::TOPIC.iter().map(describe).filter(DescribedSetting::is_shown)
    }

    /// Every setting of a group that has these overrides.
    pub fn describe_group(self, overrides: &'a Overrides) -> impl Iterator<Item = DescribedSetting<'a>> {
        let group = self.under_group(overrides);
        let describe = move |&setting| {
            DescribedSetting::new(setting, group.value(setting), false, group.candidates(setting))
        };
        table::GROUP.iter().map(describe)
    }

    /// Every setting that this broker reads.
    pub fn describe_broker(self) -> impl Iterator<Item = DescribedSetting<'a>> {
        let describe = move |setting: &'static Setting| {
            let mut candidates =
                self.candidates(setting).skip_while(|found| found.setting.name != setting.name).peekable();
            let value = candidates.peek().and_then(|found| setting.kind.parse(found.text).ok());
            DescribedSetting::new(setting, value.unwrap_or(Value::Unset), !setting.dynamic, candidates)
        };
        let version =
            DescribedSetting::new(&PROTOCOL_VERSION, Value::Text(KAFKA_RELEASE), true, std::iter::empty());
        table::broker_settings().map(describe).chain([version]).filter(DescribedSetting::is_shown)
    }

    /// The settings that have been changed at run time for every broker.
    pub fn describe_cluster(self) -> impl Iterator<Item = DescribedSetting<'a>> {
        let shared = Self { broker: &NOTHING, fixed: &NOTHING, ..self };
        let changed =
            shared.describe_broker().filter(|described| described.source == ConfigSource::DynamicDefault);
        changed.map(|mut described| {
            described.synonyms.truncate(1);
            described
        })
    }
}
