//! The series for consumer lag. Those that count offsets have kafka_exporter's names.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;

use super::page::{PageWriter, distinct_label};

#[derive(Debug, Clone)]
pub struct PartitionLag {
    pub group: SmolStr,
    pub topic: SmolStr,
    pub partition: i32,
    pub offset: i64,
    /// `None` if the partition's leader has not answered.
    pub lag: Option<Lag>,
}

#[derive(Debug, Clone, Copy)]
pub struct Lag {
    pub records: i64,
    /// The age of the first record after the committed offset.
    pub seconds: f64,
}

#[derive(Debug, Clone, Default)]
pub struct LagReport {
    /// The entries of one group and topic are adjacent.
    pub commits: Arc<[PartitionLag]>,
    /// The commits that there was no room for.
    pub omitted: usize,
    pub age: Duration,
}

pub fn encode(report: &LagReport, with_partitions: bool, page: &mut PageWriter<'_>) -> fmt::Result {
    let topics: Vec<_> = (report.commits.chunk_by(|a, b| (&a.group, &a.topic) == (&b.group, &b.topic)))
        .map(|commits| (distinct_label(&commits[0].group), commits))
        .collect();
    let topics = || {
        topics
            .iter()
            .map(|(group, commits)| ([("consumergroup", &**group), ("topic", &*commits[0].topic)], *commits))
    };
    let sums = topics().filter_map(|(labels, commits)| {
        Some((labels, lags(commits).map(|lag| lag.records).reduce(i64::saturating_add)?))
    });
    page.family("kafka_consumergroup_lag_sum", "A group's lag in a topic, in offsets.", sums)?;
    let ages = topics().filter_map(|(labels, commits)| {
        Some((labels, lags(commits).map(|lag| lag.seconds).reduce(f64::max)?))
    });
    page.family(
        "millrace_consumergroup_lag_seconds",
        "The age of the oldest record that it has yet to commit.",
        ages,
    )?;

    let partitions = || {
        let topics = topics().filter(|_| with_partitions);
        topics.flat_map(|(labels, commits)| {
            commits.iter().map(move |commit| ((labels, [("partition", commit.partition)]), commit))
        })
    };
    let lags = partitions().filter_map(|(labels, commit)| Some((labels, commit.lag?.records)));
    page.family("kafka_consumergroup_lag", "A group's lag in a partition, in offsets.", lags)?;
    let offsets = partitions().map(|(labels, commit)| (labels, commit.offset));
    page.family("kafka_consumergroup_current_offset", "Its committed offset there.", offsets)?;

    let unknown = report.omitted + report.commits.iter().filter(|commit| commit.lag.is_none()).count();
    page.single("millrace_lag_unknown_commits", "Commits whose lag is not shown.", unknown)?;
    page.single("millrace_lag_age_seconds", "How long ago the lag was measured.", report.age.as_secs_f64())
}

fn lags(commits: &[PartitionLag]) -> impl Iterator<Item = Lag> {
    commits.iter().filter_map(|commit| commit.lag)
}
