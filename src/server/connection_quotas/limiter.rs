//! Decides which new connections are admitted, and how fast. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::{BrokerConfig, ConnectionCaps, ConnectionLimits, QuotaWindows};
use crate::quota::{Bucket, Quota};
use crate::shard::ConnectionPermits;

/// Addresses without connections are forgotten when the table has doubled and grown by this many more.
const SWEEP_ADDRESSES: usize = 1024;
/// A connection that `max.connection.creation.rate` would keep waiting for longer is closed.
const MAX_WAIT: Duration = Duration::from_secs(30);
/// How many over-limit connections may be waiting to identify themselves as a node or an operator.
const MAX_UNIDENTIFIED: usize = 256;

pub struct ConnectionLimiter {
    pub exempt: ExemptAddresses,
    unidentified: ConnectionCount,
    windows: QuotaWindows,
    descriptors: Option<DescriptorBudget>,
    /// Every connection, on any listener.
    sockets: ConnectionCount,
    /// The broker-wide limits, over the listeners that are not reserved for nodes.
    clients: CapState,
    listeners: Vec<(CapState, ListenerRole)>,
    per_address: usize,
    overrides: BTreeMap<IpAddr, usize>,
    addresses: BTreeMap<IpAddr, ConnectionCount>,
    sweep_at: usize,
}

/// The limit that keeps a new connection out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExceededLimit {
    OpenFiles,
    ListenerConnections,
    BrokerConnections,
    BrokerCreationRate,
    AddressConnections,
    AddressCreationRate,
}

impl ExceededLimit {
    /// The name in metrics and in the log.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenFiles => "open files",
            Self::ListenerConnections => "listener's max.connections",
            Self::BrokerConnections => "max.connections",
            Self::BrokerCreationRate => "max.connection.creation.rate",
            Self::AddressConnections => "max.connections.per.ip",
            Self::AddressCreationRate => Quota::Connections.name(),
        }
    }
}

/// The addresses of the other brokers and of the operator, whom the limits must not keep out.
#[derive(Default)]
pub struct ExemptAddresses {
    /// This machine.
    pub own: BTreeSet<IpAddr>,
    pub brokers: BTreeSet<IpAddr>,
    /// Whether a dynamic config has changed the limits.
    pub has_run_time_limits: bool,
}

/// The grounds on which an over-limit connection may yet be exempted, once its first request identifies it.
pub struct Exemptions {
    pub for_nodes: bool,
    pub for_operator: bool,
    _counted: Arc<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ListenerRole {
    Clients,
    /// The inter-broker listener by default, when none is configured. Clients may well use it too, so the
    /// per-address limits apply.
    Both,
    /// Only the listener's own limits hold.
    Nodes,
}

/// Counts connections as clones of an `Arc`, so that closing one on another core needs no message.
#[derive(Default)]
struct ConnectionCount(Arc<()>);

impl ConnectionCount {
    fn get(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

/// One pair of limits, on open connections and on their creation rate, with the current usage.
struct CapState {
    caps: ConnectionCaps,
    open: ConnectionCount,
    rate: Option<Bucket>,
}

/// How the process's descriptors are divided.
#[derive(Debug, Clone, Copy)]
pub struct DescriptorBudget {
    limit: usize,
    /// For files and accepted sockets together.
    shared: usize,
}

impl DescriptorBudget {
    /// The rest is kept for rings, deleted files that are still being read, and connections to other nodes.
    pub fn new(limit: usize, cores: usize) -> Self {
        Self { limit, shared: limit.saturating_sub(limit / 8 + 32 + 8 * cores) }
    }

    /// Log files always keep a quarter of the limit.
    fn for_sockets(self) -> usize {
        self.shared.saturating_sub(self.limit / 4).max(16)
    }

    fn for_clients(self) -> usize {
        self.for_sockets() - self.for_sockets() / 8
    }

    fn for_files(self, sockets: usize) -> usize {
        self.shared.saturating_sub(sockets).clamp(self.limit / 4, self.limit / 2)
    }
}

impl CapState {
    fn new(caps: ConnectionCaps, windows: &QuotaWindows, now: Instant) -> Self {
        let rate = caps
            .per_second
            .map(|rate| Bucket::new(Quota::Connections.bucket_config(rate.into(), windows), now));
        Self { caps, open: ConnectionCount::default(), rate }
    }

    fn is_full(&self) -> bool {
        self.open.get() >= self.caps.open
    }
}

impl ConnectionLimiter {
    pub fn new(config: &BrokerConfig, descriptors: Option<DescriptorBudget>, now: Instant) -> Self {
        let windows = config.limits.quota_windows;
        // A broker's only listener has to take clients too.
        let has_choice = config.listeners.iter().filter(|listener| !listener.is_controller).count() > 1;
        let listeners = config.listeners.iter().zip(&config.limits.listeners).map(|(listener, &caps)| {
            let role = match has_choice && listener.name == config.inter_broker_listener {
                _ if listener.is_controller => ListenerRole::Nodes,
                true if config.names_inter_broker_listener() => ListenerRole::Nodes,
                true => ListenerRole::Both,
                false => ListenerRole::Clients,
            };
            (CapState::new(caps, &windows, now), role)
        });
        Self {
            exempt: ExemptAddresses::default(),
            unidentified: ConnectionCount::default(),
            windows,
            descriptors,
            sockets: ConnectionCount::default(),
            clients: CapState::new(ConnectionCaps { open: usize::MAX, per_second: None }, &windows, now),
            listeners: listeners.collect(),
            per_address: usize::MAX,
            overrides: BTreeMap::new(),
            addresses: BTreeMap::new(),
            sweep_at: SWEEP_ADDRESSES,
        }
    }

    /// Changes the limits, without closing any connection. `overrides` are those of `limits`, with their
    /// names resolved.
    pub fn set(&mut self, limits: &ConnectionLimits, overrides: BTreeMap<IpAddr, usize>, now: Instant) {
        if limits.broker != self.clients.caps {
            let open = std::mem::take(&mut self.clients.open);
            self.clients = CapState { open, ..CapState::new(limits.broker, &self.windows, now) };
        }
        (self.per_address, self.overrides) = (limits.per_address, overrides);
    }

    /// Counts a new connection, unless it exceeds a limit. `quota` finds the address's own rate quota.
    pub fn admit(
        &mut self,
        listener: usize,
        address: IpAddr,
        quota: impl FnOnce() -> Option<Arc<Bucket>>,
        now: Instant,
    ) -> Result<ConnectionPermits, ExceededLimit> {
        self.sweep();
        let (cap, role) = &self.listeners[listener];
        let room = self.descriptors.map(|descriptors| match role {
            ListenerRole::Clients => descriptors.for_clients(),
            ListenerRole::Both | ListenerRole::Nodes => descriptors.for_sockets(),
        });
        if room.is_some_and(|room| self.sockets.get() >= room) {
            return Err(ExceededLimit::OpenFiles);
        }
        if cap.is_full() {
            return Err(ExceededLimit::ListenerConnections);
        }
        let mut counts = vec![&self.sockets, &cap.open];
        if *role == ListenerRole::Clients {
            if self.clients.is_full() {
                return Err(ExceededLimit::BrokerConnections);
            }
            if self.clients.rate.as_ref().is_some_and(|rate| rate.delay(now) > MAX_WAIT) {
                return Err(ExceededLimit::BrokerCreationRate);
            }
            counts.push(&self.clients.open);
        }
        if *role != ListenerRole::Nodes {
            let from_address = self.addresses.entry(address).or_default();
            if from_address.get() >= self.overrides.get(&address).copied().unwrap_or(self.per_address) {
                return Err(ExceededLimit::AddressConnections);
            }
            if quota().is_some_and(|bucket| !bucket.try_spend(1.0, now)) {
                return Err(ExceededLimit::AddressCreationRate);
            }
            counts.push(from_address);
        }
        Ok(counts.into_iter().map(|count| count.0.clone()).collect())
    }

    /// A second chance for a connection that `limit` has rejected, if it comes from an exempt address. The
    /// listener's own limit still holds.
    pub fn admit_exempt(
        &self,
        listener: usize,
        address: IpAddr,
        limit: ExceededLimit,
    ) -> Option<(ConnectionPermits, Exemptions)> {
        let (cap, _) = &self.listeners[listener];
        if cap.is_full() || self.descriptors.is_some_and(|budget| self.sockets.get() >= budget.for_sockets())
        {
            return None;
        }
        let exemptions = self.exemptions(address, limit == ExceededLimit::AddressCreationRate)?;
        Some(([self.sockets.0.clone(), cap.open.0.clone()].into(), exemptions))
    }

    /// The operator is exempt only from limits that were set at run time, which a quota always is.
    pub fn exemptions(&self, address: IpAddr, is_quota: bool) -> Option<Exemptions> {
        let ExemptAddresses { own, brokers, has_run_time_limits } = &self.exempt;
        let for_nodes = brokers.contains(&address);
        let for_operator = (*has_run_time_limits || is_quota) && own.contains(&address);
        ((for_nodes || for_operator) && self.unidentified.get() < MAX_UNIDENTIFIED).then(|| Exemptions {
            for_nodes,
            for_operator,
            _counted: self.unidentified.0.clone(),
        })
    }

    /// Counts a connection that was let in against the broker's rate. Returns how long it has to wait.
    pub fn charge_broker_rate(&self, listener: usize, now: Instant) -> Duration {
        let rate = self.clients.rate.as_ref().filter(|_| self.listeners[listener].1 == ListenerRole::Clients);
        let Some(rate) = rate else { return Duration::ZERO };
        let wait = rate.delay(now);
        rate.spend(1.0, now);
        wait
    }

    /// Counts an admitted connection against its listener's rate. Returns how long the next one must wait.
    pub fn charge_listener_rate(&self, listener: usize, now: Instant) -> Duration {
        self.listeners[listener].0.rate.as_ref().map_or(Duration::ZERO, |rate| rate.spend(1.0, now))
    }

    /// How many files the logs may keep open beside the connections that there are.
    pub fn max_log_files(&self) -> Option<usize> {
        self.descriptors.map(|descriptors| descriptors.for_files(self.sockets.get()))
    }

    fn sweep(&mut self) {
        if self.addresses.len() >= self.sweep_at {
            self.addresses.retain(|_, count| count.get() > 0);
            self.sweep_at = 2 * self.addresses.len() + SWEEP_ADDRESSES;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Overrides;

    const OUTSIDE: usize = 0;
    const INSIDE: usize = 1;
    const CONTROLLER: usize = 2;

    fn limiter(
        settings: &[(&str, &str)],
        descriptors: Option<DescriptorBudget>,
        now: Instant,
    ) -> ConnectionLimiter {
        let listeners = [
            ("listeners", "OUT://127.0.0.1:1,PLAINTEXT://127.0.0.1:2,CONTROLLER://127.0.0.1:3"),
            ("listener.security.protocol.map", "OUT:PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"),
        ];
        let (config, none) =
            (BrokerConfig::from_pairs(&[&listeners, settings].concat()).unwrap(), Overrides::new());
        let mut limiter = ConnectionLimiter::new(&config, descriptors, now);
        limiter.set(&config.layers(&none, &none).connection_limits(), [(address(9), 2)].into(), now);
        limiter
    }

    fn address(host: u32) -> IpAddr {
        std::net::Ipv4Addr::from(host).into()
    }

    fn admit(
        limiter: &mut ConnectionLimiter,
        listener: usize,
        host: u32,
    ) -> Result<ConnectionPermits, ExceededLimit> {
        limiter.admit(listener, address(host), || None, Instant::now())
    }

    #[test]
    fn clients_are_counted_in_all_and_by_address_and_nodes_only_by_listener() {
        let own = ("listener.name.plaintext.max.connections", "2");
        let limiter = &mut limiter(
            &[
                ("max.connections", "3"),
                ("max.connections.per.ip", "1"),
                own,
                ("inter.broker.listener.name", "PLAINTEXT"),
            ],
            None,
            Instant::now(),
        );
        let mut passes = vec![admit(limiter, OUTSIDE, 1).unwrap()];
        assert_eq!(admit(limiter, OUTSIDE, 1), Err(ExceededLimit::AddressConnections));
        passes.extend([9, 9].map(|host| admit(limiter, OUTSIDE, host).unwrap()));
        assert_eq!(admit(limiter, OUTSIDE, 2), Err(ExceededLimit::BrokerConnections));

        passes.extend([INSIDE, INSIDE, CONTROLLER].map(|listener| admit(limiter, listener, 1).unwrap()));
        assert_eq!(admit(limiter, INSIDE, 2), Err(ExceededLimit::ListenerConnections));
        passes.remove(0);
        assert!(admit(limiter, OUTSIDE, 1).is_ok());
    }

    #[test]
    fn a_listener_that_brokers_use_by_default_still_limits_each_address() {
        let limiter =
            &mut limiter(&[("max.connections", "1"), ("max.connections.per.ip", "1")], None, Instant::now());
        let _passes = [1, 2].map(|host| admit(limiter, INSIDE, host).unwrap());
        assert_eq!(admit(limiter, INSIDE, 1), Err(ExceededLimit::AddressConnections));
    }

    #[test]
    fn after_a_burst_clients_are_accepted_at_the_rate() {
        let now = Instant::now();
        let mut limiter = limiter(&[("max.connection.creation.rate", "2")], None, now);
        let next = || {
            limiter
                .admit(OUTSIDE, address(1), || None, now)
                .ok()
                .map(|_| limiter.charge_broker_rate(OUTSIDE, now))
        };
        let waits: Vec<_> = std::iter::from_fn(next).map(|wait| wait.as_millis()).collect();
        assert_eq!((&waits[20..23], waits.last()), (&[0, 500, 1000][..], Some(&MAX_WAIT.as_millis())));
        assert_eq!(limiter.charge_broker_rate(INSIDE, now), Duration::ZERO);
    }

    #[test]
    fn logs_give_up_descriptors_down_to_a_quarter_and_clients_leave_some_to_nodes() {
        let limiter = &mut limiter(&[], Some(DescriptorBudget::new(1024, 4)), Instant::now());
        assert_eq!(limiter.max_log_files(), Some(512));
        let clients: Vec<_> = std::iter::from_fn(|| admit(limiter, OUTSIDE, 1).ok()).collect();
        let nodes: Vec<_> = std::iter::from_fn(|| admit(limiter, INSIDE, 1).ok()).collect();
        assert_eq!((clients.len(), nodes.len(), limiter.max_log_files()), (504, 72, Some(256)));
        assert_eq!(admit(limiter, CONTROLLER, 1), Err(ExceededLimit::OpenFiles));
    }

    #[test]
    fn addresses_are_forgotten_when_their_connections_have_ended() {
        let limiter = &mut limiter(&[("max.connections.per.ip", "1")], None, Instant::now());
        let _kept = admit(limiter, OUTSIDE, 1).unwrap();
        (10..5000).for_each(|host| drop(admit(limiter, OUTSIDE, host).unwrap()));
        assert!(limiter.addresses.len() < 2 * SWEEP_ADDRESSES && admit(limiter, OUTSIDE, 1).is_err());
    }
}
