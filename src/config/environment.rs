//! The variables of Kafka's container images, as settings.

use std::collections::BTreeMap;

use super::error::{ConfigError, SettingOrigin};
use super::given::Given;
use super::{foreign, security, table};

const PREFIX: &str = "KAFKA_";
/// Bitnami's. These win, since the others may be no more than an image's defaults.
const BITNAMI_PREFIX: &str = "KAFKA_CFG_";

/// Variables that are not named after their settings.
const ALIASES: &[(&str, &str)] = &[
    ("ALLOW_PLAINTEXT_LISTENER", security::ALLOW_PLAINTEXT),
    ("CLUSTER_ID", "cluster.id"),
    ("KAFKA_TLS_CLIENT_AUTH", "ssl.client.auth"),
    ("KAFKA_TLS_TRUSTSTORE_FILE", "ssl.truststore.location"),
];

/// After `KAFKA_`, the variables that Kafka's scripts and images read for themselves.
const LAUNCHER_VARIABLES: &[&str] = &["DEBUG", "HOME", "LOG", "OPTS", "TLS_TYPE", "URL", "USER", "VERSION"];
const LAUNCHER_PREFIXES: &[&str] = &["DAEMON_", "JMX_", "LOG4J_", "TOOLS_"];

/// Besides `KAFKA_*_OPTS`, what Kafka's scripts or Java take options from.
const JAVA_VARIABLES: &[&str] = &["EXTRA_ARGS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"];

impl Given {
    pub fn add_environment(
        &mut self,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<(), ConfigError> {
        // Sorted, so that KAFKA_CLUSTER_ID wins over CLUSTER_ID however the two were exported.
        let variables = BTreeMap::from_iter(variables);
        if variables.contains_key("KAFKA_CFG_LISTENERS") && self.value("ssl.client.auth").is_none() {
            // Bitnami's image asks for clients' certificates unless it is told not to.
            self.set("ssl.client.auth", "required", SettingOrigin::Default);
        }
        let (bitnami, others): (Vec<_>, Vec<_>) =
            variables.iter().partition(|(name, _)| name.starts_with(BITNAMI_PREFIX));
        for (name, value) in others.into_iter().chain(bitnami) {
            if let Some(key) = key_of_variable(name, value) {
                self.check_nothing_is_overruled(&key, name, value)?;
                self.set(&key, value, SettingOrigin::Variable(name.clone()));
            } else if has_java_options(name) {
                for (key, value) in java_properties(value).filter(|(key, _)| foreign::is_java_security(key)) {
                    self.set(key, value, SettingOrigin::Variable(name.clone()));
                }
            }
        }
        Ok(())
    }

    /// Refuses two variables that disagree on a security setting: their author cannot know which would win.
    fn check_nothing_is_overruled(&self, key: &str, name: &str, value: &str) -> Result<(), ConfigError> {
        let is_lost = |earlier: &str| earlier != value.trim() && security::is_asked_for(key, earlier);
        if matches!(self.origin(key), SettingOrigin::Variable(_)) && self.value(key).is_some_and(is_lost) {
            let problem = format!("{} says otherwise; give both the same value", name.escape_debug());
            return Err(self.error_at(key, problem));
        }
        Ok(())
    }
}

/// In container images `KAFKA_A_B__C___D` sets `a.b_c-d`.
fn key_of_variable(name: &str, value: &str) -> Option<String> {
    if let Some((_, key)) = ALIASES.iter().find(|(alias, _)| *alias == name) {
        return Some((*key).into());
    }
    let name = name.strip_prefix(BITNAMI_PREFIX).or(name.strip_prefix(PREFIX))?;
    let key = name.to_ascii_lowercase().replace('_', ".").replace("...", "-").replace("..", "_");
    let is_read = |key: &String| table::broker_setting(key).or(security::per_listener(key)).is_some();
    // As in Bitnami's image, the listeners that are named after protocols need no second underscore.
    let joined = key.replacen("name.sasl.ssl.", "name.sasl_ssl.", 1);
    let joined = joined.replacen("name.sasl.plaintext.", "name.sasl_plaintext.", 1);
    if is_read(&key) {
        Some(key)
    } else if table::is_known_elsewhere(&joined) {
        Some(joined)
    } else {
        (!is_for_launcher(name) && !is_from_kubernetes(name, value)).then_some(key)
    }
}

fn is_for_launcher(name: &str) -> bool {
    LAUNCHER_VARIABLES.contains(&name)
        || LAUNCHER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("_OPTS")
}

/// A service called `kafka-x` gives each pod `KAFKA_X_SERVICE_HOST`, `KAFKA_X_SERVICE_PORT_NAME`,
/// `KAFKA_X_PORT=tcp://...` and `KAFKA_X_PORT_9092_TCP_ADDR`, among others.
fn is_from_kubernetes(name: &str, value: &str) -> bool {
    let words: Vec<_> = name.split('_').collect();
    let is_generated = |pair: &[&str]| match pair {
        ["SERVICE", "HOST" | "PORT"] => true,
        ["PORT", number] => number.parse::<u16>().is_ok(),
        _ => false,
    };
    words.windows(2).any(is_generated) || (name.ends_with("PORT") && value.contains("://"))
}

/// Those for JMX guard a port that Millrace does not have.
fn has_java_options(name: &str) -> bool {
    JAVA_VARIABLES.contains(&name)
        || (name.starts_with(PREFIX) && name.ends_with("_OPTS") && !name.starts_with("KAFKA_JMX_"))
}

/// Each `-Dkey=value`.
fn java_properties(options: &str) -> impl Iterator<Item = (&str, &str)> {
    let options = options.split_whitespace().map(|option| option.trim_matches(['"', '\'']));
    options.filter_map(|option| option.strip_prefix("-D")?.split_once('='))
}
