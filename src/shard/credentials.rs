//! What a core needs to authenticate connections, and the tasks that keep the node's keys fresh.
//!
//! Kafka's `CredentialProvider` (KIP-84), with the reloading of TLS stores (KIP-226) and of OAuth keys (KIP-768).

use std::collections::BTreeMap;
use std::rc::Rc;

use tracing::{info, warn};

use super::cluster::ClusterServices;
use super::core::Core;
use crate::client;
use crate::config::ScramHash;
use crate::runtime::{Semaphore, Work};
use crate::security::Renewal;
use crate::security::sasl::ScramCredential;

const MAX_CRYPTO_JOBS: usize = 2;
const MAX_LARGE_REQUESTS: usize = 16;

pub struct CredentialProvider {
    core: Rc<Core>,
    cluster: Rc<ClusterServices>,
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
    pub(super) fn new(core: &Rc<Core>, cluster: &Rc<ClusterServices>) -> Rc<Self> {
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_lite::future::poll_once;

    use super::*;
    use crate::metadata::{Image, Record};
    use crate::shard::cluster::NodeIdentity;
    use crate::shard::core::testing::TestCore;
    use crate::shard::health::Health;
    use crate::wire::Uuid;

    fn provider(test: &TestCore) -> Rc<CredentialProvider> {
        let cluster = ClusterServices::new(&test.core, &Health::new(test.core.clone()), test.mailbox.clone());
        CredentialProvider::new(&test.core, &cluster)
    }

    #[test]
    fn an_unknown_user_gets_a_steady_decoy_that_resembles_a_real_credential() {
        let test = TestCore::new(&[]);
        let alice = ScramCredential::new("alice".into(), ScramHash::Sha256, 8192, &[200; 24], &[1; 32])
            .with_decoy_key();
        let mut image = Image::default();
        image.replay(&Record::ScramCredential(alice.clone())).unwrap();
        test.install(image);

        let provider = provider(&test);
        let look_up = |user| provider.scram_credential(ScramHash::Sha256, user);
        assert_eq!(look_up("alice"), alice);
        let decoy = look_up("bob");
        assert_eq!((decoy.iterations, decoy.salt.len()), (8192, 24));
        assert_ne!(decoy.stored_key, alice.stored_key);
        assert_eq!(decoy, look_up("bob"));
        assert_ne!(decoy.salt, look_up("carol").salt);
    }

    #[test]
    fn the_initial_users_count_only_while_a_controller_has_no_metadata() {
        let test = TestCore::new(&[
            ("node.id", "1"),
            ("process.roles", "controller"),
            ("listeners", "CONTROLLER://node:9093"),
            ("controller.listener.names", "CONTROLLER"),
            ("controller.quorum.voters", "1@node:9093,2@absent:9093"),
            ("millrace.scram.initial.users", "SCRAM-SHA-256=[name=admin,password=secret]"),
        ]);
        test.core.runtime.disk().create_dir_all("/data".as_ref()).unwrap();
        let provider = provider(&test);
        let is_known =
            || provider.scram_credential(ScramHash::Sha256, "admin") == test.core.keyring.initial_users[0];
        assert!(!is_known());

        let raft = provider.cluster.raft.clone();
        let identity =
            NodeIdentity { cluster_id: None, directory_id: Uuid::from_random(1 << 20, 1), endpoints: vec![] };
        test.core.spawn(async move { drop(raft.start(identity).await.unwrap()) });
        test.run_for(Duration::from_secs(1));
        assert!(is_known());

        let mut image = Image::default();
        image.set_index(1);
        test.install(image);
        assert!(!is_known());
    }

    #[test]
    fn a_flood_of_handshakes_at_one_listener_delays_no_other() {
        let test = TestCore::new(&[
            ("listeners", "A://node:9092,B://node:9094"),
            ("listener.security.protocol.map", "A:PLAINTEXT,B:PLAINTEXT"),
            ("inter.broker.listener.name", "A"),
        ]);
        let provider = provider(&test);
        let try_acquire = |listener| {
            test.sim.block_on(poll_once(provider.handshake_limits(listener).crypto_jobs.acquire()))
        };
        let _held: Vec<_> = (0..MAX_CRYPTO_JOBS).map(|_| try_acquire(0).unwrap()).collect();
        assert!(try_acquire(0).is_none());
        assert!(try_acquire(1).is_some());
    }
}
