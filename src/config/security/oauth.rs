//! The `sasl.oauthbearer.*` settings of one listener.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::Secret;
use super::jaas::Options;
use super::lookup::Lookup;
use super::sasl::jaas_options;
use super::tls::{TlsConfig, TlsStore};
use crate::config::Endpoint;
use crate::config::error::ConfigError;

/// What a token must be like.
#[derive(Debug, Clone)]
pub struct OAuthConfig {
    pub keys: Url,
    pub refresh_interval: Duration,
    pub min_backoff: Duration,
    pub max_backoff: Duration,
    /// Empty takes any.
    pub audiences: Vec<String>,
    pub issuer: Option<String>,
    pub subject_claim: String,
    pub clock_skew: Duration,
}

/// Where a client gets its token.
#[derive(Debug, Clone)]
pub struct TokenSource {
    pub location: Url,
    /// These three mean nothing to a file.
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
    pub(super) fn new(lookup: Lookup<'_>) -> Result<Self, ConfigError> {
        const URL: &str = "sasl.oauthbearer.jwks.endpoint.url";
        let purpose = "to check tokens, as unsigned ones are never accepted";
        let config = Self {
            keys: Url::new(lookup, URL, &jaas_options(lookup)?, purpose)?,
            refresh_interval: lookup.get("sasl.oauthbearer.jwks.endpoint.refresh.ms").millis(),
            min_backoff: lookup.get("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms").millis(),
            max_backoff: lookup.get("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms").millis(),
            audiences: lookup.list("sasl.oauthbearer.expected.audience"),
            issuer: lookup.text("sasl.oauthbearer.expected.issuer").map(String::from),
            subject_claim: lookup.get("sasl.oauthbearer.sub.claim.name").text().into(),
            clock_skew: Duration::from_secs(lookup.get("sasl.oauthbearer.clock.skew.seconds").whole()),
        };
        for (claim, is_unset) in
            [("audience", config.audiences.is_empty()), ("issuer", config.issuer.is_none())]
        {
            let waiver = format!("sasl.oauthbearer.allow.unverified.{claim}");
            if is_unset && !lookup.get(&waiver).boolean() {
                let purpose = format!("to refuse tokens that are meant for others, unless {waiver} is true");
                return Err(lookup.missing(&format!("sasl.oauthbearer.expected.{claim}"), &purpose));
            }
        }
        Ok(config)
    }
}

impl TokenSource {
    pub(super) fn new(lookup: Lookup<'_>, jaas: &Options) -> Result<Self, ConfigError> {
        const URL: &str = "sasl.oauthbearer.token.endpoint.url";
        let location = Url::new(lookup, URL, jaas, "for this node's own token")?;
        let either = |name, option| lookup.text(name).or_else(|| jaas.get::<str>(option).map(Secret::reveal));
        let needed = |name, option| match (either(name, option), &location) {
            (None, Url::Web(_)) => Err(lookup.missing(name, "to ask for a token")),
            (text, _) => Ok(text.unwrap_or_default()),
        };
        Ok(Self {
            client_id: needed("sasl.oauthbearer.client.credentials.client.id", "clientId")?.into(),
            client_secret: needed("sasl.oauthbearer.client.credentials.client.secret", "clientSecret")?
                .into(),
            scope: either("sasl.oauthbearer.scope", "scope").map(String::from),
            location,
        })
    }
}

impl Url {
    /// As in Kafka, the authorities behind an https: URL are options of the JAAS entry.
    fn new(lookup: Lookup<'_>, key: &str, jaas: &Options, purpose: &str) -> Result<Self, ConfigError> {
        let password = jaas.get("ssl.truststore.password").cloned();
        let file = jaas
            .get("ssl.truststore.location")
            .map(|it| TlsStore::File { path: it.reveal().into(), password });
        let trust_store =
            file.or_else(|| jaas.get("ssl.truststore.certificates").cloned().map(TlsStore::Pem));
        let url = lookup.text(key).ok_or_else(|| lookup.missing(key, purpose))?;
        let problem = "use file:/PATH, http://HOST/PATH or https://HOST/PATH, with no name or password in it";
        Self::parse(url, trust_store).ok_or_else(|| lookup.error(key, problem))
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
            endpoint: endpoint.ok().filter(|it: &Endpoint| !it.host.is_empty())?,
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
