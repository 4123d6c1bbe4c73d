//! The cores' snapshots as one page of text.

use std::sync::Mutex;
use std::{fmt, slice};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::registry::Registry;

use super::page::PageWriter;
use super::{LagReport, MetricsSnapshot, PoolIdleRatios, groups, lag, process, requests, throttling, topics};
use crate::config::Roles;
use MetricReader::{Age, Count, Gauge, Ratio, Seconds};

/// How to read a metric from one core's snapshot.
#[derive(Clone, Copy)]
enum MetricReader {
    Count(fn(&MetricsSnapshot) -> u64),
    Seconds(fn(&MetricsSnapshot) -> f64),
    Gauge(fn(&MetricsSnapshot) -> usize),
    Ratio(fn(&MetricsSnapshot) -> f64),
    /// In milliseconds.
    Age(fn(&MetricsSnapshot) -> usize),
}

/// A metric's name, its help, and its value.
type Metric = (&'static str, &'static str, MetricReader);

#[rustfmt::skip]
const PER_CORE: &[Metric] = &[
    ("millrace_core_busy_seconds_total", "Time spent running tasks and their I/O.", Seconds(|s| s.times.busy.as_secs_f64())),
    ("millrace_core_controller_seconds_total", "The part of the busy time that the controller's task queue took.", Seconds(|s| s.times.controller.as_secs_f64())),
    ("millrace_core_idle_seconds_total", "Time spent parked, or polling for work.", Seconds(|s| s.times.idle.as_secs_f64())),
    ("millrace_core_cpu_seconds_total", "CPU time of the core's thread.", Seconds(|s| s.times.cpu.as_secs_f64())),
    ("millrace_core_idle_ratio", "The idle share of the last five seconds.", Ratio(|s| s.recent.idle())),
    ("millrace_connections", "Open client connections.", Gauge(|s| s.connections.iter().map(|(_, count)| count).sum())),
    ("millrace_connection_moves_total", "Connections that left the core for another.", Count(|s| s.counts.connections_moved.get())),
    ("millrace_stalled_connections_closed_total", "Connections closed because they held memory and made no progress.", Count(|s| s.counts.stalled_connections_closed.get())),
    ("millrace_logins_total", "New connections that passed their listener's TLS and SASL.", Count(|s| s.counts.authentications.get())),
    ("millrace_failed_logins_total", "TLS handshakes and SASL authentications that failed, re-authentications too.", Count(|s| s.counts.failed_authentications.get())),
    ("millrace_repeated_logins_total", "Re-authentications that succeeded.", Count(|s| s.counts.reauthentications.get())),
    ("millrace_expired_logins_total", "Connections that were closed because their SASL session had expired.", Count(|s| s.counts.expired_authentications.get())),
    ("millrace_partitions", "Partitions that the core owns.", Gauge(|s| s.counts.partitions.get())),
    ("millrace_partition_handovers_total", "Partitions that the core has taken over from other cores.", Count(|s| s.counts.partitions_received.get())),
    ("millrace_cross_core_messages_sent_total", "Messages sent to other cores.", Count(|s| s.counts.messages_sent.get())),
    ("millrace_cross_core_messages_received_total", "Messages received from other cores.", Count(|s| s.counts.messages_received.get())),
    ("millrace_received_bytes_total", "Bytes read from clients.", Count(|s| s.counts.bytes_received.get())),
    ("millrace_sent_copy_bytes_total", "Bytes sent to clients from memory.", Count(|s| s.counts.bytes_sent_by_copy.get())),
    ("millrace_sent_sendfile_bytes_total", "Bytes sent to clients by sendfile.", Count(|s| s.counts.bytes_sent_by_sendfile.get())),
    ("millrace_cold_reads_total", "Fetched ranges that had to be read from the disk first.", Count(|s| s.counts.cold_reads.get())),
    ("millrace_journal_writes_total", "Durable writes to the journal.", Count(|s| s.counts.journal_writes.get())),
    ("millrace_journal_written_bytes_total", "Bytes in those writes, padding included.", Count(|s| s.counts.journal_bytes.get())),
    ("millrace_journaled_syncs_total", "Syncs of a partition that shared a write to the journal.", Count(|s| s.counts.journaled_syncs.get())),
    ("millrace_separate_syncs_total", "Syncs of a partition that bypassed the journal.", Count(|s| s.counts.separate_syncs.get())),
    ("millrace_authorization_denials_total", "Operations that the ACLs did not allow.", Count(|s| s.counts.denials.get())),
    ("millrace_oldest_open_transaction_seconds", "The age of the oldest transaction that is open in a partition led here.", Age(|s| s.counts.oldest_transaction_ms.get())),
    ("millrace_fetch_sessions", "Incremental fetch sessions.", Gauge(|s| s.counts.fetch_sessions.get())),
    ("millrace_fetch_session_partitions", "Partitions that fetch sessions hold.", Gauge(|s| s.counts.fetch_session_partitions.get())),
    ("millrace_fetch_session_evictions_total", "Fetch sessions dropped to make room for others.", Count(|s| s.counts.fetch_session_evictions.get())),
];

/// One series for the whole broker, under the names that Kafka dashboards query.
#[rustfmt::skip]
const PER_BROKER: &[Metric] = &[
    ("kafka_server_fetchsessioncache_numincrementalfetchsessions", "Incremental fetch sessions.", Gauge(|s| s.counts.fetch_sessions.get())),
    ("kafka_server_fetchsessioncache_numincrementalfetchpartitionscached", "Partitions that fetch sessions hold.", Gauge(|s| s.counts.fetch_session_partitions.get())),
    ("kafka_server_fetchsessioncache_incrementalfetchsessionevictions_total", "Fetch sessions dropped to make room for others.", Count(|s| s.counts.fetch_session_evictions.get())),
    ("millrace_tls_refused_renewals", "Listeners and links that keep their old stores because the files are unusable.", Gauge(|s| s.counts.refused_renewals.get())),
    ("kafka_log_logmanager_offlinelogdirectorycount", "Log directories that have failed.", Gauge(|s| s.gauges.failed_dirs)),
    ("millrace_full_log_directories", "Log directories that refuse writes for lack of room.", Gauge(|s| s.gauges.full_dirs)),
    ("millrace_stalled_log_directories", "Log directories whose disks do not answer.", Gauge(|s| s.gauges.stalled_dirs)),
    ("kafka_network_socketserver_networkprocessoravgidle_percent", "The cores' mean idle ratio, from 0 to 1.", Ratio(|s| s.recent.idle())),
];

/// Dashboards count brokers by these series, so a node without the broker role has none.
#[rustfmt::skip]
const OF_A_BROKER: &[Metric] = &[
    ("kafka_server_replicamanager_partitioncount", "Replicas on this broker.", Gauge(|s| s.counts.partitions.get())),
    ("kafka_server_replicamanager_leadercount", "Partitions that this broker leads.", Gauge(|s| s.gauges.leaders)),
    ("kafka_server_replicamanager_underreplicatedpartitions", "Led partitions with a replica out of sync.", Gauge(|s| s.gauges.under_replicated)),
    ("kafka_server_replicamanager_underminisrpartitioncount", "Led partitions with fewer in sync than min.insync.replicas.", Gauge(|s| s.gauges.under_min_isr)),
    ("kafka_server_replicamanager_atminisrpartitioncount", "Led partitions with just min.insync.replicas in sync.", Gauge(|s| s.gauges.at_min_isr)),
    ("kafka_server_replicamanager_isrshrinks_total", "Times that a led partition's in-sync replicas became fewer.", Count(|s| s.counts.isr_shrinks.get())),
    ("kafka_server_replicamanager_isrexpands_total", "Times that they became more.", Count(|s| s.counts.isr_expands.get())),
];

/// Zero on a controller that is not active, so that a sum over the nodes is right.
#[rustfmt::skip]
const OF_A_CONTROLLER: &[Metric] = &[
    ("kafka_controller_kafkacontroller_activecontrollercount", "1 on the active controller.", Gauge(|s| s.gauges.active_controllers)),
    ("kafka_controller_kafkacontroller_offlinepartitionscount", "Partitions without a leader.", Gauge(|s| s.gauges.offline_partitions)),
    ("kafka_controller_kafkacontroller_activebrokercount", "Registered brokers that are not fenced.", Gauge(|s| s.gauges.active_brokers)),
    ("kafka_controller_controllerstats_uncleanleaderelections_total", "Elections that may have lost records.", Count(|s| s.quorum.gauges.unclean_elections)),
    ("kafka_controller_kafkacontroller_fencedbrokercount", "Registered brokers that are fenced.", Gauge(|s| s.gauges.fenced_brokers)),
];

/// What a page says of the node as a whole.
#[derive(Debug)]
pub struct NodeInfo {
    pub cluster_id: String,
    pub id: i32,
    pub roles: Roles,
    /// Of each listener that has a certificate.
    pub expiries: Vec<(String, i64)>,
    pub io_backend: &'static str,
    pub lag: Option<LagReport>,
    pub with_partitions: bool,
}

/// `cores` is in the order of the cores' numbers. Blocks.
pub fn render(cores: Vec<MetricsSnapshot>, node: NodeInfo) -> String {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(SnapshotCollector(Mutex::new(cores), node)));
    let mut page = String::new();
    text::encode(&mut page, &registry).expect("writing to a string cannot fail");
    requests::declare_summary(&mut page);
    page
}

/// A collector must be `Sync`, though this one is used once, on one thread.
#[derive(Debug)]
struct SnapshotCollector(Mutex<Vec<MetricsSnapshot>>, NodeInfo);

impl Collector for SnapshotCollector {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (cores, node, page) =
            (&*self.0.lock().map_err(|_| fmt::Error)?, &self.1, &mut PageWriter(encoder));
        encode_tables(cores, node.roles, page)?;
        encode_pools(
            &PoolIdleRatios::new(&cores.iter().map(|core| core.recent).collect::<Vec<_>>(), node.roles),
            page,
        )?;
        encode_connections(cores, page)?;
        encode_node(node, page)?;
        cores.first().map_or(Ok(()), |first| first.quorum.encode(page))?;
        process::encode(page)?;
        groups::encode(cores, page)?;
        throttling::encode(cores, page)?;
        requests::encode(cores, page)?;
        topics::encode(cores, page)?;
        node.lag.as_ref().map_or(Ok(()), |report| lag::encode(report, node.with_partitions, page))
    }
}

impl MetricReader {
    /// The sum over `cores`, the mean of a ratio, or the greatest age.
    fn of(self, cores: &[MetricsSnapshot]) -> f64 {
        let each = cores.iter();
        match self {
            Count(read) => each.map(read).sum::<u64>() as f64,
            Seconds(read) => each.map(read).sum(),
            Gauge(read) => each.map(read).sum::<usize>() as f64,
            Age(read) => each.map(read).max().unwrap_or(0) as f64 / 1000.0,
            Ratio(read) => each.map(read).sum::<f64>() / cores.len() as f64,
        }
    }
}

fn encode_tables(cores: &[MetricsSnapshot], roles: Roles, page: &mut PageWriter<'_>) -> fmt::Result {
    for &(name, help, number) in PER_CORE {
        let series = cores
            .iter()
            .enumerate()
            .map(|(core, snapshot)| ([("core", core)], number.of(slice::from_ref(snapshot))));
        page.family(name, help, series)?;
    }
    let tables = [(PER_BROKER, true), (OF_A_BROKER, roles.broker), (OF_A_CONTROLLER, roles.controller)];
    let mut shown = tables.into_iter().filter(|&(_, is_shown)| is_shown).flat_map(|(table, _)| table);
    shown.try_for_each(|&(name, help, number)| page.single(name, help, number.of(cores)))
}

fn encode_pools(pools: &PoolIdleRatios, page: &mut PageWriter<'_>) -> fmt::Result {
    let gauges = [
        ("requesthandleravgidle_percent", &pools.both()),
        ("requesthandleravgidlepercent_oneminuterate", &pools.both()),
        ("brokerrequesthandleravgidle_percent", &pools.broker),
        ("controllerrequesthandleravgidle_percent", &pools.controller),
    ];
    gauges.into_iter().filter(|(_, threads)| !threads.is_empty()).try_for_each(|(name, threads)| {
        let mean = threads.iter().sum::<f64>() / threads.len() as f64;
        page.single(
            &format!("kafka_server_kafkarequesthandlerpool_{name}"),
            "The pool's idle ratio, from 0 to 1.",
            mean,
        )
    })
}

fn encode_connections(cores: &[MetricsSnapshot], page: &mut PageWriter<'_>) -> fmt::Result {
    let series = cores.iter().enumerate().flat_map(|(core, snapshot)| {
        let labels = move |listener| ([("listener", listener)], [("networkProcessor", core)]);
        snapshot.connections.iter().map(move |(listener, count)| (labels(listener.as_str()), *count))
    });
    page.family("kafka_server_socket_server_metrics_connection_count", "Open connections, by core.", series)
}

fn encode_node(node: &NodeInfo, page: &mut PageWriter<'_>) -> fmt::Result {
    let labels = [("cluster_id", node.cluster_id.as_str()), ("node_id", &node.id.to_string())];
    page.family("millrace_node", "Which node this is.", [(labels, 1)])?;
    page.family("millrace_io_backend", "How the cores wait for I/O.", [([("backend", node.io_backend)], 1)])?;
    let expiries = node.expiries.iter().map(|(listener, end)| ([("listener", listener.as_str())], *end));
    page.family(
        "millrace_tls_certificate_expiry_timestamp_seconds",
        "When the certificate in use expires.",
        expiries,
    )
}
