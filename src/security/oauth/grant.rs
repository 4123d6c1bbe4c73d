//! Gets a client's own token: from a file, or by OAuth's grant for client credentials (RFC 6749). Kafka's counterpart
//! is `ClientCredentialsJwtRetriever`.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::http::{PostForm, UrlReader};
use crate::config::{Secret, TokenSource, Url};
use crate::runtime::{Disk, Runtime};
use crate::text;

/// How long the issuer is waited for while the last token is still valid.
const RENEWAL_WAIT: Duration = Duration::from_secs(1);

pub struct TokenGrant {
    config: TokenSource,
    source: UrlReader,
    cached: ArcSwapOption<CachedToken>,
}

struct CachedToken {
    token: Secret,
    /// Half way to `expires_at`.
    renew_at: Instant,
    expires_at: Instant,
}

impl TokenGrant {
    /// Blocks.
    pub fn load(config: &TokenSource, disk: &dyn Disk) -> Result<Self, String> {
        Ok(Self {
            config: config.clone(),
            source: UrlReader::load(&config.location, disk)?,
            cached: Default::default(),
        })
    }

    /// While the issuer is down or slow, the last token is used until it expires.
    pub async fn token(&self, runtime: &(dyn Runtime + 'static)) -> io::Result<Secret> {
        let now = runtime.now();
        match self.cached.load_full().filter(|cached| now < cached.expires_at) {
            Some(cached) if now < cached.renew_at => Ok(cached.token.clone()),
            Some(cached) => {
                let renewed =
                    runtime.before(cached.expires_at.min(now + RENEWAL_WAIT), self.ask(runtime)).await;
                Ok(renewed.and_then(Result::ok).unwrap_or_else(|| cached.token.clone()))
            }
            None => self.ask(runtime).await,
        }
    }

    async fn ask(&self, runtime: &(dyn Runtime + 'static)) -> io::Result<Secret> {
        let location = &self.source.location;
        let failed = |problem| io::Error::other(format!("cannot get a token from {location}: {problem}"));
        let bytes =
            self.source.read(runtime, Some(self.form())).await.map_err(|error| failed(error.to_string()))?;
        if let Url::File(_) = location {
            let token = text::decode(&bytes);
            text::check_text(&token).map_err(|error| failed(error.to_string()))?;
            return Ok(token.trim().into());
        }
        let (token, lifetime) =
            granted(&bytes).ok_or_else(|| failed("the response has no access_token".into()))?;
        let now = runtime.now();
        let cached =
            CachedToken { token: token.clone(), renew_at: now + lifetime / 2, expires_at: now + lifetime };
        self.cached.store(Some(Arc::new(cached)));
        Ok(token)
    }

    fn form(&self) -> PostForm {
        let TokenSource { client_id, client_secret, scope, .. } = &self.config;
        let scope =
            scope.as_ref().map(|scope| format!("&scope={}", percent_encode(scope))).unwrap_or_default();
        let pair = BASE64_STANDARD.encode(format!("{client_id}:{}", client_secret.reveal()));
        PostForm {
            authorization: format!("Basic {pair}"),
            body: format!("grant_type=client_credentials{scope}"),
        }
    }
}

/// The token in a grant, and its lifetime, which is zero if the grant has none.
pub fn granted(json: &[u8]) -> Option<(Secret, Duration)> {
    let grant: Value = serde_json::from_slice(json).ok()?;
    let seconds = grant["expires_in"].as_u64().unwrap_or(0).min(u32::MAX.into());
    Some((grant["access_token"].as_str()?.into(), Duration::from_secs(seconds)))
}

fn percent_encode(text: &str) -> String {
    let encode = |byte: u8| match byte {
        b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}

#[cfg(test)]
mod tests {
    use futures_lite::future::{poll_fn, zip};

    use super::*;
    use crate::config::HttpUrl;
    use crate::runtime::sim::Sim;

    #[test]
    fn the_last_token_is_used_until_it_expires_while_the_issuer_is_silent() {
        let sim = Sim::new(1);
        let [issuer, node] = ["issuer", "node"].map(|host| sim.start(host, 1, sim.disk()).core(0));
        let listener = issuer.listen(([0, 0, 0, 0], 80).into(), Default::default()).unwrap();
        let endpoint = "issuer:80".parse().unwrap();
        let address = HttpUrl { authority: "issuer".into(), endpoint, target: "/".into(), tls: None };
        let location = Url::Web(address.into());
        let config =
            TokenSource { location, client_id: "id".into(), client_secret: "secret".into(), scope: None };
        let grant = TokenGrant::load(&config, &*sim.disk()).unwrap();
        let answer_once = async {
            let socket = issuer.adopt(poll_fn(|cx| listener.poll_accept(cx)).await.unwrap()).unwrap();
            let mut request = bytes::BytesMut::new();
            while !request.ends_with(b"client_credentials") {
                poll_fn(|cx| socket.poll_read(cx, &mut request, 1024)).await.unwrap();
            }
            let mut rest = &br#"HTTP/1.1 200 OK

{"access_token":"first","expires_in":100}"#[..];
            while !rest.is_empty() {
                rest = &rest[poll_fn(|cx| socket.poll_write(cx, rest, false)).await.unwrap()..];
            }
        };
        sim.block_on(async {
            zip(grant.token(&*node), answer_once).await.0.unwrap();
            node.sleep(Duration::from_secs(60)).await;
            assert_eq!(grant.token(&*node).await.unwrap().reveal(), "first");
            node.sleep(Duration::from_secs(60)).await;
            assert!(grant.token(&*node).await.is_err());
        });
    }
}
