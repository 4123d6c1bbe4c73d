//! Tells when a key that Millrace does not know was meant to secure something.

use super::table::{PER_LISTENER, PER_NODE};
use crate::config::error::{nearest, suggestion};
use crate::config::foreign;

/// A key is about security if one of its words starts with one of these.
#[rustfmt::skip]
const STEMS: &[&str] = &[
    "acl", "auth", "cert", "cipher", "credential", "encrypt", "everyone", "jaas", "kerberos", "keystore", "keytab",
    "krb5", "ldap", "mtls", "oauth", "password", "principal", "rbac", "sasl", "scram", "secret", "secur", "ssl",
    "superuser", "tls", "truststore", "user",
];

/// A setting is about security if its value contains one of these.
const MARKS: &[&str] = &["SSL", "SASL", "Authorizer", "LoginModule"];

/// Security settings outside the tables for TLS and SASL. A misspelling of one must not be ignored.
const OTHER_SECURITY_SETTINGS: &[&str] = &[
    "allow.everyone.if.no.acl.found",
    "alter.config.policy.class.name",
    "authorizer.class.name",
    "create.topic.policy.class.name",
    "listener.security.protocol.map",
    "principal.builder.class",
    "security.inter.broker.protocol",
    "super.users",
];

/// Parts of the keys that secure what Millrace does not have: ZooKeeper, and the clients of Java's reporters.
const FOR_OTHERS: &[&str] = &["zookeeper.", "password.encoder.", ".reporter.", "confluent.license."];

const GENERAL_ADVICE: &str =
    "; use listeners and ssl.* for TLS, sasl.* for authentication, or authorizer.class.name for ACLs";

/// Whether a key, known or not, is about security and has a value that asks for some.
pub fn is_asked_for(key: &str, value: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let has_stem = |word: &str| STEMS.iter().any(|stem| word.starts_with(stem));
    let is_about_security = key.split(|c: char| !c.is_ascii_alphanumeric()).any(has_stem)
        || MARKS.iter().any(|mark| value.contains(mark))
        || misspelt(&key).is_some();
    // Where a key allows something, it is "false" that asks for security.
    let nothing: &[&str] =
        if key.contains("allow") { &["", "true", "yes"] } else { &["", "false", "no", "none", "plaintext"] };
    is_about_security
        && !nothing.iter().any(|harmless| harmless.eq_ignore_ascii_case(value))
        && !FOR_OTHERS.iter().any(|part| key.contains(part))
}

/// What to say of an unknown key that asks for security.
pub fn unknown_key_message(key: &str) -> String {
    let spelt = key.to_ascii_lowercase().replace(['_', '-'], ".");
    let bare = foreign::without_listener(spelt.trim_start_matches("kafka.").trim_start_matches("cfg."));
    let meant = misspelt(bare).or_else(|| nearest(bare, names().chain(["listeners"])));
    let advice = if meant.is_some() { suggestion(meant) } else { GENERAL_ADVICE.into() };
    format!("it asks for security, but is not a broker setting{advice}")
}

fn names() -> impl Iterator<Item = &'static str> {
    PER_LISTENER
        .iter()
        .chain(PER_NODE)
        .copied()
        .flatten()
        .map(|setting| setting.name)
        .chain(OTHER_SECURITY_SETTINGS.iter().copied())
}

/// The security setting that `key` is a likely misspelling of.
fn misspelt(key: &str) -> Option<&'static str> {
    let key = foreign::without_listener(key);
    nearest(key, names()).filter(|name| strsim::osa_distance(key, name) <= 2 + name.len() / 8)
}
