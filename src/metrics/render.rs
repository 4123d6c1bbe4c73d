//! The cores' snapshots as one page of OpenMetrics text.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::{fmt, slice};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::{Latency, Pools, Snapshot};
use crate::config::Roles;
use Number::{Age, Count, Level, Ratio, Seconds};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const QUANTILES: [f64; 5] = [0.5, 0.9, 0.99, 0.999, 1.0];

/// How to read a metric from one core's snapshot.
#[derive(Clone, Copy)]
enum Number {
    Count(fn(&Snapshot) -> u64),
    Seconds(fn(&Snapshot) -> f64),
    Level(fn(&Snapshot) -> usize),
    Ratio(fn(&Snapshot) -> f64),
    /// In milliseconds.
    Age(fn(&Snapshot) -> usize),
}

/// A metric's name (a counter's gains `_total`), its help, and its value.
type Metric = (&'static str, &'static str, Number);

#[rustfmt::skip]
const PER_CORE: &[Metric] = &[
    ("millrace_core_busy_seconds", "Time spent running tasks and their I/O.", Seconds(|s| s.times.busy.as_secs_f64())),
    ("millrace_core_controller_seconds", "The part of the busy time that the controller's task queue took.", Seconds(|s| s.times.controller.as_secs_f64())),
    ("millrace_core_idle_seconds", "Time spent parked, or polling for work.", Seconds(|s| s.times.idle.as_secs_f64())),
    ("millrace_core_cpu_seconds", "CPU time of the core's thread.", Seconds(|s| s.times.cpu.as_secs_f64())),
    ("millrace_core_idle_ratio", "The idle share of the last five seconds.", Ratio(|s| s.recent.idle())),
    ("millrace_connections", "Open client connections.", Level(|s| s.counts.connections.get())),
    ("millrace_stalled_connections_closed", "Connections closed because they held memory and made no progress.", Count(|s| s.counts.stalled_connections_closed.get())),
    ("millrace_logins", "New connections that passed their listener's TLS and SASL.", Count(|s| s.counts.logins.get())),
    ("millrace_failed_logins", "TLS handshakes and SASL logins that failed, repeated ones too.", Count(|s| s.counts.failed_logins.get())),
    ("millrace_repeated_logins", "Re-authentications that succeeded.", Count(|s| s.counts.repeated_logins.get())),
    ("millrace_expired_logins", "Connections that were closed because their login had expired.", Count(|s| s.counts.expired_logins.get())),
    ("millrace_partitions", "Partitions that the core owns.", Level(|s| s.counts.partitions.get())),
    ("millrace_cross_core_messages_sent", "Messages sent to other cores.", Count(|s| s.counts.messages_sent.get())),
    ("millrace_cross_core_messages_received", "Messages received from other cores.", Count(|s| s.counts.messages_received.get())),
    ("millrace_received_bytes", "Bytes read from clients.", Count(|s| s.counts.bytes_received.get())),
    ("millrace_sent_copy_bytes", "Bytes sent to clients from memory.", Count(|s| s.counts.bytes_sent_by_copy.get())),
    ("millrace_sent_sendfile_bytes", "Bytes sent to clients by sendfile.", Count(|s| s.counts.bytes_sent_by_sendfile.get())),
    ("millrace_cold_reads", "Fetched ranges that had to be read from the disk first.", Count(|s| s.counts.cold_reads.get())),
    ("millrace_authorization_denials", "Operations that the ACLs did not allow.", Count(|s| s.counts.denials.get())),
    ("millrace_oldest_open_transaction_seconds", "The age of the oldest transaction that is open in a partition led here.", Age(|s| s.counts.oldest_transaction_ms.get())),
    ("millrace_fetch_sessions", "Incremental fetch sessions.", Level(|s| s.counts.fetch_sessions.get())),
    ("millrace_fetch_session_partitions", "Partitions that fetch sessions hold.", Level(|s| s.counts.fetch_session_partitions.get())),
    ("millrace_fetch_session_evictions", "Fetch sessions dropped to make room for others.", Count(|s| s.counts.fetch_session_evictions.get())),
];

/// One series for the whole broker, under the names that Kafka dashboards query.
#[rustfmt::skip]
const PER_BROKER: &[Metric] = &[
    ("kafka_server_fetchsessioncache_numincrementalfetchsessions", "Incremental fetch sessions.", Level(|s| s.counts.fetch_sessions.get())),
    ("kafka_server_fetchsessioncache_numincrementalfetchpartitionscached", "Partitions that fetch sessions hold.", Level(|s| s.counts.fetch_session_partitions.get())),
    ("kafka_server_fetchsessioncache_incrementalfetchsessionevictions", "Fetch sessions dropped to make room for others.", Count(|s| s.counts.fetch_session_evictions.get())),
    ("millrace_tls_refused_renewals", "Listeners and links that keep their old stores because the files are unusable.", Level(|s| s.counts.refused_renewals.get())),
    ("kafka_network_socketserver_networkprocessoravgidle_percent", "The cores' mean idle ratio, from 0 to 1.", Ratio(|s| s.recent.idle())),
];

/// Dashboards count brokers by these series, so a node without the role has none.
#[rustfmt::skip]
const OF_A_BROKER: &[Metric] = &[
    ("kafka_server_replicamanager_partitioncount", "Replicas on this broker.", Level(|s| s.counts.partitions.get())),
    ("kafka_server_replicamanager_leadercount", "Partitions that this broker leads.", Level(|s| s.census.leaders)),
    ("kafka_server_replicamanager_underreplicatedpartitions", "Led partitions with a replica out of sync.", Level(|s| s.census.under_replicated)),
    ("kafka_server_replicamanager_underminisrpartitioncount", "Led partitions with fewer in sync than min.insync.replicas.", Level(|s| s.census.under_min_isr)),
    ("kafka_server_replicamanager_atminisrpartitioncount", "Led partitions with just min.insync.replicas in sync.", Level(|s| s.census.at_min_isr)),
    ("kafka_server_replicamanager_isrshrinks", "Times that a led partition's in-sync replicas became fewer.", Count(|s| s.counts.isr_shrinks.get())),
    ("kafka_server_replicamanager_isrexpands", "Times that they became more.", Count(|s| s.counts.isr_expands.get())),
];

/// Zero on a controller that is not active, so that a sum over the nodes is right.
#[rustfmt::skip]
const OF_A_CONTROLLER: &[Metric] = &[
    ("kafka_controller_kafkacontroller_activecontrollercount", "1 on the active controller.", Level(|s| s.census.active_controllers)),
    ("kafka_controller_kafkacontroller_offlinepartitionscount", "Partitions without a leader.", Level(|s| s.census.offline_partitions)),
    ("kafka_controller_kafkacontroller_activebrokercount", "Registered brokers that are not fenced.", Level(|s| s.census.active_brokers)),
    ("kafka_controller_kafkacontroller_fencedbrokercount", "Registered brokers that are fenced.", Level(|s| s.census.fenced_brokers)),
];

/// What a page says of the node as a whole.
#[derive(Debug)]
pub struct Node {
    pub cluster_id: String,
    pub id: i32,
    pub roles: Roles,
    /// Of each listener that has a certificate.
    pub expiries: Vec<(String, i64)>,
}

/// `cores` is in the order of the cores' numbers.
pub fn render(cores: Vec<Snapshot>, node: Node) -> String {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Page(Mutex::new(cores), node)));
    let mut page = String::new();
    text::encode(&mut page, &registry).expect("writing to a string cannot fail");
    page
}

/// A collector must be `Sync`, though this one is used once, on one thread.
#[derive(Debug)]
struct Page(Mutex<Vec<Snapshot>>, Node);

impl Collector for Page {
    fn encode(&self, mut page: DescriptorEncoder<'_>) -> fmt::Result {
        let (cores, roles) = (self.0.lock().map_err(|_| fmt::Error)?, self.1.roles);
        for &(name, help, number) in PER_CORE {
            let mut family = page.encode_descriptor(name, help, None, number.metric_type())?;
            for (core, snapshot) in cores.iter().enumerate() {
                number.encode(slice::from_ref(snapshot), family.encode_family(&[("core", core)])?)?;
            }
        }
        let tables = [(PER_BROKER, true), (OF_A_BROKER, roles.broker), (OF_A_CONTROLLER, roles.controller)];
        for &(name, help, number) in
            tables.into_iter().filter(|&(_, is_shown)| is_shown).flat_map(|(table, _)| table)
        {
            number.encode(&cores, page.encode_descriptor(name, help, None, number.metric_type())?)?;
        }
        let shares: Vec<_> = cores.iter().map(|core| core.recent).collect();
        encode_pools(&Pools::new(&shares, roles), &mut page)?;
        super::groups::encode(&cores, &mut page)?;
        super::throttling::encode(&cores, &mut page)?;
        encode_expiries(&self.1.expiries, &mut page)?;
        encode_identity(&self.1, &mut page)?;
        let mut latencies = BTreeMap::<_, Latency>::new();
        for (api, latency) in cores.iter().flat_map(|core| &core.latencies) {
            latencies.entry(*api).or_default().merge(latency);
        }
        encode_buckets(&latencies, &mut page)?;
        encode_quantiles(&latencies, &mut page)
    }
}

impl Number {
    fn metric_type(self) -> MetricType {
        match self {
            Count(_) | Seconds(_) => MetricType::Counter,
            Level(_) | Ratio(_) | Age(_) => MetricType::Gauge,
        }
    }

    /// Writes the sum over `cores`, the mean of a ratio, or the greatest age.
    fn encode(self, cores: &[Snapshot], mut series: MetricEncoder<'_>) -> fmt::Result {
        let each = cores.iter();
        match self {
            Count(read) => series.encode_counter::<NoLabelSet, u64, u64>(&each.map(read).sum(), None),
            Seconds(read) => series.encode_counter::<NoLabelSet, f64, f64>(&each.map(read).sum(), None),
            Level(read) => series.encode_gauge(&each.map(read).sum::<usize>()),
            Age(read) => series.encode_gauge(&(each.map(read).max().unwrap_or(0) as f64 / 1000.0)),
            Ratio(read) => series.encode_gauge(&(each.map(read).sum::<f64>() / cores.len() as f64)),
        }
    }
}

fn encode_pools(pools: &Pools, page: &mut DescriptorEncoder<'_>) -> fmt::Result {
    for (role, threads) in [("", &pools.both()), ("broker", &pools.broker), ("controller", &pools.controller)]
    {
        if !threads.is_empty() {
            let name = format!("kafka_server_kafkarequesthandlerpool_{role}requesthandleravgidle_percent");
            let (help, mean) =
                ("The pool's idle ratio, from 0 to 1.", threads.iter().sum::<f64>() / threads.len() as f64);
            page.encode_descriptor(&name, help, None, MetricType::Gauge)?.encode_gauge(&mean)?;
        }
    }
    Ok(())
}

fn encode_identity(node: &Node, page: &mut DescriptorEncoder<'_>) -> fmt::Result {
    let labels = [("cluster_id", node.cluster_id.as_str()), ("node_id", &node.id.to_string())];
    let mut family =
        page.encode_descriptor("millrace_node", "Which node this is.", None, MetricType::Gauge)?;
    family.encode_family(&labels)?.encode_gauge(&1)
}

fn encode_expiries(expiries: &[(String, i64)], page: &mut DescriptorEncoder<'_>) -> fmt::Result {
    let name = "millrace_tls_certificate_expiry_timestamp_seconds";
    let mut family =
        page.encode_descriptor(name, "When the certificate in use expires.", None, MetricType::Gauge)?;
    (expiries.iter()).try_for_each(|(listener, end)| {
        family.encode_family(&[("listener", listener.as_str())])?.encode_gauge(end)
    })
}

fn encode_buckets(latencies: &BTreeMap<&str, Latency>, page: &mut DescriptorEncoder<'_>) -> fmt::Result {
    let (name, help) = ("millrace_request_duration_seconds", "Time from reading a request to its reply.");
    let mut family = page.encode_descriptor(name, help, None, MetricType::Histogram)?;
    for (&api, latency) in latencies {
        let (sum, count, buckets) = (latency.sum_seconds(), latency.count(), latency.buckets());
        family.encode_family(&[("api", api)])?.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
    }
    Ok(())
}

fn encode_quantiles(latencies: &BTreeMap<&str, Latency>, page: &mut DescriptorEncoder<'_>) -> fmt::Result {
    let (name, help) = ("millrace_request_latency_seconds", "Percentiles of the last 30 to 60 seconds.");
    let mut family = page.encode_descriptor(name, help, None, MetricType::Gauge)?;
    for (&api, latency) in latencies {
        for quantile in QUANTILES {
            let Some(seconds) = latency.recent_quantile(quantile) else { continue };
            let labels = [("api", api), ("quantile", &quantile.to_string())];
            family.encode_family(&labels)?.encode_gauge(&seconds)?;
        }
    }
    Ok(())
}
