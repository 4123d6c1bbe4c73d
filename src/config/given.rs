//! Settings as they were written: in a file, in the environment and on the command line.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::error::{ConfigError, Origin, nearest, suggestion};
use super::setting::{Kind, quote};
use super::{Overrides, foreign, limits, properties, security, table, validate};

/// Far more than any settings file, and little enough to read if the path names something else.
const LARGEST_FILE: u64 = 1 << 20;

/// After `KAFKA_`, the variables that Kafka's scripts and images read for themselves.
const LAUNCHER_VARIABLES: &[&str] = &["DEBUG", "HOME", "LOG", "OPTS", "URL", "USER", "VERSION"];
const LAUNCHER_PREFIXES: &[&str] = &["JMX_", "LOG4J_", "TOOLS_"];

/// The last value of each key, with where it came from.
#[derive(Default)]
pub struct Given(BTreeMap<String, (String, Origin)>);

impl Given {
    pub fn without_a_file() -> Self {
        let mut given = Self::default();
        for (key, value) in table::WITHOUT_A_FILE {
            given.set(key, value, Origin::Default);
        }
        given
    }

    pub fn from_file(path: &Path) -> Result<Self, ConfigError> {
        let text = read(path).map_err(|reason| ConfigError::Unreadable { path: path.to_owned(), reason })?;
        let at = |line| Origin::File { path: path.to_owned(), line };
        let properties = properties::parse(&text)
            .map_err(|error| ConfigError::Syntax { origin: at(error.line), problem: error.problem.into() })?;
        let mut given = Self::default();
        for property in properties {
            given.set(&property.key, &property.value, at(property.line));
        }
        Ok(given)
    }

    pub fn set(&mut self, key: &str, value: &str, origin: Origin) {
        self.0.insert(key.to_owned(), (value.trim().to_owned(), origin));
    }

    pub fn add_environment(&mut self, variables: impl IntoIterator<Item = (String, String)>) {
        // Sorted, so that KAFKA_CLUSTER_ID wins over CLUSTER_ID however the two were exported.
        for (name, value) in BTreeMap::from_iter(variables) {
            if let Some(key) = key_of_variable(&name) {
                self.set(&key, &value, Origin::Variable(name));
            }
        }
    }

    pub fn add_override(&mut self, argument: &str) -> Result<(), ConfigError> {
        let (key, value) = argument.split_once('=').ok_or_else(|| ConfigError::Syntax {
            origin: Origin::Override,
            problem: format!("{} is not of the form KEY=VALUE", quote(argument)),
        })?;
        self.set(key.trim(), value, Origin::Override);
        Ok(())
    }

    /// Checks each setting alone. Returns those that Millrace reads, and warnings about the rest.
    pub fn check(&self) -> Result<(Overrides, Vec<String>), ConfigError> {
        let (mut settings, mut warnings, mut inert) = (Overrides::new(), Vec::new(), Vec::new());
        for (key, (value, origin)) in &self.0 {
            let for_one_listener =
                security::for_one_listener(key).or(limits::for_listener(key)).map(|(_, setting)| setting);
            if let Some(setting) = table::broker_setting(key).or(for_one_listener) {
                validate::check(setting, value).map_err(|problem| self.error(key, problem))?;
                if setting.kind != Kind::Password && (value.starts_with(['"', '\'']) || value.contains(" #"))
                {
                    let problem = format!("quotes and comments are part of the value, {}", quote(value));
                    warnings.push(self.error(key, problem).to_string());
                }
                settings.insert(key.clone(), value.clone());
            } else if let Some(missing) = foreign::unsupported(key, value) {
                // The value stays out of the message: it may be a password.
                return Err(self.error(key, format!("{missing}; remove this setting to run without it")));
            } else if foreign::is_known(key) {
                inert.push(key.escape_debug().to_string());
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

    pub fn origin(&self, key: &str) -> Origin {
        self.0.get(key).map_or(Origin::Default, |(_, origin)| origin.clone())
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

/// In container images `KAFKA_A_B__C___D` sets `a.b_c-d`.
fn key_of_variable(name: &str) -> Option<String> {
    if name == "CLUSTER_ID" {
        return Some("cluster.id".into());
    }
    let name = name.strip_prefix("KAFKA_")?;
    let key = name.to_ascii_lowercase().replace('_', ".").replace("...", "-").replace("..", "_");
    let known = table::broker_setting(&key).is_some() || foreign::is_known(&key);
    (known || !(is_for_launcher(name) || is_from_kubernetes(name))).then_some(key)
}

fn is_for_launcher(name: &str) -> bool {
    LAUNCHER_VARIABLES.contains(&name)
        || LAUNCHER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("_OPTS")
}

/// A service called `kafka` or `kafka-x` gives each pod `KAFKA_PORT`, `KAFKA_X_SERVICE_HOST` and so on.
fn is_from_kubernetes(name: &str) -> bool {
    name.ends_with("SERVICE_HOST") || name.split('_').any(|word| word == "PORT")
}
