//! What the screen shows, from two readings of a node's metrics.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::client::MetricSample;

const POOL: &str = "kafka_server_kafkarequesthandlerpool_";

pub struct MetricsPage {
    time: Instant,
    /// The samples, by metric name.
    families: BTreeMap<String, Vec<MetricSample>>,
}

/// What one screen shows. Rates are per second.
pub struct NodeFigures {
    pub node: String,
    pub cluster: String,
    pub backend: String,
    /// The idle ratios of the whole node, of its broker and of its controller.
    pub idle: [Option<f64>; 3],
    pub under_replicated: f64,
    pub cores: Vec<CoreRow>,
    /// The lists have the busiest, or the furthest behind, first.
    pub requests: Vec<RequestRow>,
    pub topics: Vec<TopicRow>,
    pub groups: Vec<GroupRow>,
}

pub struct CoreRow {
    pub idle: f64,
    pub partitions: f64,
    pub connections: f64,
    pub messages_sent: f64,
    pub messages_received: f64,
}

pub struct RequestRow {
    pub api: String,
    pub rate: f64,
    /// p50, p99, p99.9 and the most, in seconds.
    pub latencies: [f64; 4],
}

pub struct TopicRow {
    pub name: String,
    pub records_in: f64,
    pub bytes_in: f64,
    pub bytes_out: f64,
}

pub struct GroupRow {
    pub name: String,
    pub topic: String,
    pub records: f64,
    pub seconds: f64,
}

/// A family's values, by one of its labels.
type ValuesByLabel<'a> = BTreeMap<&'a str, f64>;

impl MetricsPage {
    /// `None` unless the samples are a Millrace node's.
    pub fn new(time: Instant, samples: Vec<MetricSample>) -> Option<Self> {
        let mut families = BTreeMap::<_, Vec<_>>::new();
        samples.into_iter().for_each(|sample| families.entry(sample.name.clone()).or_default().push(sample));
        families.contains_key("millrace_node").then_some(Self { time, families })
    }

    fn family(&self, name: &str) -> &[MetricSample] {
        self.families.get(name).map_or(&[], Vec::as_slice)
    }

    fn by(&self, name: &str, label: &str) -> ValuesByLabel<'_> {
        self.family(name).iter().map(|sample| (sample.label(label), sample.value)).collect()
    }

    /// Zero with no earlier reading, and for a counter that has started again.
    fn rates(&self, before: Option<&Self>, name: &str, label: &str) -> ValuesByLabel<'_> {
        let before = before.unwrap_or(self);
        let mut values = self.by(name, label);
        let earlier = before.by(name, label);
        let seconds = (self.time - before.time).as_secs_f64().max(1e-3);
        values.iter_mut().for_each(|(key, value)| *value = (*value - at(&earlier, key)).max(0.0) / seconds);
        values
    }
}

fn at(values: &ValuesByLabel<'_>, key: &str) -> f64 {
    values.get(key).copied().unwrap_or(0.0)
}

impl NodeFigures {
    pub fn between(before: Option<&MetricsPage>, now: &MetricsPage) -> Self {
        let label =
            |name, label| now.family(name).first().map_or("", |sample| sample.label(label)).to_owned();
        let single = |name: &str| now.family(name).first().map(|sample| sample.value);
        Self {
            node: label("millrace_node", "node_id"),
            cluster: label("millrace_node", "cluster_id"),
            backend: label("millrace_io_backend", "backend"),
            idle: ["", "broker", "controller"]
                .map(|role| single(&format!("{POOL}{role}requesthandleravgidle_percent"))),
            under_replicated: single("kafka_server_replicamanager_underreplicatedpartitions").unwrap_or(0.0),
            cores: cores(before, now),
            requests: requests(before, now),
            topics: topics(before, now),
            groups: groups(now),
        }
    }
}

fn cores(before: Option<&MetricsPage>, now: &MetricsPage) -> Vec<CoreRow> {
    let [busy, idle, sent, received] = [
        "core_busy_seconds",
        "core_idle_seconds",
        "cross_core_messages_sent",
        "cross_core_messages_received",
    ]
    .map(|name| now.rates(before, &format!("millrace_{name}_total"), "core"));
    let [partitions, connections] =
        ["millrace_partitions", "millrace_connections"].map(|name| now.by(name, "core"));
    let core = |recent: &MetricSample| {
        let core = recent.label("core");
        let busy = at(&busy, core);
        let idle = at(&idle, core);
        CoreRow {
            idle: if busy + idle > 0.0 { idle / (busy + idle) } else { recent.value },
            partitions: at(&partitions, core),
            connections: at(&connections, core),
            messages_sent: at(&sent, core),
            messages_received: at(&received, core),
        }
    };
    now.family("millrace_core_idle_ratio").iter().map(core).collect()
}

fn requests(before: Option<&MetricsPage>, now: &MetricsPage) -> Vec<RequestRow> {
    let samples = now.family("millrace_request_latency_seconds");
    let rates = now.rates(before, "millrace_request_duration_seconds_count", "api").into_iter().filter_map(
        |(api, rate)| {
            let find = |quantile| {
                samples
                    .iter()
                    .find(|sample| sample.label("api") == api && sample.label("quantile") == quantile)
                    .map(|sample| sample.value)
            };
            Some(RequestRow {
                api: api.into(),
                rate,
                latencies: [find("0.5")?, find("0.99")?, find("0.999")?, find("1")?],
            })
        },
    );
    greatest_first(rates.collect(), |row| row.rate)
}

fn topics(before: Option<&MetricsPage>, now: &MetricsPage) -> Vec<TopicRow> {
    let [records, bytes_in, bytes_out] = ["messagesin", "bytesin", "bytesout"]
        .map(|name| now.rates(before, &format!("kafka_server_brokertopicmetrics_{name}_total"), "topic"));
    let topic = |(name, records_in): (&str, f64)| TopicRow {
        name: name.into(),
        records_in,
        bytes_in: at(&bytes_in, name),
        bytes_out: at(&bytes_out, name),
    };
    greatest_first(records.into_iter().map(topic).collect(), |row| row.bytes_in + row.bytes_out)
}

/// The page has the two families in the same order.
fn groups(now: &MetricsPage) -> Vec<GroupRow> {
    let lags = now
        .family("kafka_consumergroup_lag_sum")
        .iter()
        .zip(now.family("millrace_consumergroup_lag_seconds"));
    let groups = lags.filter(|(records, _)| records.value > 0.0).map(|(records, seconds)| GroupRow {
        name: records.label("consumergroup").into(),
        topic: records.label("topic").into(),
        records: records.value,
        seconds: seconds.value,
    });
    greatest_first(groups.collect(), |row| row.records)
}

fn greatest_first<T>(mut items: Vec<T>, measure: impl Fn(&T) -> f64) -> Vec<T> {
    items.sort_by(|a, b| measure(b).total_cmp(&measure(a)));
    items
}
