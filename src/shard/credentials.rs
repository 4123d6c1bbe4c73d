//! What a core needs to authenticate connections, and the tasks that keep the node's keys fresh.
//!
//! Kafka's `CredentialProvider` (KIP-84), and the reloading of its TLS stores.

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

const JOBS_AT_ONCE: usize = 2;
const LARGE_REQUESTS_AT_ONCE: usize = 16;

pub struct CredentialProvider {
    core: Rc<Core>,
    cluster: Rc<Cluster>,
    /// By listener.
    limits: Vec<HandshakeLimits>,
}

/// What those who have not logged in may use. Each listener has its own, so a crowd at one delays no other.
pub struct HandshakeLimits {
    /// For public-key work on the helper threads.
    pub computing: Semaphore,
    /// For the memory of a large request.
    pub reading: Semaphore,
}

impl CredentialProvider {
    pub fn new(core: &Rc<Core>, cluster: &Rc<Cluster>) -> Rc<Self> {
        Rc::new(Self {
            core: core.clone(),
            cluster: cluster.clone(),
            limits: core
                .config
                .listeners
                .iter()
                .map(|_| HandshakeLimits {
                    computing: Semaphore::new(JOBS_AT_ONCE),
                    reading: Semaphore::new(LARGE_REQUESTS_AT_ONCE),
                })
                .collect(),
        })
    }

    pub fn handshake_limits(&self, listener: usize) -> &HandshakeLimits {
        &self.limits[listener]
    }

    /// The user's, or else a decoy. The decoy is made either way, so that both take the same time.
    pub fn scram_credential(&self, hash: ScramHash, user: &str) -> ScramCredential {
        let image = self.core.image();
        let initial = || self.core.keyring.initial_users.iter().filter(move |it| it.mechanism == hash.code());
        // Controllers have to authenticate to each other before there is any metadata to hold their passwords.
        let (real, model) = if image.index() == 0 && self.cluster.raft.is_bootstrapping() {
            (initial().find(|it| it.user == user), initial().next())
        } else {
            (image.scram_credential(hash, user), image.first_scram_credential(hash))
        };
        let decoy = std::hint::black_box(ScramCredential::decoy(user, hash, model));
        real.cloned().unwrap_or(decoy)
    }

    /// For the first core. It returns once each issuer of tokens has been asked for its keys.
    pub async fn keep_keys_fresh(self: &Rc<Self>) {
        for (listener, _) in self.core.keyring.expiries().iter().filter(|(_, end)| *end < self.unix_seconds())
        {
            warn!("the certificate of the listener {listener} has expired");
        }
        if self.core.keyring.has_tls() {
            self.core.spawn(self.clone().renew_stores());
        }
        let issuers = self.core.keyring.listeners.iter().filter_map(|guard| guard.issuer.clone());
        client::join_all(issuers.map(async |issuer| {
            let (first, runtime) = (issuer.refresh(&*self.core.runtime).await, self.core.runtime.clone());
            self.core.spawn(async move { issuer.keep_fresh(&*runtime, first).await });
        }))
        .await;
    }

    async fn renew_stores(self: Rc<Self>) {
        let mut complaints = BTreeMap::new();
        loop {
            self.core.runtime.sleep(self.core.config.security.reload_interval).await;
            let (keyring, disk, now) =
                (self.core.keyring.clone(), self.core.runtime.disk(), self.unix_seconds());
            for (place, outcome) in
                self.core.runtime.offload(Work::Secrets, move || keyring.renew(&*disk, now)).await
            {
                let complaint = complaints.remove(&place);
                match outcome {
                    Ok(Renewal::Unchanged) => {}
                    Ok(Renewal::Renewed) => info!("{place}: the renewed TLS stores are in use"),
                    Err(problem) => {
                        if complaint.as_ref() != Some(&problem) {
                            warn!("{place}: the old TLS stores stay in use: {problem}");
                        }
                        complaints.insert(place, problem);
                    }
                }
            }
            self.core.metrics.counts.refused_renewals.set(complaints.len());
        }
    }

    fn unix_seconds(&self) -> i64 {
        self.core.runtime.unix_ms() / 1000
    }
}
