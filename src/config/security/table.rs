//! The settings for TLS and logins.

use crate::config::setting::Setting;
use crate::config::setting::ValueType::{self, Boolean, Int, List, Long, OneOf, Password, Text};

const POSITIVE: ValueType = Int(1, i32::MAX);
const NOT_NEGATIVE: ValueType = Int(0, i32::MAX);

const fn key(name: &'static str, kind: ValueType, doc: &'static str) -> Setting {
    Setting::new(name, kind, doc)
}

/// `listener.name.NAME.` before one of these sets it for one listener.
#[rustfmt::skip]
pub const PER_LISTENER: &[Setting] = &[
    key("ssl.keystore.location", Text, "A PEM or PKCS#12 file with this node's key and its certificates."),
    key("ssl.keystore.type", Text, "PEM, PKCS12 or JKS. Whichever it says, the file's content decides.").default("JKS"),
    key("ssl.keystore.password", Password, "The password of a PKCS#12 key store."),
    key("ssl.keystore.key", Password, "The key as PEM text, in place of a file."),
    key("ssl.keystore.certificate.chain", Password, "That key's certificates as PEM text, its own first."),
    key("ssl.key.password", Password, "The password of an encrypted PEM key."),
    key("ssl.truststore.location", Text, "A PEM or PKCS#12 file with the authorities that sign clients and other nodes. Unset, other nodes are checked against the system's."),
    key("ssl.truststore.type", Text, "PEM, PKCS12 or JKS. Whichever it says, the file's content decides.").default("JKS"),
    key("ssl.truststore.password", Password, "The password of a PKCS#12 trust store."),
    key("ssl.truststore.certificates", Password, "The authorities as PEM text, in place of a file."),
    key("ssl.client.auth", OneOf(&["none", "requested", "required"]), "Whether clients show a certificate. A SASL_SSL listener heeds only its own prefixed setting.").default("none"),
    key("ssl.principal.mapping.rules", Text, "How a certificate's subject becomes a user's name.").default("DEFAULT"),
    key("ssl.enabled.protocols", List, "The versions of TLS. Those before 1.2 are never used.").default("TLSv1.2,TLSv1.3"),
    key("ssl.cipher.suites", List, "The cipher suites, by their Java names. Empty is all that Millrace has.").default(""),
    key("ssl.endpoint.identification.algorithm", OneOf(&["https", "HTTPS", ""]), "With https, another node's certificate must name the host that was dialled. Empty skips that check.").default("https"),
    key("sasl.enabled.mechanisms", List, "Any of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER. A SASL listener needs at least one."),
    key("sasl.jaas.config", Password, "PLAIN's users, and the name and password that this node logs in to others with."),
    key("sasl.server.max.receive.size", POSITIVE, "The largest request before a login.").default("524288"),
    key("connections.max.reauth.ms", Long(0, i64::MAX), "How long a SASL login lasts before the client must repeat it. 0 is for ever, or until its token expires.").default("0"),
    key("connection.failed.authentication.delay.ms", NOT_NEGATIVE, "How long a failed SASL login waits for its answer.").default("100"),
    key("millrace.login.timeout.ms", POSITIVE, "The time that a new connection has for its TLS handshake and its login together.").default("10000"),
    key("sasl.oauthbearer.jwks.endpoint.url", Text, "Where the keys that sign tokens are: a file:, http: or https: URL."),
    key("sasl.oauthbearer.jwks.endpoint.refresh.ms", Long(1, i64::MAX), "How often those keys are read again.").default("3600000"),
    key("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", POSITIVE, "The pause after a failure to read them. It doubles each time.").default("100"),
    key("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", POSITIVE, "The longest such pause, and the least time between readings that an unknown key prompts.").default("10000"),
    key("sasl.oauthbearer.expected.audience", List, "A token's aud must have one of these.").default(""),
    key("sasl.oauthbearer.expected.issuer", Text, "A token's iss must be this."),
    key("sasl.oauthbearer.allow.unverified.audience", Boolean, "Whether the expected audience may be left unset.").default("false"),
    key("sasl.oauthbearer.allow.unverified.issuer", Boolean, "Whether the expected issuer may be left unset.").default("false"),
    key("sasl.oauthbearer.sub.claim.name", Text, "The claim that holds the user's name.").default("sub"),
    key("sasl.oauthbearer.clock.skew.seconds", NOT_NEGATIVE, "How far the issuer's clock may be from this node's.").default("30"),
    key("sasl.oauthbearer.token.endpoint.url", Text, "Where this node gets its own token: a file: URL, or an http: or https: one that grants client credentials."),
    key("sasl.oauthbearer.client.credentials.client.id", Text, "This node's id at that endpoint. Unset, it is clientId in sasl.jaas.config."),
    key("sasl.oauthbearer.client.credentials.client.secret", Password, "Its secret. Unset, it is clientSecret in sasl.jaas.config."),
    key("sasl.oauthbearer.scope", Text, "The scope that it asks for. Unset, it is scope in sasl.jaas.config."),
];

#[rustfmt::skip]
pub const PER_NODE: &[Setting] = &[
    key("security.inter.broker.protocol", Text, "Names the inter-broker listener by its protocol, in place of inter.broker.listener.name."),
    key("sasl.mechanism.inter.broker.protocol", Text, "The mechanism that this broker logs in to other brokers with."),
    key("sasl.mechanism.controller.protocol", Text, "The mechanism that this node logs in to controllers with."),
    key("millrace.scram.initial.users", Password, "The SCRAM users that a new cluster starts with, as SCRAM-SHA-256=[name=NAME,password=PASSWORD], with commas between."),
    key("millrace.ssl.reload.interval.ms", POSITIVE, "How often key and trust stores are checked for a renewal.").default("5000"),
];
