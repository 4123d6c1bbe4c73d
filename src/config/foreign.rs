//! Kafka's broker settings that Millrace does not read: which are harmless, and which are not.

/// Every broker setting of Kafka 4.4 that is not in the table, one to a line.
const NAMES: &str = include_str!("foreign.txt");

const NO_TLS: &str = "TLS is not supported";
const NO_AUTHENTICATION: &str = "authentication is not supported";
const NO_PLUGINS: &str = "Java plug-ins are not supported";
const DEFAULT_PRINCIPALS: &str =
    "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder";

/// Settings that promise security or durability: the start of the name, the value that promises
/// nothing (as an empty one never does), and what is missing.
pub const UNSUPPORTED: &[(&str, &str, &str)] = &[
    ("ssl.client.auth", "none", NO_TLS),
    ("ssl.", "", NO_TLS),
    ("sasl.", "", NO_AUTHENTICATION),
    ("delegation.token.", "", NO_AUTHENTICATION),
    ("security.inter.broker.protocol", "PLAINTEXT", "only PLAINTEXT is supported"),
    ("security.providers", "", NO_PLUGINS),
    ("principal.builder.class", DEFAULT_PRINCIPALS, NO_PLUGINS),
    ("create.topic.policy.class.name", "", NO_PLUGINS),
    ("alter.config.policy.class.name", "", NO_PLUGINS),
    ("config.providers", "", NO_PLUGINS),
    ("client.quota.callback.class", "", NO_PLUGINS),
    ("remote.log.storage.system.enable", "false", "remote storage is not supported"),
    ("zookeeper.connect", "", "ZooKeeper is not supported"),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    NAMES.lines()
}

pub fn is_known(key: &str) -> bool {
    let key = without_listener(key);
    names().any(|name| name == key)
}

/// What is missing, if ignoring this setting would leave the broker less safe than its operator thinks.
pub fn unsupported(key: &str, value: &str) -> Option<&'static str> {
    let key = without_listener(key);
    let key = key.find(".sasl.").and_then(|mechanism| key.get(mechanism + 1..)).unwrap_or(key);
    let (_, harmless, missing) = UNSUPPORTED.iter().find(|(start, ..)| key.starts_with(start))?;
    let value = value.trim();
    (!value.is_empty() && !value.eq_ignore_ascii_case(harmless)).then_some(missing)
}

/// `listener.name.NAME.key` sets `key` for one listener.
fn without_listener(key: &str) -> &str {
    key.strip_prefix("listener.name.").and_then(|rest| rest.split_once('.')).map_or(key, |(_, key)| key)
}
