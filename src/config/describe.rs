//! Settings as clients are shown them.

use super::layers::{Candidate, ConfigSource, Layers, NOTHING, Synonym, winner};
use super::setting::{Setting, Value, ValueType};
use super::{Overrides, table};

/// Kafka 4 has dropped it, but consoles that find none assume Kafka 1.0, and hide quotas and settings.
const PROTOCOL_VERSION: Setting = Setting::new(
    "inter.broker.protocol.version",
    ValueType::Text,
    "The Kafka release whose client APIs are served.",
);
const KAFKA_RELEASE: &str = "4.4";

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
        candidates: impl Iterator<Item = Candidate<'a>>,
    ) -> Self {
        let mut synonyms: Vec<_> = candidates
            .map(|(setting, value, source)| Synonym { name: setting.name, value, source })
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
        let describe = move |setting: &'static Setting| {
            let value = self.topic_value(setting.name, overrides);
            let (own, inherited): (Vec<_>, Vec<_>) = self
                .topic_candidates(setting, overrides)
                .partition(|&(.., source)| source == ConfigSource::Topic);
            // As in Kafka, what is inherited starts at a value in the setting's own unit, or is left out.
            let inherited =
                inherited.into_iter().skip_while(|(found, ..)| setting.synonyms.first() != Some(&found.name));
            let candidates = own.into_iter().chain(inherited);
            DescribedSetting::new(setting, value, false, candidates)
        };
        table::TOPIC.iter().map(describe).filter(DescribedSetting::is_shown)
    }

    /// Every setting of a group that has these overrides.
    pub fn describe_group(self, overrides: &'a Overrides) -> impl Iterator<Item = DescribedSetting<'a>> {
        table::GROUP.iter().map(move |setting| {
            let candidates = || self.group_candidates(setting, overrides);
            DescribedSetting::new(setting, winner(candidates()), false, candidates())
        })
    }

    /// Every setting that this broker reads.
    pub fn describe_broker(self) -> impl Iterator<Item = DescribedSetting<'a>> {
        let describe = move |setting: &'static Setting| {
            let mut candidates = self
                .broker_candidates(setting)
                .skip_while(|(found, ..)| found.name != setting.name)
                .peekable();
            let value = candidates.peek().and_then(|&(_, text, _)| setting.kind.parse(text).ok());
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
