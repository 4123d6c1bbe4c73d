//! Limits on the number of connections and on the rate of new ones (KIP-612). The counterpart of Kafka's
//! `ConnectionQuotas`. It runs on the first core, which accepts every connection.
//!
//! `limiter` decides. This file keeps its limits current as dynamic configs, brokers and DNS answers change.

mod hosts;
mod limiter;
mod over_limit;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::{self, yield_now};

pub use self::over_limit::admit;

use self::hosts::ResolvedHosts;
use self::limiter::{ConnectionLimiter, DescriptorBudget, ExemptAddresses};
use self::over_limit::{OverLimit, Penalty, RejectionLog};
use super::listeners;
use crate::config::{ConnectionLimits, validate_broker_overrides};
use crate::metadata::{Configs, Image};
use crate::runtime::{Accepted, Listener};
use crate::shard::{ConnectionPermits, FIRST_CORE, Shard};

/// How long start-up waits for the host names in the limits to resolve.
const FIRST_LOOK_UPS: Duration = Duration::from_secs(2);
const LOOK_UP_INTERVAL: Duration = Duration::from_secs(30);

pub struct ConnectionQuotas {
    shard: Rc<Shard>,
    limiter: RefCell<ConnectionLimiter>,
    hosts: ResolvedHosts,
    rejections: Arc<RejectionLog>,
}

/// Accepts one listener's connections, within the limits.
pub struct Acceptor {
    quotas: Rc<ConnectionQuotas>,
    /// The listener's index among the configured listeners.
    index: usize,
    listener: Box<dyn Listener>,
    pause: Duration,
}

/// The parts of the metadata image that the limits depend on.
#[derive(PartialEq)]
struct LimitInputs {
    /// The dynamic configs: this broker's own, and the cluster's defaults.
    settings: [Configs; 2],
    has_quotas: bool,
    /// It grows when a broker registers, perhaps at a new address.
    last_broker_epoch: Option<i64>,
}

/// The limits, before their host names are resolved.
struct LimitPolicy {
    limits: ConnectionLimits,
    /// The limits from the properties file alone, without dynamic configs.
    fixed: ConnectionLimits,
    own_hosts: Vec<String>,
    brokers_hosts: Vec<String>,
}

impl ConnectionQuotas {
    pub async fn start(shard: &Rc<Shard>) -> Rc<Self> {
        debug_assert_eq!(shard.core.id, FIRST_CORE, "one core counts every connection");
        let limit = shard.core.runtime.disk().descriptor_limit();
        let descriptors = limit.map(|limit| DescriptorBudget::new(limit, shard.core.cores().len()));
        let limiter =
            RefCell::new(ConnectionLimiter::new(&shard.core.config, descriptors, shard.core.runtime.now()));
        let quotas = Rc::new(Self {
            shard: shard.clone(),
            limiter,
            hosts: ResolvedHosts::default(),
            rejections: Arc::default(),
        });
        let inputs = quotas.inputs(&shard.core.image());
        shard.core.runtime.before(shard.core.runtime.now() + FIRST_LOOK_UPS, quotas.apply(&inputs)).await;
        shard.core.spawn(quotas.clone().follow_changes());
        quotas
    }

    pub fn acceptor(self: &Rc<Self>, index: usize, listener: Box<dyn Listener>) -> Acceptor {
        Acceptor { quotas: self.clone(), index, listener, pause: Duration::ZERO }
    }

    fn inputs(&self, image: &Image) -> LimitInputs {
        LimitInputs {
            settings: [Some(self.shard.core.config.node_id), None]
                .map(|scope| image.broker_configs(scope).clone()),
            has_quotas: image.client_quotas().iter().next().is_some(),
            last_broker_epoch: image.brokers().map(|broker| broker.epoch).max(),
        }
    }

    async fn follow_changes(self: Rc<Self>) {
        loop {
            let inputs = self.inputs(&self.shard.core.image());
            for error in inputs.settings.iter().filter_map(|configs| validate_broker_overrides(configs).err())
            {
                tracing::warn!("change or delete this setting, which was stored at run time: {error}");
            }
            let keep_applying = async {
                loop {
                    self.apply(&inputs).await;
                    self.shard.core.runtime.sleep(LOOK_UP_INTERVAL).await;
                }
            };
            future::or(
                keep_applying,
                self.shard.cluster.quorum.await_image(|image| self.inputs(image) != inputs),
            )
            .await;
        }
    }

    /// The limits take effect at once, and each host name as soon as it has resolved.
    async fn apply(&self, inputs: &LimitInputs) {
        let policy = self.policy(inputs);
        self.enforce(&policy);
        if inputs.has_quotas || policy.limits.are_set() {
            self.hosts.refresh(&*self.shard.core.runtime, policy.hosts(), || self.enforce(&policy)).await;
        }
    }

    fn policy(&self, LimitInputs { settings: [own, shared], .. }: &LimitInputs) -> LimitPolicy {
        let config = &self.shard.core.config;
        let image = self.shard.core.image();
        let none = Configs::new();
        let listeners =
            config.listeners.iter().flat_map(|listener| [&listener.bind.host, &listener.advertised.host]);
        let own_hosts =
            listeners.map(String::as_str).filter(|host| !host.is_empty()).chain(["127.0.0.1", "::1"]);
        let others = image.brokers().filter(|broker| broker.id != config.node_id);
        let endpoints = others.flat_map(|broker| &broker.endpoints);
        LimitPolicy {
            limits: config.layers(own, shared).connection_limits(),
            fixed: config.layers(&none, &none).connection_limits(),
            own_hosts: own_hosts.map(str::to_owned).collect(),
            brokers_hosts: endpoints.map(|endpoint| endpoint.host.to_string()).collect(),
        }
    }

    fn enforce(&self, LimitPolicy { limits, fixed, own_hosts, brokers_hosts }: &LimitPolicy) {
        let addresses = |hosts: &[String]| hosts.iter().flat_map(|host| self.hosts.addresses(host)).collect();
        let exempt = ExemptAddresses {
            own: addresses(own_hosts),
            brokers: addresses(brokers_hosts),
            has_run_time_limits: limits != fixed,
        };
        let mut overrides = self.overrides(limits);
        let fixed_overrides = self.overrides(fixed);
        // Only the properties file may shut out the node's own machine. A dynamic config that did so could
        // not be undone, since changing it takes a connection.
        for &address in &exempt.own {
            if *overrides.get(&address).unwrap_or(&limits.per_address) == 0 {
                overrides.insert(address, *fixed_overrides.get(&address).unwrap_or(&fixed.per_address));
            }
        }
        let mut limiter = self.limiter.borrow_mut();
        limiter.set(limits, overrides, self.shard.core.runtime.now());
        limiter.exempt = exempt;
    }

    fn overrides(&self, limits: &ConnectionLimits) -> BTreeMap<IpAddr, usize> {
        let of_host = |(host, limit): &(String, usize)| {
            self.hosts.addresses(host).into_iter().zip(std::iter::repeat(*limit))
        };
        limits.overrides.iter().flat_map(of_host).collect()
    }

    /// `None` closes the connection. Otherwise also returns how long the listener's next connection must
    /// wait.
    fn admit(&self, listener: usize, accepted: Accepted) -> Option<(Accepted, ConnectionPermits, Duration)> {
        let shard = &self.shard;
        let now = self.shard.core.runtime.now();
        let mut limiter = self.limiter.borrow_mut();
        let address = accepted.peer.ip();
        let (pass, over_limit) =
            match limiter.admit(listener, address, || shard.core.quotas.of_address(address, now), now) {
                Ok(pass) => {
                    let over_limit = Some(limiter.charge_broker_rate(listener, now))
                        .filter(|wait| !wait.is_zero())
                        .map(|wait| OverLimit {
                            penalty: Penalty::WaitUntil(now + wait),
                            exemptions: limiter.exemptions(address, false),
                        });
                    (pass, over_limit)
                }
                Err(limit) => {
                    let Some((pass, exemptions)) = limiter.admit_exempt(listener, address, limit) else {
                        self.rejections.record(shard, accepted.peer, limit);
                        return None;
                    };
                    let penalty = Penalty::Reject { limit, rejections: self.rejections.clone() };
                    (pass, Some(OverLimit { penalty, exemptions: Some(exemptions) }))
                }
            };
        if let Some(max_log_files) = limiter.max_log_files() {
            shard.core.runtime.disk().keep_open(max_log_files);
        }
        let accepted = over_limit
            .into_iter()
            .fold(accepted, |accepted, over_limit| accepted.attach(Box::new(over_limit)));
        Some((accepted, pass, limiter.charge_listener_rate(listener, now)))
    }
}

impl LimitPolicy {
    fn hosts(&self) -> BTreeSet<String> {
        let overridden = self.limits.overrides.iter().chain(&self.fixed.overrides).map(|(host, _)| host);
        overridden.chain(&self.own_hosts).chain(&self.brokers_hosts).cloned().collect()
    }
}

impl Acceptor {
    /// The next admitted connection. Those that exceed the listener's rate wait in the kernel's backlog.
    pub async fn next(&mut self) -> (Accepted, ConnectionPermits) {
        let shard = &self.quotas.shard;
        shard.core.runtime.sleep(self.pause).await;
        loop {
            let accepted = listeners::accept(shard, &*self.listener).await;
            if let Some((accepted, pass, pause)) = self.quotas.admit(self.index, accepted) {
                self.pause = pause;
                return (accepted, pass);
            }
            yield_now().await;
        }
    }
}
