//! Kafka's broker settings that Millrace does not read: which are harmless, and which are not.

/// Every broker setting of Kafka 4.4 that is not in the table, one to a line.
const NAMES: &str = include_str!("foreign.txt");

/// The Java property that names a JAAS file.
pub const JAAS_FILE: &str = "java.security.auth.login.config";

const NO_KERBEROS: &str =
    "Kerberos is not supported; use SCRAM-SHA-512 or OAUTHBEARER in sasl.enabled.mechanisms";
const NO_TOKENS: &str =
    "delegation tokens are not supported; use SCRAM-SHA-512 or OAUTHBEARER in sasl.enabled.mechanisms";
const NO_TLS_PLUGINS: &str =
    "Java plug-ins are not supported; use ssl.keystore.location, ssl.enabled.protocols and ssl.cipher.suites";
const NO_SASL_PLUGINS: &str = "Java plug-ins are not supported; use sasl.jaas.config for PLAIN's users, \
     SCRAM, or sasl.oauthbearer.jwks.endpoint.url for tokens";
const NO_POLICIES: &str =
    "Java plug-ins are not supported; use ACLs, which authorizer.class.name switches on";
const USE_VERSIONS: &str =
    "Java's own settings are not read; use ssl.enabled.protocols and ssl.cipher.suites";
const USE_USERS: &str = "an image's users are not read; use sasl.jaas.config for PLAIN's users and this node's \
     own credentials, and millrace.scram.initial.users for SCRAM's";
const DEFAULT_PRINCIPALS: &str =
    "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder";

/// Settings that ask for security or durability which Millrace lacks: the start of the name, the value that asks for
/// nothing, and what to do instead. An empty value also asks for nothing.
#[rustfmt::skip]
const UNSUPPORTED: &[(&str, &str, &str)] = &[
    ("ssl.provider", "", NO_TLS_PLUGINS),
    ("ssl.engine.factory.class", "", NO_TLS_PLUGINS),
    ("sasl.kerberos.", "", NO_KERBEROS),
    ("sasl.client.callback.handler.class", "", NO_SASL_PLUGINS),
    ("sasl.server.callback.handler.class", "", NO_SASL_PLUGINS),
    ("sasl.login.callback.handler.class", "", NO_SASL_PLUGINS),
    ("sasl.login.class", "", NO_SASL_PLUGINS),
    ("sasl.oauthbearer.jwt.", "", NO_SASL_PLUGINS),
    ("sasl.oauthbearer.assertion.", "", "assertions are not supported; use sasl.oauthbearer.client.credentials.client.secret"),
    ("delegation.token.", "", NO_TOKENS),
    ("security.providers", "", NO_TLS_PLUGINS),
    ("principal.builder.class", DEFAULT_PRINCIPALS, "Java plug-ins are not supported; use ssl.principal.mapping.rules or sasl.oauthbearer.sub.claim.name"),
    ("create.topic.policy.class.name", "", NO_POLICIES),
    ("alter.config.policy.class.name", "", NO_POLICIES),
    ("config.providers", "", "config providers are not supported; give each value in the file, or in a KAFKA_* variable"),
    ("client.quota.callback.class", "", "Java plug-ins are not supported; use quotas for users and client ids"),
    ("remote.log.storage.system.enable", "false", "remote storage is not supported; use false, and log.retention.ms for as long as records must be kept"),
    ("zookeeper.connect", "", "ZooKeeper is not supported; use controller.quorum.voters"),
    // What the start scripts of Kafka's images read.
    ("ssl.keystore.filename", "", "use ssl.keystore.location, with the file's whole path"),
    ("ssl.truststore.filename", "", "use ssl.truststore.location, with the file's whole path"),
    ("ssl.keystore.credentials", "", "use ssl.keystore.password, with the password itself"),
    ("ssl.truststore.credentials", "", "use ssl.truststore.password, with the password itself"),
    ("ssl.key.credentials", "", "use ssl.key.password, with the password itself"),
    ("certificate.password", "", "use ssl.keystore.password, ssl.key.password and ssl.truststore.password"),
    ("client.users", "", USE_USERS),
    ("client.passwords", "", USE_USERS),
    ("inter.broker.user", "", USE_USERS),
    ("inter.broker.password", "", USE_USERS),
    ("controller.user", "", USE_USERS),
    ("controller.password", "", USE_USERS),
    // A client's.
    ("sasl.mechanism", "", "use sasl.enabled.mechanisms, sasl.mechanism.inter.broker.protocol or sasl.mechanism.controller.protocol"),
];

/// The same for Java's system properties.
#[rustfmt::skip]
const JAVA_SECURITY: &[(&str, &str, &str)] = &[
    ("java.security.krb5.", "", NO_KERBEROS),
    ("java.security.properties", "", USE_VERSIONS),
    ("jdk.tls.disabledAlgorithms", "", USE_VERSIONS),
    ("jdk.tls.server.protocols", "", USE_VERSIONS),
    ("jdk.tls.server.cipherSuites", "", USE_VERSIONS),
    ("javax.net.ssl.", "", "Java's own stores are not read; use ssl.keystore.location and ssl.truststore.location"),
    ("com.sun.net.ssl.checkRevocation", "false", "revocation lists are not supported; use ACLs that deny those principals"),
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
    names().any(|name| name == bare)
}

/// Whether a system property of Java's would make Kafka safer.
pub fn is_java_security(key: &str) -> bool {
    key == JAAS_FILE || JAVA_SECURITY.iter().any(|(start, ..)| key.starts_with(start))
}

/// What to do instead, if ignoring this setting would leave the broker less safe than its operator thinks.
pub fn unsupported(key: &str, value: &str) -> Option<&'static str> {
    let key = without_listener(key);
    let class = value.trim().strip_prefix(BUILT_IN_PACKAGE).map(|class| class.trim_start_matches("secured."));
    let is_built_in =
        key.starts_with("sasl.") && class.is_some_and(|class| BUILT_IN_CLASSES.contains(&class));
    if is_built_in {
        return None;
    }
    let (_, harmless, advice) =
        UNSUPPORTED.iter().chain(JAVA_SECURITY).find(|(start, ..)| key.starts_with(start))?;
    let value = value.trim();
    (!value.is_empty() && !value.eq_ignore_ascii_case(harmless)).then_some(advice)
}

/// `listener.name.NAME.key` sets `key` for one listener, and a mechanism's name may come before a SASL key.
pub fn without_listener(key: &str) -> &str {
    let key =
        key.strip_prefix("listener.name.").and_then(|rest| rest.split_once('.')).map_or(key, |(_, key)| key);
    key.find(".sasl.").and_then(|mechanism| key.get(mechanism + 1..)).unwrap_or(key)
}
