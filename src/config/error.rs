//! Why a setting is refused.

use std::fmt;
use std::path::PathBuf;

/// Where a setting was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SettingOrigin {
    File { path: PathBuf, line: usize },
    Variable(String),
    Override,
    Default,
}

impl fmt::Display for SettingOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, line } => write!(f, "{}:{line}", path.display()),
            Self::Variable(name) => write!(f, "environment variable {}", name.escape_debug()),
            Self::Override => f.write_str("--override"),
            Self::Default => f.write_str("default settings"),
        }
    }
}

/// A reason not to start.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read the settings file {path:?}: {reason}")]
    Unreadable { path: PathBuf, reason: String },
    #[error("{origin}: {problem}")]
    Syntax { origin: SettingOrigin, problem: String },
    #[error("{origin}: {}: {problem}", key.escape_debug())]
    Setting { origin: SettingOrigin, key: String, problem: String },
}

/// A reason to refuse a change at run time.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum OverrideError {
    #[error("{key:?} is not a known setting{}", suggestion(*.nearest))]
    Unknown { key: String, nearest: Option<&'static str> },
    #[error("{key} cannot be changed while the broker runs{}", instead(key))]
    NotDynamic { key: String },
    #[error("{key}: {problem}")]
    Invalid { key: &'static str, problem: String },
}

fn instead(key: &str) -> &'static str {
    let is_store = key.contains("ssl.keystore.") || key.contains("ssl.truststore.");
    if is_store { "; replace the store's file, and the broker reads it by itself" } else { "" }
}

pub fn suggestion(nearest: Option<&str>) -> String {
    nearest.map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}

/// The name that `key` most resembles, if any is close enough to be what was meant.
pub fn nearest(key: &str, names: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    // The comparison is quadratic, and keys also come from the network.
    const LONGEST_KEY: usize = 80;
    if key.len() > LONGEST_KEY {
        return None;
    }
    let key = key.to_ascii_lowercase();
    let (distance, name) = names.map(|name| (strsim::osa_distance(&key, name), name)).min()?;
    (distance <= key.len().div_ceil(3)).then_some(name)
}
