//! Collects what the threads of a running job measure, an interval at a time.

use std::time::{Duration, SystemTime};

use super::generator::{JobCounts, LoadJob, Nanos, due_before, nanos};
use super::latency::RecordLatencies;
use super::outcome::Interval;
use super::report::IntervalLog;

/// How far a job had got at one moment.
#[derive(Debug, Clone, Copy, Default)]
pub struct JobSnapshot {
    pub time: Nanos,
    pub counts: JobCounts,
    pub due: u64,
    /// Records that are due, and not answered.
    pub behind: u64,
    /// Records that are acknowledged, and not read.
    pub backlog: u64,
}

pub struct IntervalCollector {
    /// The end of the warm-up.
    pub first: JobSnapshot,
    pub started: SystemTime,
    pub latencies: RecordLatencies,
    pub intervals: Vec<Interval>,
    pub log: IntervalLog,
    last: JobSnapshot,
}

impl JobSnapshot {
    pub fn now(job: &LoadJob) -> Self {
        let time = job.now();
        let counts = job.counts();
        let scheduled = job.workload.rate.fixed().map(|rate| due_before(time.min(job.end()), rate));
        let due = scheduled.unwrap_or(0).max(counts.sent);
        let behind = if scheduled.is_some() { due - counts.answered() } else { 0 };
        Self { time, counts, due, behind, backlog: counts.backlog(job.workload.reads_per_record()) }
    }

    pub fn seconds_since(&self, earlier: &Self) -> f64 {
        (self.time - earlier.time).max(1) as f64 / 1e9
    }

    pub fn rate_since(&self, earlier: &Self, count: impl Fn(&JobCounts) -> u64) -> f64 {
        (count(&self.counts) - count(&earlier.counts)) as f64 / self.seconds_since(earlier)
    }
}

impl IntervalCollector {
    pub fn begin(job: &LoadJob) -> Self {
        let first = JobSnapshot::now(job);
        let started = SystemTime::now();
        let log = IntervalLog::new(started);
        Self {
            first,
            started,
            latencies: RecordLatencies::default(),
            intervals: Vec::new(),
            log,
            last: first,
        }
    }

    /// When the current interval is over.
    pub fn next_collection(&self, job: &LoadJob) -> Nanos {
        nanos(job.workload.warm_up) + nanos(job.workload.interval()) * (self.intervals.len() as u64 + 1)
    }

    /// Ends an interval. The rates run up to `snapshot`. The latencies are all those recorded since the last call.
    pub fn collect(&mut self, job: &LoadJob, snapshot: JobSnapshot) -> &Interval {
        let mut latencies = RecordLatencies::default();
        for fresh in job.swap_latencies() {
            latencies.add(&fresh);
        }
        self.latencies.add(&latencies);
        let since_start = |snapshot: &JobSnapshot| Duration::from_nanos(snapshot.time - self.first.time);
        self.log.add(since_start(&self.last)..since_start(&snapshot), &latencies);
        self.intervals.push(Interval {
            end_seconds: since_start(&snapshot).as_secs_f64(),
            records_per_second: snapshot.rate_since(&self.last, |counts| counts.acknowledged),
            received_per_second: snapshot.rate_since(&self.last, |counts| counts.received),
            behind: snapshot.behind,
            backlog: snapshot.backlog,
            publish_ns: latencies.publish.summary(),
            end_to_end_ns: latencies.end_to_end.summary(),
            lateness_ns: latencies.lateness.summary(),
        });
        self.last = snapshot;
        self.intervals.last().expect("one was just added")
    }
}
