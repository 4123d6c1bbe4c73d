//! What a core needs to let connections in, and the tasks that keep the node's keys fresh.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use tracing::{info, warn};

use super::Shard;
use crate::client;
use crate::config::ScramHash;
use crate::runtime::Work;
use crate::security::sasl::ScramCredential;
use crate::security::{Renewal, Semaphore};

const JOBS_AT_ONCE: usize = 2;
const LARGE_REQUESTS_AT_ONCE: usize = 16;

pub(super) struct Logins {
    doorways: Vec<Doorway>,
    /// Set on the first core of a controller whose metadata log is empty.
    admits_initial_users: Cell<bool>,
}

/// What those who have not logged in may use. Each listener has its own, so a crowd at one delays no other.
pub struct Doorway {
    /// For public-key work on the helper threads.
    pub computing: Semaphore,
    /// For the memory of a large request.
    pub reading: Semaphore,
}

impl Logins {
    pub fn new(listeners: usize) -> Self {
        let doorway = |_| Doorway {
            computing: Semaphore::new(JOBS_AT_ONCE),
            reading: Semaphore::new(LARGE_REQUESTS_AT_ONCE),
        };
        Self { doorways: (0..listeners).map(doorway).collect(), admits_initial_users: Cell::new(false) }
    }
}

impl Shard {
    pub fn doorway(&self, listener: usize) -> &Doorway {
        &self.logins.doorways[listener]
    }

    /// Controllers have to log in to each other before there is any metadata to hold their passwords.
    pub(super) fn admit_initial_users(&self) {
        self.logins.admits_initial_users.set(true);
    }

    /// The user's, or else a decoy. The decoy is made either way, so that both take the same time.
    pub fn scram_credential(&self, hash: ScramHash, user: &str) -> ScramCredential {
        let image = self.image();
        let initial = || self.keyring.initial_users.iter().filter(move |it| it.mechanism == hash.code());
        let (real, model) = if image.index() == 0 && self.logins.admits_initial_users.get() {
            (initial().find(|it| it.user == user), initial().next())
        } else {
            (image.scram_credential(hash, user), image.first_scram_credential(hash))
        };
        let decoy = std::hint::black_box(ScramCredential::decoy(user, hash, model));
        real.cloned().unwrap_or(decoy)
    }

    /// For the first core. It returns once each issuer of tokens has been asked for its keys.
    pub async fn keep_keys_fresh(self: &Rc<Self>) {
        for (listener, _) in self.keyring.expiries().iter().filter(|(_, end)| *end < self.unix_seconds()) {
            warn!("the certificate of the listener {listener} has expired");
        }
        if self.keyring.has_tls() {
            self.spawn(self.clone().renew_stores());
        }
        let issuers = self.keyring.listeners.iter().filter_map(|guard| guard.issuer.clone());
        client::join_all(issuers.map(async |issuer| {
            let (first, runtime) = (issuer.refresh(&*self.runtime).await, self.runtime.clone());
            self.spawn(async move { issuer.keep_fresh(&*runtime, first).await });
        }))
        .await;
    }

    async fn renew_stores(self: Rc<Self>) {
        let mut complaints = BTreeMap::new();
        loop {
            self.runtime.sleep(self.config.security.reload_interval).await;
            let (keyring, disk, now) = (self.keyring.clone(), self.runtime.disk(), self.unix_seconds());
            for (place, outcome) in
                self.runtime.offload(Work::Secrets, move || keyring.renew(&*disk, now)).await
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
            self.metrics.counts.refused_renewals.set(complaints.len());
        }
    }

    fn unix_seconds(&self) -> i64 {
        self.runtime.unix_ms() / 1000
    }
}
