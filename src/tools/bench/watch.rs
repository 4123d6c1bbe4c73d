//! Watches a running job from outside, and collects what its threads measure, an interval at a time.

use std::time::{Duration, SystemTime};

use super::latency::Latencies;
use super::load::{Counts, Job, Nanos, due_before, nanos};
use super::outcome::Interval;
use super::report::IntervalLog;

/// How far a job had got at one moment.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mark {
    pub time: Nanos,
    pub counts: Counts,
    pub due: u64,
    /// Due, and not answered.
    pub behind: u64,
    /// Acknowledged, and not read.
    pub backlog: u64,
}

pub struct Watch {
    /// The end of the warm-up.
    pub first: Mark,
    pub started: SystemTime,
    pub latencies: Latencies,
    pub intervals: Vec<Interval>,
    pub log: IntervalLog,
    last: Mark,
}

impl Mark {
    pub fn now(job: &Job) -> Self {
        let (time, counts) = (job.now(), job.counts());
        let scheduled = job.workload.rate.fixed().map(|rate| due_before(time.min(job.end()), rate));
        let due = scheduled.unwrap_or(0).max(counts.sent);
        let behind = if scheduled.is_some() { due - counts.answered() } else { 0 };
        Self { time, counts, due, behind, backlog: counts.backlog(job.workload.readings()) }
    }

    pub fn seconds_since(&self, earlier: &Self) -> f64 {
        (self.time - earlier.time).max(1) as f64 / 1e9
    }

    pub fn rate_since(&self, earlier: &Self, count: impl Fn(&Counts) -> u64) -> f64 {
        (count(&self.counts) - count(&earlier.counts)) as f64 / self.seconds_since(earlier)
    }
}

impl Watch {
    pub fn begin(job: &Job) -> Self {
        let (first, started) = (Mark::now(job), SystemTime::now());
        let log = IntervalLog::new(started);
        Self { first, started, latencies: Latencies::default(), intervals: Vec::new(), log, last: first }
    }

    /// When the current interval is over.
    pub fn next_collection(&self, job: &Job) -> Nanos {
        nanos(job.workload.warm_up) + nanos(job.workload.interval()) * (self.intervals.len() as u64 + 1)
    }

    /// Ends an interval. The rates are those until `mark`, and the latencies all that have come since the last.
    pub fn collect(&mut self, job: &Job, mark: Mark) -> &Interval {
        let mut latencies = Latencies::default();
        for fresh in job.swap_latencies() {
            latencies.add(&fresh);
        }
        self.latencies.add(&latencies);
        let since_start = |mark: &Mark| Duration::from_nanos(mark.time - self.first.time);
        self.log.add(since_start(&self.last)..since_start(&mark), &latencies);
        self.intervals.push(Interval {
            end_seconds: since_start(&mark).as_secs_f64(),
            records_per_second: mark.rate_since(&self.last, |counts| counts.acknowledged),
            received_per_second: mark.rate_since(&self.last, |counts| counts.received),
            behind: mark.behind,
            backlog: mark.backlog,
            publish_ns: latencies.publish.summary(),
            end_to_end_ns: latencies.end_to_end.summary(),
            lateness_ns: latencies.lateness.summary(),
        });
        self.last = mark;
        self.intervals.last().expect("one was just added")
    }
}
