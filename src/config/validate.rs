//! Checks on the settings that clients change at run time.

use std::collections::BTreeSet;

use super::error::{OverrideError, nearest};
use super::layers::{Layers, NOTHING};
use super::setting::{Setting, Value, ValueType, items, quote};
use super::{CORDONED_DIRS, EVERY_DIR, Overrides, foreign, limits, table};

/// What a set of overrides belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConfigScope {
    Topic,
    Broker,
    Group,
}

impl ConfigScope {
    fn setting(self, key: &str) -> Result<&'static Setting, OverrideError> {
        let unknown = |nearest| OverrideError::Unknown { key: key.chars().take(100).collect(), nearest };
        match self {
            Self::Topic => table::topic_setting(key)
                .ok_or_else(|| unknown(nearest(key, table::TOPIC.iter().map(|setting| setting.name)))),
            Self::Group => table::group_setting(key)
                .ok_or_else(|| unknown(nearest(key, table::GROUP.iter().map(|setting| setting.name)))),
            Self::Broker => match table::broker_setting(key) {
                Some(setting) if setting.dynamic => Ok(setting),
                None if !foreign::is_known(key) && limits::for_listener(key).is_none() => {
                    Err(unknown(nearest(key, table::broker_settings().map(|setting| setting.name))))
                }
                _ => Err(OverrideError::NotDynamic { key: key.chars().take(100).collect() }),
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
        let defaults = Layers::fixed(&NOTHING);
        Ok(current.unwrap_or_else(|| match self {
            Self::Topic => defaults.topic_value(key, &NOTHING).text(),
            Self::Group => setting.default.unwrap_or_default(),
            Self::Broker => defaults.broker_value(key).text(),
        }))
    }

    pub(super) fn check_each(self, overrides: &Overrides) -> Result<(), OverrideError> {
        overrides.iter().try_for_each(|(key, text)| {
            let setting = self.setting(key)?;
            check(setting, text).map_err(|problem| OverrideError::Invalid { key: setting.name, problem })
        })
    }
}

/// Checks all of a topic's overrides, as they would stand after a change.
pub fn validate_topic_overrides(overrides: &Overrides) -> Result<(), OverrideError> {
    ConfigScope::Topic.check_each(overrides)?;
    check_lags(Layers::fixed(&NOTHING), overrides, "min.compaction.lag.ms")
}

/// Checks all the overrides of one broker, or those for every broker, as they would stand after a change.
pub fn validate_broker_overrides(overrides: &Overrides) -> Result<(), OverrideError> {
    ConfigScope::Broker.check_each(overrides)?;
    limits::check_at_run_time(overrides)?;
    check_lags(Layers::fixed(overrides), &NOTHING, "log.cleaner.min.compaction.lag.ms")
}

/// Checks one value against its kind, and against the rules that a kind cannot state.
pub(super) fn check(setting: &Setting, text: &str) -> Result<(), String> {
    // Clients are sent values as strings with a 16-bit length.
    if text.len() > i16::MAX as usize && setting.kind != ValueType::Password {
        return Err(format!("a value may be at most {} bytes long", i16::MAX));
    }
    // Its other lines would be taken for unknown keys, and the warnings about those would show the secret.
    if setting.kind == ValueType::Password
        && text.matches("-----BEGIN ").count() > text.matches("-----END ").count()
    {
        return Err("the PEM text is cut short; end each of its lines but the last with a backslash".into());
    }
    let allowed = match (setting.name, setting.kind.parse(text)?) {
        ("compression.gzip.level", Value::Whole(0)) => "a level from 1 to 9, or -1",
        ("log.retention.ms" | "log.retention.minutes" | "log.retention.hours", Value::Whole(0)) => {
            "a time above 0, or -1 to keep records for ever"
        }
        (limits::ADDRESS_OVERRIDES, Value::Text(list)) if limits::parse_overrides(list).is_none() => {
            "a list of host:count"
        }
        (CORDONED_DIRS, Value::List(list))
            if list != EVERY_DIR && !items(list).all(|dir| dir.starts_with('/')) =>
        {
            "* or a list of absolute paths"
        }
        ("remote.storage.enable", Value::Boolean(true)) => "false, as remote storage is not supported",
        (name, Value::List(list)) if name.ends_with(".throttled.replicas") && !is_replica_list(list) => {
            "* or a list of partition:broker"
        }
        ("controller.listener.names", Value::List(list)) if !items(list).all(super::listener::is_name) => {
            "names of letters, digits, - and _"
        }
        _ => return Ok(()),
    };
    Err(format!("{} is not allowed; use {allowed}", quote(text)))
}

fn is_replica_list(list: &str) -> bool {
    let is_id = |text: &str| text.parse::<u32>().is_ok_and(|id| i32::try_from(id).is_ok());
    list == "*" || items(list).all(|item| item.split_once(':').is_some_and(|(a, b)| is_id(a) && is_id(b)))
}

pub(super) fn check_lags(
    layers: Layers<'_>,
    topic: &Overrides,
    key: &'static str,
) -> Result<(), OverrideError> {
    let config = layers.topic(topic);
    let (min, max) = (config.min_compaction_lag_ms, config.max_compaction_lag_ms);
    if min > max {
        let problem = format!("{min} is not allowed; use at most the maximum compaction lag, {max}");
        return Err(OverrideError::Invalid { key, problem });
    }
    Ok(())
}
