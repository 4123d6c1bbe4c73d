//! Gathers the rows of the security settings, and finds the one that a key with a listener's prefix names.

use super::lookup::PREFIX;
use super::mechanism::Mechanism;
use super::node::NodeSecuritySettings;
use super::oauth::{OAuthSettings, TokenSettings};
use super::sasl::SaslSettings;
use super::tls::TlsSettings;
use crate::config::setting::{Setting, SettingList};

/// `listener.name.NAME.` before one of these sets it for one listener.
pub const PER_LISTENER: &[SettingList] =
    &[TlsSettings::TABLE, SaslSettings::TABLE, OAuthSettings::TABLE, TokenSettings::TABLE];
pub const PER_NODE: &[SettingList] = &[NodeSecuritySettings::TABLE];

/// The one of [`PER_LISTENER`] that has this name, without a prefix.
pub fn listener_setting(name: &str) -> Option<&'static Setting> {
    PER_LISTENER.iter().copied().flatten().copied().find(|setting| setting.name == name)
}

/// The listener and the setting in `listener.name.NAME.key` or `listener.name.NAME.MECHANISM.key`.
pub fn for_one_listener(key: &str) -> Option<(&str, &'static Setting)> {
    let (listener, rest) = key.strip_prefix(PREFIX)?.split_once('.')?;
    let is_per_mechanism = |name: &str| {
        ["sasl.jaas.", "sasl.oauthbearer.", "connections.max.reauth."]
            .iter()
            .any(|start| name.starts_with(start))
    };
    let name = match rest.split_once('.') {
        Some((mechanism, name))
            if Mechanism::from_name(&mechanism.to_ascii_uppercase()).is_some() && is_per_mechanism(name) =>
        {
            name
        }
        _ => rest,
    };
    Some((listener, listener_setting(name)?))
}

/// The same, without the listener.
pub fn per_listener(key: &str) -> Option<&'static Setting> {
    for_one_listener(key).map(|(_, setting)| setting)
}
