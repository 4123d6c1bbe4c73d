//! The issuer whose tokens a listener accepts, and the refreshing of its keys. Kafka's counterpart is
//! `RefreshingHttpsJwks`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use tracing::{info, warn};

use super::http::UrlReader;
use super::jwks::KeySet;
use super::jwt::{self, ValidatedToken};
use crate::config::{OAuthConfig, Url};
use crate::runtime::{Disk, Runtime, Work};
use crate::security::sasl::bearer::BearerMessage;
use crate::security::sasl::{AuthenticationError, TokenError};

/// How often the task that refreshes the keys checks whether a refresh is due.
const TICK: Duration = Duration::from_secs(1);

pub struct Issuer {
    config: OAuthConfig,
    source: UrlReader,
    keys: ArcSwap<KeySet>,
    /// A token has named a key that is not in the set.
    has_seen_unknown_key: AtomicBool,
}

impl Issuer {
    /// Blocks. A file must be usable now. A server may be down for a while, and the node starts without it.
    pub fn load(config: &OAuthConfig, disk: &dyn Disk) -> Result<Self, String> {
        let keys = match &config.keys {
            Url::File(path) => (disk.read(path).map_err(|error| error.to_string()))
                .and_then(|json| KeySet::parse(&json))
                .map_err(|problem| format!("the keys for tokens in {path:?}: {problem}"))?,
            Url::Web(_) => KeySet::default(),
        };
        let source = UrlReader::load(&config.keys, disk)?;
        let keys = ArcSwap::from_pointee(keys);
        Ok(Self { config: config.clone(), source, keys, has_seen_unknown_key: AtomicBool::new(false) })
    }

    /// Checks a client's OAUTHBEARER message. This is public-key work, for a helper thread.
    pub fn verify(&self, message: &[u8], unix_ms: i64) -> Result<ValidatedToken, AuthenticationError> {
        let request = BearerMessage::parse(message)?;
        let bearer = jwt::verify(request.token, &self.keys.load_full(), &self.config, unix_ms);
        if bearer == Err(TokenError::UnknownKey) {
            self.has_seen_unknown_key.store(true, Ordering::Relaxed);
        }
        let bearer = bearer?;
        request.check_user(&bearer.user).map(|()| bearer)
    }

    /// Reads the keys once. After an error, those from before stay in use.
    pub async fn refresh(&self, runtime: &(dyn Runtime + 'static)) -> Result<(), String> {
        self.has_seen_unknown_key.store(false, Ordering::Relaxed);
        let json = self.source.read(runtime, None).await.map_err(|error| error.to_string())?;
        self.keys.store(Arc::new(runtime.offload(Work::Authentication, move || KeySet::parse(&json)).await?));
        Ok(())
    }

    /// Refreshes the keys for ever. `outcome` is that of the first read, which the caller has made.
    pub async fn keep_fresh(&self, runtime: &(dyn Runtime + 'static), mut outcome: Result<(), String>) {
        let OAuthConfig { keys, min_backoff, max_backoff, .. } = &self.config;
        let mut backoff = *min_backoff;
        let mut last_logged = None;
        loop {
            match outcome {
                Ok(()) => {
                    if last_logged.take().is_some() {
                        info!("read the keys for tokens from {keys}");
                    }
                    backoff = *min_backoff;
                    self.wait_until_refresh_is_due(runtime, runtime.now()).await;
                }
                Err(problem) => {
                    if last_logged.as_ref() != Some(&problem) {
                        warn!("cannot read the keys for tokens from {keys}, and will try again: {problem}");
                    }
                    last_logged = Some(problem);
                    runtime.sleep(backoff).await;
                    backoff = (2 * backoff).min(*max_backoff);
                }
            }
            outcome = self.refresh(runtime).await;
        }
    }

    /// Any client can name an unknown key, so that prompts at most one read in each `max_backoff`.
    async fn wait_until_refresh_is_due(&self, runtime: &(dyn Runtime + 'static), read_at: Instant) {
        let OAuthConfig { refresh_interval, max_backoff, .. } = self.config;
        loop {
            runtime.sleep(TICK.min(refresh_interval).min(max_backoff)).await;
            let age = runtime.now() - read_at;
            if age >= refresh_interval
                || age >= max_backoff && self.has_seen_unknown_key.load(Ordering::Relaxed)
            {
                return;
            }
        }
    }
}
