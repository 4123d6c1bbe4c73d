//! Checks settings against the table: those that a broker starts with, and those that clients change at run time
//! (KIP-226, KIP-339).

use std::collections::BTreeSet;

use super::error::{ConfigError, OverrideError, nearest, suggestion};
use super::given::Given;
use super::layers::{Layers, Values};
use super::limits::{self, ConnectionLimits};
use super::overrides::{self, NOTHING, Overrides};
use super::setting::Setting;
use super::topic::TopicConfig;
use super::value::{ValueType, items, quote};
use super::{foreign, security, table};

/// What a set of overrides belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConfigScope {
    Topic,
    Broker,
    Group,
}

impl ConfigScope {
    /// The setting that `key` names, if it can be changed at run time.
    fn setting(self, key: &str) -> Result<&'static Setting, OverrideError> {
        match self {
            Self::Topic => overrides::find(table::TOPIC, key),
            Self::Group => overrides::find(table::GROUP, key),
            Self::Broker => match table::broker_setting(key) {
                Some(setting) if setting.dynamic => Ok(setting),
                None if !table::is_known_elsewhere(key) && limits::for_listener(key).is_none() => {
                    Err(overrides::unknown(key, table::broker_settings()))
                }
                _ => Err(OverrideError::NotDynamic { key: overrides::shortened(key) }),
            },
        }
    }

    /// The list `key`, which is `current` or else its default, with the missing items of `more` added.
    pub fn append(self, key: &str, current: Option<&str>, more: &str) -> Result<String, OverrideError> {
        let mut list: Vec<_> = items(self.list(key, current)?).collect();
        let mut seen: BTreeSet<_> = list.iter().copied().collect();
        list.extend(items(more).filter(|item| seen.insert(item)));
        Ok(list.join(","))
    }

    /// The list `key`, which is `current` or else its default, without the items of `less`.
    pub fn subtract(self, key: &str, current: Option<&str>, less: &str) -> Result<String, OverrideError> {
        let less: BTreeSet<_> = items(less).collect();
        let list: Vec<_> = items(self.list(key, current)?).filter(|item| !less.contains(item)).collect();
        Ok(list.join(","))
    }

    fn list<'a>(self, key: &str, current: Option<&'a str>) -> Result<&'a str, OverrideError> {
        let setting = self.setting(key)?;
        if !setting.kind.is_list() {
            let problem = "it is not a list, so items cannot be added or removed".into();
            return Err(OverrideError::Invalid { key: setting.name, problem });
        }
        let default = || Layers::fixed(&NOTHING).candidates(setting).next().map(|found| found.text);
        Ok(current.or_else(default).unwrap_or_default())
    }
}

/// Checks all of a topic's overrides, as they would stand after a change.
pub fn validate_topic_overrides(overrides: &Overrides) -> Result<(), OverrideError> {
    TopicConfig::validate(overrides)
}

/// Checks all the overrides of one broker, or those for every broker, as they would stand after a change.
pub fn validate_broker_overrides(overrides: &Overrides) -> Result<(), OverrideError> {
    overrides::validate_each(overrides, |key| ConfigScope::Broker.setting(key))?;
    ConnectionLimits::check_at_run_time(overrides)?;
    TopicConfig::check_defaults(overrides)
}

/// Checks the settings that a broker starts with, each by itself. Returns those that Millrace reads, and warnings
/// about the rest.
pub(super) fn check_given(given: &Given) -> Result<(Overrides, Vec<String>), ConfigError> {
    let mut settings = Overrides::new();
    let mut warnings = Vec::new();
    let mut ignored = Vec::new();
    for (key, value) in given.iter() {
        let for_one_listener =
            security::per_listener(key).or(limits::for_listener(key).map(|(_, setting)| setting));
        if let Some(setting) = table::broker_setting(key).or(for_one_listener) {
            setting.validate(value).map_err(|problem| given.error_at(key, problem))?;
            if setting.kind != ValueType::Password && (value.starts_with(['"', '\'']) || value.contains(" #"))
            {
                let problem = format!("quotes and comments are part of the value, {}", quote(value));
                warnings.push(given.error_at(key, problem).to_string());
            }
            settings.insert(key.clone(), value.clone());
        } else if let Some(advice) = foreign::unsupported(key, value) {
            // The value stays out of the message: it may be a password.
            return Err(given.error_at(key, advice));
        } else if table::is_known_elsewhere(key) {
            ignored.push(key.escape_debug().to_string());
        } else if security::CHECKED_ONLY.contains(&key.as_str()) {
            continue;
        } else if security::is_asked_for(key, value) {
            return Err(given.error_at(key, security::unknown_key_message(key)));
        } else {
            warnings.push(format!(
                "{}: {} is not a broker setting{}",
                given.origin(key),
                quote(key),
                hint(key)
            ));
        }
    }
    if !ignored.is_empty() {
        warnings.push(format!("these Kafka settings have no effect in Millrace: {}", ignored.join(", ")));
    }
    Ok((settings, warnings))
}

/// What an unknown key may have meant: a topic setting's broker name, or a near spelling.
fn hint(key: &str) -> String {
    let for_brokers =
        overrides::find(table::TOPIC, key).ok().and_then(|setting| Some(setting.synonyms.first()?.name));
    let known = table::broker_settings().map(|setting| setting.name).chain(foreign::names());
    suggestion(for_brokers.or_else(|| nearest(key, known)))
}
