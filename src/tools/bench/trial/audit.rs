//! Accounts for every record of a job that has ended.

use std::collections::BTreeMap;
use std::mem;

use crate::client::{Cluster, ClusterError, Position};
use crate::tools::bench::load::{Job, Ledger, Missing};
use crate::tools::bench::outcome::Records;
use crate::tools::bench::watch::Mark;

pub async fn records(cluster: &Cluster, job: &Job) -> Records {
    let Mark { counts, due, .. } = Mark::now(job);
    let ledger =
        job.desks().map(|mut desk| mem::take(&mut desk.ledger)).fold(Ledger::default(), Ledger::merge);
    let missing = ledger.missing(job.workload.readings());
    // Without the ends, nothing but a skipped record can be called lost.
    let ends = ends(cluster, job, &missing).await.unwrap_or_default();
    let is_at_end =
        |it: &&Missing| ends.get(&(it.topic, it.partition)).is_some_and(|&end| it.position >= end);
    let vanished: u64 = missing.iter().filter(is_at_end).map(|it| it.trailing).sum();
    Records {
        acknowledged: counts.acknowledged,
        failed: counts.failed,
        unanswered: due - counts.answered(),
        received: counts.received,
        repeated: counts.repeated,
        lost: missing.iter().map(|it| it.skipped).sum::<u64>() + vanished,
        unread: missing.iter().map(|it| it.trailing).sum::<u64>() - vanished,
    }
}

pub fn errors(job: &Job) -> BTreeMap<String, u64> {
    let mut errors = BTreeMap::new();
    for (error, count) in job.desks().flat_map(|desk| desk.errors.clone()) {
        *errors.entry(error).or_default() += count;
    }
    errors
}

/// The end offsets of the topics that lack records, by topic and partition.
async fn ends(
    cluster: &Cluster,
    job: &Job,
    missing: &[Missing],
) -> Result<BTreeMap<(usize, usize), i64>, ClusterError> {
    let mut ends = BTreeMap::new();
    for (index, topic) in job.layout.topics.iter().enumerate() {
        if missing.iter().any(|it| it.topic == index) {
            let layout = cluster.layout(std::slice::from_ref(&topic.name)).await?;
            let offsets = cluster.offsets(&layout, &layout.topics[0], 0..topic.leaders.len(), Position::End);
            ends.extend(offsets.await?.into_iter().map(|(partition, end)| ((index, partition), end)));
        }
    }
    Ok(ends)
}
