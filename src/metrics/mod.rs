//! What each core counts about itself, and the Prometheus page that merges the counts. It takes the place of Kafka's
//! JMX metrics, under the names that exporters give them.
//!
//! A core writes only its own plain cells. Nothing is shared until a reader asks each core for a [`MetricsSnapshot`].
//! docs/metrics.md lists the names.

mod groups;
mod lag;
mod latency;
mod load;
mod page;
mod process;
mod quorum;
mod render;
mod requests;
#[cfg(test)]
mod tests;
mod throttling;
mod topics;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use smol_str::SmolStr;

use groups::Rebalances;
pub use groups::{GroupCounts, GroupProtocol};
pub use lag::{Lag, LagReport, PartitionLag};
use latency::{RequestLatencies, RequestLatency};
pub use load::CoreTimes;
use load::{LoadShares, LoadWindow, PoolIdleRatios};
pub use page::CONTENT_TYPE;
pub use quorum::{QuorumGauges, QuorumMetrics};
pub use render::{NodeInfo, render};
pub use requests::FOLLOWER_FETCH;
use throttling::Throttling;
pub use topics::{LeaderGauges, ReplicaGauges, TopicTraffic};

/// How often [`Metrics::sample`] is to be called.
pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

/// One core's metrics.
#[derive(Debug, Default)]
pub struct Metrics {
    pub counts: CoreCounters,
    pub quorum: RefCell<QuorumMetrics>,
    /// By listener.
    connections: RefCell<Vec<(SmolStr, usize)>>,
    latencies: RefCell<RequestLatencies>,
    load: RefCell<LoadWindow>,
    /// By protocol.
    rebalances: RefCell<[Rebalances; 2]>,
    throttling: RefCell<Throttling>,
}

#[derive(Debug, Clone, Default)]
pub struct CoreCounters {
    pub stalled_connections_closed: Counter,
    pub connections_moved: Counter,
    pub authentications: Counter,
    pub failed_authentications: Counter,
    pub reauthentications: Counter,
    pub expired_authentications: Counter,
    pub refused_renewals: Gauge,
    pub partitions: Gauge,
    /// From other cores.
    pub partitions_received: Counter,
    /// Messages to other cores, not those that a core handles itself.
    pub messages_sent: Counter,
    pub messages_received: Counter,
    pub bytes_received: Counter,
    pub bytes_sent_by_copy: Counter,
    pub bytes_sent_by_sendfile: Counter,
    /// Fetched regions that were not in the page cache.
    pub cold_reads: Counter,
    pub journal_writes: Counter,
    pub journal_bytes: Counter,
    /// Syncs of one partition that shared a write to the journal, and those that did not.
    pub journaled_syncs: Counter,
    pub separate_syncs: Counter,
    /// Operations that the ACLs did not allow.
    pub denials: Counter,
    pub fetch_sessions: Gauge,
    pub fetch_session_partitions: Gauge,
    pub fetch_session_evictions: Counter,
    pub oldest_transaction_ms: Gauge,
    pub isr_shrinks: Counter,
    pub isr_expands: Counter,
}

/// Gauges that are computed from the core's state each time that the metrics are read.
#[derive(Debug, Default)]
pub struct StateGauges {
    /// Of the partitions that the core leads.
    pub leaders: usize,
    pub under_replicated: usize,
    pub under_min_isr: usize,
    pub at_min_isr: usize,
    /// Of the whole cluster, on the core of the active controller.
    pub active_controllers: usize,
    pub offline_partitions: usize,
    pub active_brokers: usize,
    pub fenced_brokers: usize,
    /// Of the whole broker, on the first core.
    pub failed_dirs: usize,
    pub full_dirs: usize,
    pub stalled_dirs: usize,
    /// Empty unless the scrape asks for partitions.
    pub replicas: Vec<ReplicaGauges>,
}

/// A copy of one core's metrics, to send to the core that renders them.
#[derive(Debug)]
pub struct MetricsSnapshot {
    counts: CoreCounters,
    quorum: QuorumMetrics,
    connections: Vec<(SmolStr, usize)>,
    /// By topic.
    traffic: Vec<(SmolStr, TopicTraffic)>,
    gauges: StateGauges,
    times: CoreTimes,
    recent: LoadShares,
    latencies: Vec<(&'static str, RequestLatency)>,
    rebalances: [Rebalances; 2],
    throttling: Throttling,
    groups: GroupCounts,
}

impl MetricsSnapshot {
    pub fn with_gauges(self, gauges: StateGauges) -> Self {
        Self { gauges, ..self }
    }

    pub fn with_traffic(self, traffic: Vec<(SmolStr, TopicTraffic)>) -> Self {
        Self { traffic, ..self }
    }

    pub fn with_groups(self, groups: GroupCounts) -> Self {
        Self { groups, ..self }
    }
}

impl Metrics {
    /// Notes that a request to the API of this name was answered after `latency`.
    pub fn record_request(&self, api: &'static str, latency: Duration) {
        self.latencies.borrow_mut().record(api, latency);
    }

    pub fn count_connection(&self, listener: &SmolStr, change: isize) {
        let mut connections = self.connections.borrow_mut();
        let (_, count) = match connections.iter().position(|(name, _)| name == listener) {
            Some(known) => &mut connections[known],
            None => connections.push_mut((listener.clone(), 0)),
        };
        debug_assert!(count.checked_add_signed(change).is_some(), "more connections closed than were opened");
        *count = count.saturating_add_signed(change);
    }

    pub fn record_rebalance(&self, protocol: GroupProtocol, duration: Duration) {
        self.rebalances.borrow_mut()[protocol as usize].record(duration);
    }

    pub fn record_throttle(&self, quota: &'static str, user: &str, client_id: &str, delay: Duration) {
        self.throttling.borrow_mut().record(quota, user, client_id, delay);
    }

    /// Notes that the limit of this name has turned a connection away.
    pub fn record_refused_connection(&self, limit: &'static str) {
        self.throttling.borrow_mut().record_refusal(limit);
    }

    /// Moves the recent windows on by one [`SAMPLE_INTERVAL`].
    pub fn sample(&self, times: CoreTimes) {
        self.load.borrow_mut().sample(times);
        self.latencies.borrow_mut().tick();
        self.throttling.borrow_mut().tick();
        self.quorum.borrow_mut().tick();
    }

    pub fn snapshot(&self, times: CoreTimes) -> MetricsSnapshot {
        MetricsSnapshot {
            counts: self.counts.clone(),
            quorum: self.quorum.borrow().clone(),
            connections: self.connections.borrow().clone(),
            traffic: Vec::new(),
            gauges: StateGauges::default(),
            times,
            recent: self.load.borrow().recent(times),
            latencies: self.latencies.borrow().snapshot(),
            rebalances: self.rebalances.borrow().clone(),
            throttling: self.throttling.borrow().clone(),
            groups: GroupCounts::default(),
        }
    }
}

/// A number that only grows.
#[derive(Debug, Clone, Default)]
pub struct Counter(Cell<u64>);

impl Counter {
    pub fn increment(&self) {
        self.add(1);
    }

    pub fn add(&self, amount: usize) {
        self.0.set(self.0.get().wrapping_add(amount as u64));
    }

    pub fn get(&self) -> u64 {
        self.0.get()
    }
}

/// How many of something there are now.
#[derive(Debug, Clone, Default)]
pub struct Gauge(Cell<usize>);

impl Gauge {
    pub fn set(&self, value: usize) {
        self.0.set(value);
    }

    pub fn get(&self) -> usize {
        self.0.get()
    }
}
