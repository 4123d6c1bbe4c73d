//! Settings as names and unparsed values, as the metadata log stores those that were changed at run time.

use std::collections::BTreeMap;

use super::error::{OverrideError, nearest};
use super::setting::{Setting, SettingList};

/// The settings of one topic, one group, one broker or every broker.
pub type Overrides = BTreeMap<String, String>;

pub(super) static NOTHING: Overrides = Overrides::new();

pub(super) fn find(settings: SettingList, key: &str) -> Result<&'static Setting, OverrideError> {
    let found = settings.iter().copied().find(|setting| setting.name == key);
    found.ok_or_else(|| unknown(key, settings.iter().copied()))
}

pub(super) fn unknown(key: &str, known: impl Iterator<Item = &'static Setting>) -> OverrideError {
    OverrideError::Unknown { key: shortened(key), nearest: nearest(key, known.map(|setting| setting.name)) }
}

/// Keys come from clients, and are repeated in error messages.
pub(super) fn shortened(key: &str) -> String {
    key.chars().take(100).collect()
}

/// Checks each value alone, against the setting that `find` gives for its key.
pub(super) fn validate_each(
    overrides: &Overrides,
    find: impl Fn(&str) -> Result<&'static Setting, OverrideError>,
) -> Result<(), OverrideError> {
    overrides.iter().try_for_each(|(key, text)| {
        let setting = find(key)?;
        setting.validate(text).map_err(|problem| OverrideError::Invalid { key: setting.name, problem })
    })
}
