//! Settings as they were written: in a file, in the environment and on the command line.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::error::{ConfigError, SettingOrigin, nearest, suggestion};
use super::setting::{ValueType, quote};
use super::{Overrides, foreign, limits, properties, security, table, validate};

/// Far more than any settings file, and little enough to read if the path names something else.
const LARGEST_FILE: u64 = 1 << 20;

/// The last value of each key, with where it came from.
#[derive(Default)]
pub struct Given(BTreeMap<String, (String, SettingOrigin)>);

impl Given {
    pub fn without_a_file() -> Self {
        let mut given = Self::default();
        for (key, value) in table::WITHOUT_A_FILE {
            given.set(key, value, SettingOrigin::Default);
        }
        given
    }

    pub fn from_file(path: &Path) -> Result<Self, ConfigError> {
        let text = read(path).map_err(|reason| ConfigError::Unreadable { path: path.to_owned(), reason })?;
        let at = |line| SettingOrigin::File { path: path.to_owned(), line };
        let properties = properties::parse(&text)
            .map_err(|error| ConfigError::Syntax { origin: at(error.line), problem: error.problem.into() })?;
        let mut given = Self::default();
        for property in properties {
            given.set(&property.key, &property.value, at(property.line));
        }
        Ok(given)
    }

    pub fn set(&mut self, key: &str, value: &str, origin: SettingOrigin) {
        self.0.insert(key.to_owned(), (value.trim().to_owned(), origin));
    }

    pub fn add_override(&mut self, argument: &str) -> Result<(), ConfigError> {
        let (key, value) = argument.split_once('=').ok_or_else(|| ConfigError::Syntax {
            origin: SettingOrigin::Override,
            problem: format!("{} is not of the form KEY=VALUE", quote(argument)),
        })?;
        self.set(key.trim(), value, SettingOrigin::Override);
        Ok(())
    }

    /// Checks each setting alone. Returns those that Millrace reads, and warnings about the rest.
    pub fn check(&self) -> Result<(Overrides, Vec<String>), ConfigError> {
        let (mut settings, mut warnings, mut inert) = (Overrides::new(), Vec::new(), Vec::new());
        for (key, (value, origin)) in &self.0 {
            let for_one_listener =
                security::per_listener(key).or(limits::for_listener(key).map(|(_, setting)| setting));
            if let Some(setting) = table::broker_setting(key).or(for_one_listener) {
                validate::check(setting, value).map_err(|problem| self.error(key, problem))?;
                if setting.kind != ValueType::Password
                    && (value.starts_with(['"', '\'']) || value.contains(" #"))
                {
                    let problem = format!("quotes and comments are part of the value, {}", quote(value));
                    warnings.push(self.error(key, problem).to_string());
                }
                settings.insert(key.clone(), value.clone());
            } else if let Some(advice) = foreign::unsupported(key, value) {
                // The value stays out of the message: it may be a password.
                return Err(self.error(key, advice));
            } else if foreign::is_known(key) {
                inert.push(key.escape_debug().to_string());
            } else if security::CHECKED_ONLY.contains(&key.as_str()) {
                continue;
            } else if security::is_asked_for(key, value) {
                return Err(self.error(key, security::refusal(key)));
            } else {
                warnings.push(format!("{origin}: {} is not a broker setting{}", quote(key), hint(key)));
            }
        }
        if !inert.is_empty() {
            warnings.push(format!("these Kafka settings have no effect in Millrace: {}", inert.join(", ")));
        }
        Ok((settings, warnings))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().map(|(key, (value, _))| (key, value))
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|(value, _)| value.as_str())
    }

    pub fn origin(&self, key: &str) -> SettingOrigin {
        self.0.get(key).map_or(SettingOrigin::Default, |(_, origin)| origin.clone())
    }

    pub fn error(&self, key: &str, problem: impl Into<String>) -> ConfigError {
        ConfigError::Setting { origin: self.origin(key), key: key.to_owned(), problem: problem.into() }
    }
}

fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err("it is over 1 MiB, so it is not a properties file".into());
    }
    Ok(properties::decode(&bytes)?)
}

/// What an unknown key may have meant: a topic setting's broker name, or a near spelling.
fn hint(key: &str) -> String {
    let for_brokers = table::topic_setting(key).and_then(|setting| setting.synonyms.first().copied());
    let known = table::broker_settings().map(|setting| setting.name).chain(foreign::names());
    suggestion(for_brokers.or_else(|| nearest(key, known)))
}
