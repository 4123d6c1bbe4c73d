//! Produce latency at a fixed rate, for windows of time that the caller chooses afterwards.
//!
//! The producer is that of a latency run. Here it also keeps every record's latency, to sort them into the windows.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::topics::PARTITIONS_PER_TOPIC;
use super::{LoadResult, millis};
use crate::client::{Cluster, ClusterMetadata};
use crate::config::quote;
use crate::runtime::{Flag, Machine};
use crate::text::{counted, say};
use crate::tools::bench::generator::{
    FINAL_WAIT, LoadJob, Nanos, PublishSample, STAMP_SIZE, WorkerPool, nanos,
};
use crate::tools::bench::latency::LatencyHistogram;
use crate::tools::bench::workload::{LARGEST_RECORD, LONGEST_RUN, MOST_IN_FLIGHT, Rate, Workload};

#[derive(clap::Args)]
pub struct PaceLoad {
    /// Records a second, each in a request of its own, to the partitions in turn
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=Rate::HIGHEST))]
    rate: u64,
    /// Bytes in each value, from 16
    #[arg(long, value_name = "BYTES")]
    #[arg(value_parser = clap::value_parser!(u64).range(STAMP_SIZE as u64..=LARGEST_RECORD as u64))]
    record_size: u64,
}

impl PaceLoad {
    /// Writes until `input` resolves. Each of its lines is a window, and with none the whole run is one.
    pub async fn run(
        &self,
        cluster: &Cluster,
        metadata: ClusterMetadata,
        input: impl Future<Output = LoadResult<String>>,
    ) -> LoadResult<Vec<Value>> {
        let [topic] = &metadata.topics[..] else {
            return Err(format!("pace writes to at most {PARTITIONS_PER_TOPIC} partitions").into());
        };
        let workload = self.workload(topic.leaders.len());
        let mut pool = WorkerPool::start(&Machine::new(Some(NonZeroUsize::MIN), None)?)?;
        let job = Arc::new(LoadJob::new(&workload, cluster.config.clone(), metadata, pool.threads()));
        job.keep_samples();
        pool.assign(&job);
        job.await_clients(&*cluster.runtime, &Flag::default()).await?;

        let began = SystemTime::now().duration_since(UNIX_EPOCH)?;
        job.begin();
        say("writing");
        let input = input.await?;
        job.end_now();
        job.await_answers(&*cluster.runtime, || FINAL_WAIT).await;
        job.close();
        check_all_acknowledged(&job)?;

        let samples = job.take_samples();
        let mut windows: Vec<_> = input.lines().filter(|line| !line.trim().is_empty()).map(Some).collect();
        windows.extend(windows.is_empty().then_some(None));
        let summarize_window = |line: Option<&str>| {
            let window = line.map_or(Ok(0..Nanos::MAX), |line| parse_window(line, began))?;
            let empty =
                || format!("no record was due in the window {}", quote(line.unwrap_or_default())).into();
            summarize(&samples, window).ok_or_else(empty)
        };
        windows.into_iter().map(summarize_window).collect()
    }

    fn workload(&self, partitions: usize) -> Workload {
        Workload {
            partitions,
            consumers: 0,
            rate: Rate::PerSecond(self.rate),
            duration: LONGEST_RUN,
            warm_up: Duration::ZERO,
            record_size: self.record_size as usize,
            random_ratio: 1.0,
            idempotence: Some(false),
            batch_size: 0,
            max_request_size: 0,
            max_in_flight: MOST_IN_FLIGHT,
            ..Workload::default()
        }
    }
}

/// The latencies would leave out a record that has no acknowledgement.
fn check_all_acknowledged(job: &LoadJob) -> Result<(), String> {
    let counts = job.counts();
    match counts.sent - counts.acknowledged {
        0 => Ok(()),
        missing => {
            let errors: String = job.errors().keys().map(|error| format!("; {error}")).collect();
            Err(format!("no acknowledgement came for {}{errors}", counted(missing as usize, "record")))
        }
    }
}

/// Reads `FROM TO` in Unix seconds. `began` is the start of the run, on the same clock.
fn parse_window(line: &str, began: Duration) -> Result<Range<Nanos>, String> {
    let time =
        |text: &str| Some(nanos(Duration::try_from_secs_f64(text.parse().ok()?).ok()?.saturating_sub(began)));
    match line.split_whitespace().map(time).collect::<Vec<_>>()[..] {
        [Some(from), Some(to)] => Ok(from..to),
        _ => Err(format!("{} is not a window; use FROM TO, in Unix seconds", quote(line))),
    }
}

/// `None` if no record was due in the window.
fn summarize(samples: &[PublishSample], window: Range<Nanos>) -> Option<Value> {
    let mut histogram = LatencyHistogram::default();
    for sample in samples.iter().filter(|sample| window.contains(&sample.due)) {
        histogram.record(sample.latency);
    }
    let at = |quantile| histogram.at(quantile).map(Duration::from_nanos).map(millis);
    Some(json!({ "records": histogram.0.len(), "p50_ms": at(0.5)?, "p99_ms": at(0.99)?, "max_ms": at(1.0)? }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_counts_the_records_that_were_due_in_it_however_late_their_answers() {
        let samples = [(400, 1), (600, 900), (1400, 3), (1500, 4)].map(|(due_ms, latency_ms)| {
            PublishSample { due: due_ms * 1_000_000, latency: latency_ms * 1_000_000 }
        });
        let window = |line| parse_window(line, Duration::from_secs(100));

        let summary = summarize(&samples, window("100.5 101.5").unwrap()).unwrap();
        assert_eq!(summary["records"], 2);
        assert_eq!(summary["max_ms"].as_f64().unwrap().round(), 900.0);
        assert_eq!(summarize(&samples, window("1 2").unwrap()), None);
        assert!(["100", "1 2 3", "a b", "-1 2"].into_iter().all(|line| window(line).is_err()));
    }
}
