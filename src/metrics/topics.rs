//! The series for each topic and each partition. Kafka's counterpart is `BrokerTopicMetrics`.

use std::collections::BTreeMap;
use std::fmt;

use smol_str::SmolStr;

use super::MetricsSnapshot;
use super::page::PageWriter;

/// What one core has seen of one topic. Requests count once for each partition, as in Kafka.
#[derive(Debug, Clone, Copy, Default)]
pub struct TopicTraffic {
    pub bytes_in: u64,
    pub records_in: u64,
    /// To consumers.
    pub bytes_out: u64,
    pub produces: u64,
    pub failed_produces: u64,
    pub fetches: u64,
    pub failed_fetches: u64,
}

#[derive(Debug)]
pub struct ReplicaGauges {
    pub topic: SmolStr,
    pub index: i32,
    pub bytes: u64,
    pub leading: Option<LeaderGauges>,
}

#[derive(Debug, Clone, Copy)]
pub struct LeaderGauges {
    pub replicas: usize,
    pub in_sync: usize,
    /// How `in_sync` compares with `min.insync.replicas`.
    pub margin: std::cmp::Ordering,
    pub high_watermark: i64,
}

type SeriesReader<T, V> = (&'static str, &'static str, fn(&T) -> V);

#[rustfmt::skip]
const OF_A_TOPIC: &[SeriesReader<TopicTraffic, u64>] = &[
    ("kafka_server_brokertopicmetrics_bytesin_total", "Bytes of batches appended as the leader.", |traffic| traffic.bytes_in),
    ("kafka_server_brokertopicmetrics_messagesin_total", "Records in those batches.", |traffic| traffic.records_in),
    ("kafka_server_brokertopicmetrics_bytesout_total", "Bytes of batches sent to consumers.", |traffic| traffic.bytes_out),
    ("kafka_server_brokertopicmetrics_totalproducerequests_total", "Partitions in produce requests.", |traffic| traffic.produces),
    ("kafka_server_brokertopicmetrics_failedproducerequests_total", "Those that got an error.", |traffic| traffic.failed_produces),
    ("kafka_server_brokertopicmetrics_totalfetchrequests_total", "Partitions in fetch responses.", |traffic| traffic.fetches),
    ("kafka_server_brokertopicmetrics_failedfetchrequests_total", "Those that got an error.", |traffic| traffic.failed_fetches),
];

#[rustfmt::skip]
const OF_A_LEADER: &[SeriesReader<LeaderGauges, i64>] = &[
    ("kafka_cluster_partition_replicascount", "The partition's replicas.", |leader| leader.replicas as i64),
    ("kafka_cluster_partition_atminisr", "1 if just min.insync.replicas are in sync.", |leader| leader.margin.is_eq().into()),
    ("kafka_cluster_partition_underminisr", "1 if fewer are.", |leader| leader.margin.is_lt().into()),
    ("kafka_topic_partition_under_replicated_partition", "1 if any is out of sync.", |leader| (leader.in_sync < leader.replicas).into()),
    ("kafka_topic_partition_current_offset", "The high watermark.", |leader| leader.high_watermark),
];

pub fn encode(cores: &[MetricsSnapshot], page: &mut PageWriter<'_>) -> fmt::Result {
    for (name, help, read) in OF_A_TOPIC {
        let mut sums = BTreeMap::<&str, u64>::new();
        for (topic, traffic) in cores.iter().flat_map(|core| &core.traffic) {
            *sums.entry(topic).or_default() += read(traffic);
        }
        page.family(name, help, sums.into_iter().map(|(topic, sum)| ([("topic", topic)], sum)))?;
    }
    let mut once: Vec<_> = cores.iter().flat_map(|core| &core.gauges.replicas).collect();
    // A partition that changed cores during the scrape may have been counted by both.
    let mut seen = rustc_hash::FxHashSet::default();
    once.retain(|&replica| seen.insert((&replica.topic, replica.index)));
    let replicas = || once.iter().copied();
    page.family(
        "kafka_log_log_size",
        "Bytes in the replica's segments.",
        replicas().map(|replica| (labels(replica), replica.bytes)),
    )?;
    OF_A_LEADER.iter().try_for_each(|(name, help, read)| {
        page.family(
            name,
            help,
            replicas().filter_map(|replica| Some((labels(replica), read(&replica.leading?)))),
        )
    })
}

type Labels<'a> = ([(&'static str, &'a str); 1], [(&'static str, i32); 1]);

fn labels(replica: &ReplicaGauges) -> Labels<'_> {
    ([("topic", &replica.topic)], [("partition", replica.index)])
}
