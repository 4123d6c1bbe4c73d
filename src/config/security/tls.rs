//! The `ssl.*` settings of one listener. Kafka's counterparts are `SslConfigs` and `BrokerSecurityConfigs`, with PEM
//! from KIP-651.

use std::path::PathBuf;

use super::lookup::ListenerLookup;
use crate::config::declare::{list, one_of, optional_text, password, settings, text};
use crate::config::error::ConfigError;
use crate::config::listener::SecurityProtocol;
use crate::config::secret::Secret;
use crate::config::setting::Setting;
use crate::config::value::quote;

const DEFAULT_RULES: &str = "DEFAULT";

settings! {
    pub struct TlsSettings {
        /// A PEM or PKCS#12 file with this node's key and its certificates.
        keystore_location: Option<String> = optional_text("ssl.keystore.location");
        /// PEM, PKCS12 or JKS. Whichever it says, the file's content decides.
        keystore_type: String = text("ssl.keystore.type").default("JKS");
        /// The password of a PKCS#12 key store.
        keystore_password: Option<Secret> = password("ssl.keystore.password");
        /// The key as PEM text, in place of a file.
        keystore_key: Option<Secret> = password("ssl.keystore.key");
        /// The certificates for ssl.keystore.key as PEM text, the key's own first.
        keystore_chain: Option<Secret> = password("ssl.keystore.certificate.chain");
        /// The password of an encrypted PEM key.
        key_password: Option<Secret> = password("ssl.key.password");
        /// A PEM or PKCS#12 file with the certificate authorities for clients and other nodes. Unset, other nodes are
        /// checked against the system's.
        truststore_location: Option<String> = optional_text("ssl.truststore.location");
        /// PEM, PKCS12 or JKS. Whichever it says, the file's content decides.
        truststore_type: String = text("ssl.truststore.type").default("JKS");
        /// The password of a PKCS#12 trust store.
        truststore_password: Option<Secret> = password("ssl.truststore.password");
        /// The certificate authorities as PEM text, in place of a file.
        truststore_certificates: Option<Secret> = password("ssl.truststore.certificates");
        /// Whether clients present a certificate. A SASL_SSL listener uses only the setting with its own prefix.
        pub client_auth: ClientAuth = one_of("ssl.client.auth", &["none", "requested", "required"])
            .default("none")
            .map(|name| ClientAuth::from_name(&name));
        /// How a certificate's subject becomes a user's name.
        principal_rules: Option<String> = optional_text("ssl.principal.mapping.rules").default(DEFAULT_RULES);
        /// The versions of TLS. Those before 1.2 are never used.
        protocols: Vec<String> = list("ssl.enabled.protocols").default("TLSv1.2,TLSv1.3");
        /// The cipher suites, by their Java names. Empty is all that Millrace has.
        cipher_suites: Vec<String> = list("ssl.cipher.suites").default("");
        /// With https, another node's certificate must name the host that was connected to. Empty skips that check.
        verifies_host: bool = one_of("ssl.endpoint.identification.algorithm", &["https", "HTTPS", ""])
            .default("https")
            .map(|algorithm| !algorithm.is_empty());
    }
}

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

impl ClientAuth {
    fn from_name(name: &str) -> Self {
        match name {
            "required" => Self::Required,
            "requested" => Self::Requested,
            _ => Self::None,
        }
    }
}

impl TlsConfig {
    /// For a client that presents no certificate.
    pub fn trusting(trust_store: Option<TlsStore>) -> Self {
        Self {
            key_store: None,
            key_password: None,
            trust_store,
            client_auth: ClientAuth::None,
            principal_rules: DEFAULT_RULES.into(),
            protocols: vec!["TLSv1.2".into(), "TLSv1.3".into()],
            cipher_suites: Vec::new(),
            verifies_host: true,
        }
    }

    pub(super) fn new(lookup: ListenerLookup<'_>) -> Result<Self, ConfigError> {
        let settings = TlsSettings::read(lookup);
        Ok(Self {
            key_store: settings.key_store(lookup)?,
            trust_store: settings.trust_store(lookup)?,
            key_password: settings.key_password,
            client_auth: ClientAuth::None,
            principal_rules: settings.principal_rules.unwrap_or_else(|| DEFAULT_RULES.into()),
            protocols: settings.protocols,
            cipher_suites: settings.cipher_suites,
            verifies_host: settings.verifies_host,
        })
    }

    pub(super) fn for_listener(
        lookup: ListenerLookup<'_>,
        protocol: SecurityProtocol,
    ) -> Result<Self, ConfigError> {
        // As in Kafka (KIP-684), so that one setting can serve an SSL listener beside a SASL_SSL one.
        let is_ignored = protocol.has_sasl() && lookup.own(TlsSettings::client_auth).is_none();
        let client_auth = if is_ignored { ClientAuth::None } else { TlsSettings::read(lookup).client_auth };
        let config = Self { client_auth, ..Self::new(lookup)? };
        if config.key_store.is_none() {
            return Err(lookup
                .missing(TlsSettings::keystore_location, "for its key, unless ssl.keystore.key has that"));
        }
        if config.trust_store.is_none() && client_auth != ClientAuth::None {
            return Err(lookup.missing(TlsSettings::truststore_location, "to check clients' certificates"));
        }
        Ok(config)
    }
}

impl TlsSettings {
    fn key_store(&self, lookup: ListenerLookup<'_>) -> Result<Option<TlsStore>, ConfigError> {
        let inline = match (&self.keystore_key, &self.keystore_chain) {
            (Some(key), Some(chain)) => Some(format!("{}\n{}", key.reveal(), chain.reveal()).as_str().into()),
            (Some(_), None) => return Err(lookup.missing(Self::keystore_chain, "beside ssl.keystore.key")),
            (None, Some(_)) => {
                return Err(lookup.missing(Self::keystore_key, "beside ssl.keystore.certificate.chain"));
            }
            (None, None) => None,
        };
        check_store_type(&self.keystore_type)
            .map_err(|problem| lookup.error(Self::keystore_type, problem))?;
        let file = file_store(self.keystore_location.as_deref(), self.keystore_password.clone());
        choose_store(lookup, (Self::keystore_location, file), (Self::keystore_key, inline))
    }

    fn trust_store(&self, lookup: ListenerLookup<'_>) -> Result<Option<TlsStore>, ConfigError> {
        check_store_type(&self.truststore_type)
            .map_err(|problem| lookup.error(Self::truststore_type, problem))?;
        let file = file_store(self.truststore_location.as_deref(), self.truststore_password.clone());
        let inline = self.truststore_certificates.clone();
        choose_store(lookup, (Self::truststore_location, file), (Self::truststore_certificates, inline))
    }
}

/// Checked only where a store is used, since a file may name a type for listeners that this node lacks.
fn check_store_type(name: &str) -> Result<(), String> {
    if ["", "PEM", "PKCS12", "JKS"].iter().any(|known| known.eq_ignore_ascii_case(name)) {
        return Ok(());
    }
    Err(format!("{} is not allowed; use PEM or PKCS12", quote(name)))
}

fn file_store(path: Option<&str>, password: Option<Secret>) -> Option<TlsStore> {
    Some(TlsStore::File { path: path?.into(), password })
}

/// Of a file and inline PEM text, the one that is set for this listener alone wins.
fn choose_store(
    lookup: ListenerLookup<'_>,
    (file_setting, file): (&Setting, Option<TlsStore>),
    (inline_setting, inline): (&Setting, Option<Secret>),
) -> Result<Option<TlsStore>, ConfigError> {
    match (file, inline.map(TlsStore::Pem)) {
        (Some(file), Some(inline)) => match (lookup.own(file_setting), lookup.own(inline_setting)) {
            (Some(_), None) => Ok(Some(file)),
            (None, Some(_)) => Ok(Some(inline)),
            _ => Err(lookup
                .error(file_setting, format!("{} is set too; keep one of the two", inline_setting.name))),
        },
        (file, inline) => Ok(file.or(inline)),
    }
}
