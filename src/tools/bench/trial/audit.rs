//! Accounts for every record of a job that has ended.

use std::collections::BTreeMap;
use std::mem;

use crate::client::{Cluster, ClusterError, OffsetSpec};
use crate::tools::bench::generator::{Deliveries, LoadJob, MissingRecords};
use crate::tools::bench::intervals::JobSnapshot;
use crate::tools::bench::outcome::RecordCounts;

pub async fn records(cluster: &Cluster, job: &LoadJob) -> RecordCounts {
    let JobSnapshot { counts, due, .. } = JobSnapshot::now(job);
    let deliveries = job
        .all_stats()
        .map(|mut stats| mem::take(&mut stats.deliveries))
        .fold(Deliveries::default(), Deliveries::merge);
    let missing = deliveries.missing(job.workload.reads_per_record());
    // Without the end offsets, only a skipped record can be called lost.
    let ends = ends(cluster, job, &missing).await.unwrap_or_default();
    let is_at_end = |records: &&MissingRecords| {
        ends.get(&(records.topic, records.partition)).is_some_and(|&end| records.position >= end)
    };
    let vanished: u64 = missing.iter().filter(is_at_end).map(|records| records.trailing).sum();
    RecordCounts {
        acknowledged: counts.acknowledged,
        failed: counts.failed,
        unanswered: due - counts.answered(),
        received: counts.received,
        repeated: counts.repeated,
        lost: missing.iter().map(|records| records.skipped).sum::<u64>() + vanished,
        unread: missing.iter().map(|records| records.trailing).sum::<u64>() - vanished,
    }
}

/// The end offsets of the topics that lack records, by topic and partition.
async fn ends(
    cluster: &Cluster,
    job: &LoadJob,
    missing: &[MissingRecords],
) -> Result<BTreeMap<(usize, usize), i64>, ClusterError> {
    let mut ends = BTreeMap::new();
    for (index, topic) in job.metadata.topics.iter().enumerate() {
        if missing.iter().any(|records| records.topic == index) {
            let metadata = cluster.metadata(std::slice::from_ref(&topic.name)).await?;
            let offsets =
                cluster.offsets(&metadata, &metadata.topics[0], 0..topic.leaders.len(), OffsetSpec::Latest);
            ends.extend(offsets.await?.into_iter().map(|(partition, end)| ((index, partition), end)));
        }
    }
    Ok(ends)
}
