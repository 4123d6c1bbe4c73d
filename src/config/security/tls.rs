//! The `ssl.*` settings of one listener.

use std::path::PathBuf;

use super::Secret;
use super::lookup::Lookup;
use crate::config::error::ConfigError;
use crate::config::listener::SecurityProtocol;
use crate::config::setting::quote;

#[derive(Debug, Clone)]
pub struct TlsConfig {
    pub key_store: Option<TlsStore>,
    pub key_password: Option<Secret>,
    /// `None` trusts the system's authorities to vouch for a server, and nobody to vouch for a client.
    pub trust_store: Option<TlsStore>,
    pub client_auth: ClientAuth,
    pub principal_rules: String,
    pub protocols: Vec<String>,
    /// Empty is all.
    pub cipher_suites: Vec<String>,
    pub verifies_host: bool,
}

#[derive(Debug, Clone)]
pub enum TlsStore {
    File { path: PathBuf, password: Option<Secret> },
    Pem(Secret),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClientAuth {
    None,
    Requested,
    Required,
}

impl TlsConfig {
    /// For a client that shows no certificate.
    pub fn trusting(trust_store: Option<TlsStore>) -> Self {
        Self {
            key_store: None,
            key_password: None,
            trust_store,
            client_auth: ClientAuth::None,
            principal_rules: "DEFAULT".into(),
            protocols: vec!["TLSv1.2".into(), "TLSv1.3".into()],
            cipher_suites: Vec::new(),
            verifies_host: true,
        }
    }

    pub(super) fn new(lookup: Lookup<'_>) -> Result<Self, ConfigError> {
        let trusted = lookup.secret("ssl.truststore.certificates");
        Ok(Self {
            key_store: store(lookup, "ssl.keystore", "ssl.keystore.key", inline_key(lookup)?)?,
            key_password: lookup.secret("ssl.key.password"),
            trust_store: store(lookup, "ssl.truststore", "ssl.truststore.certificates", trusted)?,
            client_auth: ClientAuth::None,
            principal_rules: lookup.text("ssl.principal.mapping.rules").unwrap_or("DEFAULT").into(),
            protocols: lookup.list("ssl.enabled.protocols"),
            cipher_suites: lookup.list("ssl.cipher.suites"),
            verifies_host: lookup.text("ssl.endpoint.identification.algorithm").is_some(),
        })
    }

    pub(super) fn for_listener(lookup: Lookup<'_>, protocol: SecurityProtocol) -> Result<Self, ConfigError> {
        let client_auth = match lookup.get("ssl.client.auth").text() {
            // As in Kafka, so that one setting can serve an SSL listener beside a SASL_SSL one.
            _ if protocol.has_sasl() && lookup.own("ssl.client.auth").is_none() => ClientAuth::None,
            "required" => ClientAuth::Required,
            "requested" => ClientAuth::Requested,
            _ => ClientAuth::None,
        };
        let config = Self { client_auth, ..Self::new(lookup)? };
        if config.key_store.is_none() {
            return Err(
                lookup.missing("ssl.keystore.location", "for its key, unless ssl.keystore.key has that")
            );
        }
        if config.trust_store.is_none() && client_auth != ClientAuth::None {
            return Err(lookup.missing("ssl.truststore.location", "to check clients' certificates"));
        }
        Ok(config)
    }
}

fn inline_key(lookup: Lookup<'_>) -> Result<Option<Secret>, ConfigError> {
    const KEY: &str = "ssl.keystore.key";
    const CHAIN: &str = "ssl.keystore.certificate.chain";
    match (lookup.text(KEY), lookup.text(CHAIN)) {
        (Some(key), Some(chain)) => Ok(Some(Secret(format!("{key}\n{chain}")))),
        (Some(_), None) => Err(lookup.missing(CHAIN, "beside ssl.keystore.key")),
        (None, Some(_)) => Err(lookup.missing(KEY, "beside ssl.keystore.certificate.chain")),
        (None, None) => Ok(None),
    }
}

/// Of a file and inline text, the one that is set for this listener alone wins.
fn store(
    lookup: Lookup<'_>,
    prefix: &str,
    inline_key: &str,
    inline: Option<Secret>,
) -> Result<Option<TlsStore>, ConfigError> {
    let [location, kind, password] = ["location", "type", "password"].map(|it| format!("{prefix}.{it}"));
    let is_known = |kind: &str| ["PEM", "PKCS12", "JKS"].iter().any(|known| known.eq_ignore_ascii_case(kind));
    if let Some(unknown) = lookup.text(&kind).filter(|kind| !is_known(kind)) {
        return Err(lookup.error(&kind, format!("{} is not allowed; use PEM or PKCS12", quote(unknown))));
    }
    let file = lookup
        .text(&location)
        .map(|path| TlsStore::File { path: path.into(), password: lookup.secret(&password) });
    match (file, inline.map(TlsStore::Pem)) {
        (Some(file), Some(inline)) => match (lookup.own(&location), lookup.own(inline_key)) {
            (Some(_), None) => Ok(Some(file)),
            (None, Some(_)) => Ok(Some(inline)),
            _ => Err(lookup.error(&location, format!("{inline_key} is set too; keep one of the two"))),
        },
        (file, inline) => Ok(file.or(inline)),
    }
}
