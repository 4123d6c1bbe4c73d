//! Kafka's broker settings that Millrace does not read: which are harmless, and which are not.

/// Every broker setting of Kafka 4.4 that is not in the table, one to a line.
const NAMES: &str = include_str!("foreign.txt");

const NO_KERBEROS: &str = "Kerberos is not supported";
const NO_SUCH_SETTING: &str = "this setting of TLS or SASL is not supported";
const NO_PLUGINS: &str = "Java plug-ins are not supported";
const DEFAULT_PRINCIPALS: &str =
    "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder";

/// Settings that promise security or durability: the start of the name, the value that promises
/// nothing (as an empty one never does), and what is missing.
pub const UNSUPPORTED: &[(&str, &str, &str)] = &[
    ("ssl.provider", "", NO_PLUGINS),
    ("ssl.engine.factory.class", "", NO_PLUGINS),
    ("ssl.", "", NO_SUCH_SETTING),
    ("sasl.kerberos.", "", NO_KERBEROS),
    ("sasl.client.callback.handler.class", "", NO_PLUGINS),
    ("sasl.server.callback.handler.class", "", NO_PLUGINS),
    ("sasl.login.callback.handler.class", "", NO_PLUGINS),
    ("sasl.login.class", "", NO_PLUGINS),
    ("sasl.oauthbearer.jwt.", "", NO_PLUGINS),
    ("sasl.", "", NO_SUCH_SETTING),
    ("delegation.token.", "", "delegation tokens are not supported"),
    ("security.providers", "", NO_PLUGINS),
    ("principal.builder.class", DEFAULT_PRINCIPALS, NO_PLUGINS),
    ("create.topic.policy.class.name", "", NO_PLUGINS),
    ("alter.config.policy.class.name", "", NO_PLUGINS),
    ("config.providers", "", NO_PLUGINS),
    ("client.quota.callback.class", "", NO_PLUGINS),
    ("remote.log.storage.system.enable", "false", "remote storage is not supported"),
    ("zookeeper.connect", "", "ZooKeeper is not supported"),
];

/// The starts of settings that only tune Java's own machinery, and so promise nothing.
const JAVA_TUNING: &[&str] = &[
    "ssl.protocol",
    "ssl.keymanager.algorithm",
    "ssl.trustmanager.algorithm",
    "ssl.secure.random.implementation",
    "ssl.allow.",
    "sasl.login.connect.",
    "sasl.login.read.",
    "sasl.login.refresh.",
    "sasl.login.retry.",
    "sasl.oauthbearer.scope.claim.name",
];

/// Kafka's own classes for OAUTHBEARER, whose work Millrace does without being told to.
const BUILT_IN_PACKAGE: &str = "org.apache.kafka.common.security.oauthbearer.";
const BUILT_IN_CLASSES: &[&str] = &[
    "OAuthBearerValidatorCallbackHandler",
    "OAuthBearerLoginCallbackHandler",
    "BrokerJwtValidator",
    "DefaultJwtValidator",
    "ClientCredentialsJwtRetriever",
    "DefaultJwtRetriever",
    "FileJwtRetriever",
];

pub fn names() -> impl Iterator<Item = &'static str> {
    NAMES.lines()
}

pub fn is_known(key: &str) -> bool {
    let bare = without_listener(key);
    names().any(|name| name == bare) || super::security::for_one_listener(key).is_some()
}

/// What is missing, if ignoring this setting would leave the broker less safe than its operator thinks.
pub fn unsupported(key: &str, value: &str) -> Option<&'static str> {
    let key = without_listener(key);
    let class = value.trim().strip_prefix(BUILT_IN_PACKAGE).map(|it| it.trim_start_matches("secured."));
    let is_built_in =
        key.starts_with("sasl.") && class.is_some_and(|class| BUILT_IN_CLASSES.contains(&class));
    if is_built_in || JAVA_TUNING.iter().any(|start| key.starts_with(start)) {
        return None;
    }
    let (_, harmless, missing) = UNSUPPORTED.iter().find(|(start, ..)| key.starts_with(start))?;
    let value = value.trim();
    (!value.is_empty() && !value.eq_ignore_ascii_case(harmless)).then_some(missing)
}

/// `listener.name.NAME.key` sets `key` for one listener, and a mechanism's name may come before a SASL key.
fn without_listener(key: &str) -> &str {
    let key =
        key.strip_prefix("listener.name.").and_then(|rest| rest.split_once('.')).map_or(key, |(_, key)| key);
    key.find(".sasl.").and_then(|mechanism| key.get(mechanism + 1..)).unwrap_or(key)
}
