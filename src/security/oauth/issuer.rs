//! Whose tokens a listener accepts, with its keys kept fresh.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use tracing::{info, warn};

use super::http::UrlReader;
use super::jwks::KeySet;
use super::jwt::{self, Bearer};
use crate::config::{OAuthConfig, Url};
use crate::runtime::{Disk, Runtime, Work};
use crate::security::sasl::AuthenticationError;
use crate::security::sasl::bearer::Offer;

/// How often the task that reads the keys looks for a reason to.
const TICK: Duration = Duration::from_secs(1);

pub struct Issuer {
    config: OAuthConfig,
    source: UrlReader,
    keys: ArcSwap<KeySet>,
    /// A token has named a key that is not in the set.
    is_doubted: AtomicBool,
}

impl Issuer {
    /// Blocks. A file must be usable now. A server may be down for a while, and the node starts without it.
    pub fn load(config: &OAuthConfig, disk: &dyn Disk) -> Result<Self, String> {
        let keys = match &config.keys {
            Url::File(path) => (disk.read(path).map_err(|error| error.to_string()))
                .and_then(|json| Ok(KeySet::parse(&json)?))
                .map_err(|problem| format!("the keys for tokens in {path:?}: {problem}"))?,
            Url::Web(_) => KeySet::default(),
        };
        let (source, keys) = (UrlReader::load(&config.keys, disk)?, ArcSwap::from_pointee(keys));
        Ok(Self { config: config.clone(), source, keys, is_doubted: AtomicBool::new(false) })
    }

    /// Checks a client's OAUTHBEARER message. This is public-key work, for a helper thread.
    pub fn verify(&self, message: &[u8], unix_ms: i64) -> Result<Bearer, AuthenticationError> {
        let offer = Offer::parse(message)?;
        let bearer = jwt::verify(offer.token, &self.keys.load_full(), &self.config, unix_ms);
        if bearer == Err(jwt::UNKNOWN_KEY) {
            self.is_doubted.store(true, Ordering::Relaxed);
        }
        let bearer = bearer.map_err(AuthenticationError::Token)?;
        offer.check_user(&bearer.user).map(|()| bearer)
    }

    /// Reads the keys once. After an error, those from before stay in use.
    pub async fn refresh(&self, runtime: &(dyn Runtime + 'static)) -> Result<(), String> {
        self.is_doubted.store(false, Ordering::Relaxed);
        let json = self.source.read(runtime, None).await.map_err(|error| error.to_string())?;
        self.keys.store(Arc::new(runtime.offload(Work::Authentication, move || KeySet::parse(&json)).await?));
        Ok(())
    }

    /// Goes on from the `outcome` of the first reading, and never returns.
    pub async fn keep_fresh(&self, runtime: &(dyn Runtime + 'static), mut outcome: Result<(), String>) {
        let OAuthConfig { keys, min_backoff, max_backoff, .. } = &self.config;
        let (mut backoff, mut complaint) = (*min_backoff, None);
        loop {
            match outcome {
                Ok(()) => {
                    if complaint.take().is_some() {
                        info!("read the keys for tokens from {keys}");
                    }
                    backoff = *min_backoff;
                    self.await_reason(runtime, runtime.now()).await;
                }
                Err(problem) => {
                    if complaint.as_ref() != Some(&problem) {
                        warn!("cannot read the keys for tokens from {keys}, and will try again: {problem}");
                    }
                    complaint = Some(problem);
                    runtime.sleep(backoff).await;
                    backoff = (2 * backoff).min(*max_backoff);
                }
            }
            outcome = self.refresh(runtime).await;
        }
    }

    /// Anybody can name an unknown key, so that may prompt only so many readings.
    async fn await_reason(&self, runtime: &(dyn Runtime + 'static), read_at: Instant) {
        let OAuthConfig { refresh_interval, max_backoff, .. } = self.config;
        loop {
            runtime.sleep(TICK.min(refresh_interval).min(max_backoff)).await;
            let age = runtime.now() - read_at;
            if age >= refresh_interval || age >= max_backoff && self.is_doubted.load(Ordering::Relaxed) {
                return;
            }
        }
    }
}
