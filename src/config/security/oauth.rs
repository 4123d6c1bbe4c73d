//! The `sasl.oauthbearer.*` settings of one listener (KIP-768). Kafka's counterpart is `SaslConfigs`.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::jaas::JaasOptions;
use super::lookup::ListenerLookup;
use super::tls::{TlsConfig, TlsStore};
use crate::config::declare::{SECOND, boolean, int, list, long, optional_text, password, settings, text};
use crate::config::endpoint::Endpoint;
use crate::config::error::ConfigError;
use crate::config::secret::Secret;
use crate::config::setting::Setting;

settings! {
    /// For validating clients' tokens.
    pub struct OAuthSettings {
        /// Where the keys that sign tokens are: a file:, http: or https: URL.
        jwks_url: Option<String> = optional_text("sasl.oauthbearer.jwks.endpoint.url");
        /// How often the signing keys are read again.
        refresh_interval: Duration = long("sasl.oauthbearer.jwks.endpoint.refresh.ms", 1).default("3600000");
        /// The pause after a failure to read the signing keys. It doubles each time.
        min_backoff: Duration = int("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", 1).default("100");
        /// The longest pause after a failure to read the signing keys, and the least time between the reads that an
        /// unknown key prompts.
        max_backoff: Duration = int("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", 1).default("10000");
        /// A token's aud must have one of these.
        audiences: Vec<String> = list("sasl.oauthbearer.expected.audience").default("");
        /// A token's iss must be this.
        issuer: Option<String> = optional_text("sasl.oauthbearer.expected.issuer");
        /// Whether the expected audience may be left unset.
        allows_any_audience: bool = boolean("sasl.oauthbearer.allow.unverified.audience").default("false");
        /// Whether the expected issuer may be left unset.
        allows_any_issuer: bool = boolean("sasl.oauthbearer.allow.unverified.issuer").default("false");
        /// The claim that holds the user's name.
        subject_claim: String = text("sasl.oauthbearer.sub.claim.name").default("sub");
        /// How far the issuer's clock may be from this node's.
        clock_skew: Duration = int("sasl.oauthbearer.clock.skew.seconds", 0).default("30").unit_ms(SECOND);
    }
}

settings! {
    /// For getting this node's own token.
    pub struct TokenSettings {
        /// Where this node gets its own token: a file: URL, or an http: or https: one that grants client credentials.
        url: Option<String> = optional_text("sasl.oauthbearer.token.endpoint.url");
        /// This node's id at the token endpoint. Unset, it is clientId in sasl.jaas.config.
        client_id: Option<String> = optional_text("sasl.oauthbearer.client.credentials.client.id");
        /// This node's secret at the token endpoint. Unset, it is clientSecret in sasl.jaas.config.
        client_secret: Option<Secret> = password("sasl.oauthbearer.client.credentials.client.secret");
        /// The scope that this node asks the token endpoint for. Unset, it is scope in sasl.jaas.config.
        scope: Option<String> = optional_text("sasl.oauthbearer.scope");
    }
}

/// How tokens are validated.
#[derive(Debug, Clone)]
pub struct OAuthConfig {
    pub keys: Url,
    pub refresh_interval: Duration,
    pub min_backoff: Duration,
    pub max_backoff: Duration,
    /// Empty accepts any.
    pub audiences: Vec<String>,
    pub issuer: Option<String>,
    pub subject_claim: String,
    pub clock_skew: Duration,
}

/// Where a client gets its token.
#[derive(Debug, Clone)]
pub struct TokenSource {
    pub location: Url,
    /// This and the next two are unused if `location` is a file.
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Url {
    File(PathBuf),
    Web(Box<HttpUrl>),
}

#[derive(Debug, Clone)]
pub struct HttpUrl {
    /// The host and port as they were written.
    pub authority: String,
    pub endpoint: Endpoint,
    /// The path and the query.
    pub target: String,
    pub tls: Option<TlsConfig>,
}

impl OAuthConfig {
    pub(super) fn new(lookup: ListenerLookup<'_>, jaas: &JaasOptions) -> Result<Self, ConfigError> {
        let settings = OAuthSettings::read(lookup);
        let purpose = "to check tokens, as unsigned ones are never accepted";
        let url = settings.jwks_url.ok_or_else(|| lookup.missing(OAuthSettings::jwks_url, purpose))?;
        let keys = Url::new(&url, jaas).map_err(|problem| lookup.error(OAuthSettings::jwks_url, problem))?;
        let unverified = |expected, waiver: &Setting| {
            let purpose =
                format!("to refuse tokens that are meant for others, unless {} is true", waiver.name);
            Err(lookup.missing(expected, &purpose))
        };
        if settings.audiences.is_empty() && !settings.allows_any_audience {
            return unverified(OAuthSettings::audiences, OAuthSettings::allows_any_audience);
        }
        if settings.issuer.is_none() && !settings.allows_any_issuer {
            return unverified(OAuthSettings::issuer, OAuthSettings::allows_any_issuer);
        }
        let OAuthSettings {
            refresh_interval,
            min_backoff,
            max_backoff,
            audiences,
            issuer,
            subject_claim,
            clock_skew,
            ..
        } = settings;
        Ok(Self {
            keys,
            refresh_interval,
            min_backoff,
            max_backoff,
            audiences,
            issuer,
            subject_claim,
            clock_skew,
        })
    }
}

impl TokenSource {
    pub(super) fn new(lookup: ListenerLookup<'_>, jaas: &JaasOptions) -> Result<Self, ConfigError> {
        let settings = TokenSettings::read(lookup);
        let url =
            settings.url.ok_or_else(|| lookup.missing(TokenSettings::url, "for this node's own token"))?;
        let location = Url::new(&url, jaas).map_err(|problem| lookup.error(TokenSettings::url, problem))?;
        let option = |name: &str| jaas.get(name).map(|value| value.reveal().to_owned());
        let client_id = settings.client_id.or_else(|| option("clientId"));
        let client_secret = settings.client_secret.or_else(|| jaas.get("clientSecret").cloned());
        let missing = |setting| Err(lookup.missing(setting, "to ask for a token"));
        match location {
            Url::Web(_) if client_id.is_none() => missing(TokenSettings::client_id),
            Url::Web(_) if client_secret.is_none() => missing(TokenSettings::client_secret),
            location => Ok(Self {
                location,
                client_id: client_id.unwrap_or_default(),
                client_secret: client_secret.unwrap_or_default(),
                scope: settings.scope.or_else(|| option("scope")),
            }),
        }
    }
}

impl Url {
    /// As in Kafka, the trust store for an https: URL is given by options of the JAAS entry.
    fn new(url: &str, jaas: &JaasOptions) -> Result<Self, &'static str> {
        let password = jaas.get("ssl.truststore.password").cloned();
        let file = jaas
            .get("ssl.truststore.location")
            .map(|path| TlsStore::File { path: path.reveal().into(), password });
        let trust_store =
            file.or_else(|| jaas.get("ssl.truststore.certificates").cloned().map(TlsStore::Pem));
        Self::parse(url, trust_store)
            .ok_or("use file:/PATH, http://HOST/PATH or https://HOST/PATH, with no name or password in it")
    }

    pub fn parse(url: &str, trust_store: Option<TlsStore>) -> Option<Self> {
        let (scheme, rest) = url.split_once(':')?;
        let (port, tls) = match scheme.to_ascii_lowercase().as_str() {
            "file" => return Some(Self::File(rest.strip_prefix("//").unwrap_or(rest).into())),
            "http" => (80, None),
            "https" => (443, Some(TlsConfig::trusting(trust_store))),
            _ => return None,
        };
        let rest = rest.strip_prefix("//").filter(|rest| rest.bytes().all(|byte| byte.is_ascii_graphic()))?;
        let (authority, target) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let has_port = authority.contains(':') && !authority.ends_with(']');
        let endpoint = if has_port { authority.parse() } else { format!("{authority}:{port}").parse() };
        Some(Self::Web(Box::new(HttpUrl {
            authority: authority.into(),
            endpoint: endpoint.ok().filter(|endpoint: &Endpoint| !endpoint.host.is_empty())?,
            target: if target.is_empty() { "/" } else { target }.into(),
            tls,
        })))
    }
}

/// Without the query, which may hold a secret.
impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(formatter, "{path:?}"),
            Self::Web(web) => {
                let scheme = if web.tls.is_some() { "https" } else { "http" };
                let path = web.target.split('?').next().unwrap_or_default();
                write!(formatter, "{scheme}://{}{path}", web.authority)
            }
        }
    }
}
