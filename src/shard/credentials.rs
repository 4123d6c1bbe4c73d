//! What a core needs to authenticate connections, and the tasks that keep the node's keys fresh.
//!
//! Kafka's `CredentialProvider` (KIP-84), with the reloading of TLS stores (KIP-226) and of OAuth keys (KIP-768).

use std::collections::BTreeMap;
use std::rc::Rc;

use tracing::{info, warn};

use super::cluster::Cluster;
use super::core::Core;
use crate::client;
use crate::config::ScramHash;
use crate::runtime::Work;
use crate::security::sasl::ScramCredential;
use crate::security::{Renewal, Semaphore};

const MAX_CRYPTO_JOBS: usize = 2;
const MAX_LARGE_REQUESTS: usize = 16;

pub struct CredentialProvider {
    core: Rc<Core>,
    cluster: Rc<Cluster>,
    /// By listener.
    limits: Vec<HandshakeLimits>,
}

/// What unauthenticated connections may use. Each listener has its own, so a flood at one delays no other.
pub struct HandshakeLimits {
    /// For public-key work on the helper threads.
    pub crypto_jobs: Semaphore,
    /// For the memory of a large SASL request.
    pub large_requests: Semaphore,
}

impl CredentialProvider {
    pub(super) fn new(core: &Rc<Core>, cluster: &Rc<Cluster>) -> Rc<Self> {
        let limits = core.config.listeners.iter().map(|_| HandshakeLimits {
            crypto_jobs: Semaphore::new(MAX_CRYPTO_JOBS),
            large_requests: Semaphore::new(MAX_LARGE_REQUESTS),
        });
        Rc::new(Self { core: core.clone(), cluster: cluster.clone(), limits: limits.collect() })
    }

    pub fn handshake_limits(&self, listener: usize) -> &HandshakeLimits {
        &self.limits[listener]
    }

    /// The user's credential, or a decoy if there is no such user. The decoy is made either way, so that the time
    /// taken does not tell which users exist.
    pub fn scram_credential(&self, hash: ScramHash, user: &str) -> ScramCredential {
        let image = self.core.image();
        let initial = || {
            self.core
                .keyring
                .initial_users
                .iter()
                .filter(move |credential| credential.mechanism == hash.code())
        };
        // Controllers have to authenticate to each other before there is any metadata to hold their passwords.
        let (real, model) = if image.index() == 0 && self.cluster.raft.is_bootstrapping() {
            (initial().find(|credential| credential.user == user), initial().next())
        } else {
            (image.scram_credential(hash, user), image.first_scram_credential(hash))
        };
        let decoy = std::hint::black_box(ScramCredential::decoy(user, hash, model));
        real.cloned().unwrap_or(decoy)
    }

    /// Starts reloading TLS stores and OAuth keys, on the first core. Returns once each token issuer has been asked
    /// for its keys.
    pub async fn keep_keys_fresh(self: &Rc<Self>) {
        for (listener, _) in self.core.keyring.expiries().iter().filter(|(_, end)| *end < self.unix_seconds())
        {
            warn!("the certificate of the listener {listener} has expired");
        }
        if self.core.keyring.has_tls() {
            self.core.spawn(self.clone().reload_tls_stores());
        }
        let issuers = self.core.keyring.listeners.iter().filter_map(|keys| keys.issuer.clone());
        client::join_all(issuers.map(async |issuer| {
            let first = issuer.refresh(&*self.core.runtime).await;
            let runtime = self.core.runtime.clone();
            self.core.spawn(async move { issuer.keep_fresh(&*runtime, first).await });
        }))
        .await;
    }

    async fn reload_tls_stores(self: Rc<Self>) {
        // The last problem of each listener or link, so that one which persists is logged once.
        let mut problems = BTreeMap::new();
        loop {
            self.core.runtime.sleep(self.core.config.security.reload_interval).await;
            let keyring = self.core.keyring.clone();
            let disk = self.core.runtime.disk();
            let now = self.unix_seconds();
            let outcomes = self.core.runtime.offload(Work::Secrets, move || keyring.renew(&*disk, now)).await;
            for (place, outcome) in outcomes {
                let last_problem = problems.remove(&place);
                match outcome {
                    Ok(Renewal::Unchanged) => {}
                    Ok(Renewal::Renewed) => info!("{place}: the renewed TLS stores are in use"),
                    Err(problem) => {
                        if last_problem.as_ref() != Some(&problem) {
                            warn!("{place}: the old TLS stores stay in use: {problem}");
                        }
                        problems.insert(place, problem);
                    }
                }
            }
            self.core.metrics.counts.refused_renewals.set(problems.len());
        }
    }

    fn unix_seconds(&self) -> i64 {
        self.core.runtime.unix_ms() / 1000
    }
}
