//! Settings as they were written: in a file, in the environment and on the command line.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::error::{ConfigError, SettingOrigin};
use super::properties;
use super::setting::Setting;
use super::value::quote;
use crate::text;

/// Far more than any settings file, and little enough to read if the path names something else.
const LARGEST_FILE: u64 = 1 << 20;

/// The last value of each key, with where it came from.
#[derive(Default)]
pub struct Given(BTreeMap<String, (String, SettingOrigin)>);

impl Given {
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

    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().map(|(key, (value, _))| (key, value))
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|(value, _)| value.as_str())
    }

    pub fn origin(&self, key: &str) -> SettingOrigin {
        self.0.get(key).map_or(SettingOrigin::Default, |(_, origin)| origin.clone())
    }

    pub fn error(&self, setting: &Setting, problem: impl Into<String>) -> ConfigError {
        self.error_at(setting.name, problem)
    }

    /// For a key as it was written, which may have a listener's prefix or be unknown.
    pub fn error_at(&self, key: &str, problem: impl Into<String>) -> ConfigError {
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
    Ok(text::decode(&bytes).into_owned())
}
