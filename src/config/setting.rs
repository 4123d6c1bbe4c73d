//! One row of the table of settings. Kafka's counterpart is `ConfigDef.ConfigKey`.

use super::value::{ValueType, quote};

/// Says what is wrong with a value that has already passed its setting's type and bounds.
pub type Check = fn(&str) -> Result<(), String>;

pub type SettingList = &'static [&'static Setting];

/// `Declaration`, in `declare.rs`, builds these and explains the fields.
#[derive(Debug)]
pub struct Setting {
    pub name: &'static str,
    pub kind: ValueType,
    pub doc: &'static str,
    pub sensitive: bool,
    pub(super) default: Option<&'static str>,
    pub(super) synonyms: SettingList,
    pub(super) unit_ms: i64,
    pub(super) check: Option<Check>,
    /// Only for broker settings. Every topic and group setting can be changed at run time.
    pub(super) dynamic: bool,
    pub(super) internal: bool,
}

impl Setting {
    pub(super) const fn new(name: &'static str, kind: ValueType, doc: &'static str) -> Self {
        Self {
            name,
            kind,
            doc,
            sensitive: false,
            default: None,
            synonyms: &[],
            unit_ms: 1,
            check: None,
            dynamic: false,
            internal: false,
        }
    }

    /// Checks one value alone: against the type, the bounds and the setting's own rule.
    pub(super) fn validate(&self, text: &str) -> Result<(), String> {
        let is_password = self.kind == ValueType::Password;
        // Clients are sent values as strings with a 16-bit length.
        if text.len() > i16::MAX as usize && !is_password {
            return Err(format!("a value may be at most {} bytes long", i16::MAX));
        }
        // The block's other lines would be taken for unknown keys, and warnings about those would show the secret.
        if is_password && text.matches("-----BEGIN ").count() > text.matches("-----END ").count() {
            return Err(
                "the PEM text is cut short; end each of its lines but the last with a backslash".into()
            );
        }
        self.kind.parse(text)?;
        self.check.map_or(Ok(()), |check| check(text))
    }
}

/// The usual outcome of a [`Check`]. `allowed` describes the values to use instead.
pub fn allow_if(is_allowed: bool, text: &str, allowed: &str) -> Result<(), String> {
    if is_allowed { Ok(()) } else { Err(format!("{} is not allowed; use {allowed}", quote(text))) }
}
