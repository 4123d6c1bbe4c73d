//! What a run found. The JSON report is these types.

use std::collections::BTreeMap;

use serde::Serialize;

use super::cores::CoreUsage;
use super::latency::{LatencySummary, RecordLatencies};

#[derive(Debug, Serialize)]
pub struct RunResult {
    /// Records a second. A closed loop has none.
    pub offered_rate: Option<u64>,
    /// When the warm-up ended.
    pub started_unix_seconds: f64,
    #[serde(flatten)]
    pub figures: RunFigures,
    pub planned_seconds: f64,
    pub interrupted: bool,
    pub durability: String,
    /// The share of its time that the generator's busiest thread worked.
    pub generator_busy: f64,
    pub drain_seconds: Option<f64>,
    pub cores: Vec<CoreUsage>,
    pub invalid: Vec<String>,
    pub intervals: Vec<Interval>,
    /// In HdrHistogram's format.
    #[serde(skip)]
    pub interval_log: Vec<u8>,
}

/// The figures of one run, or of several together.
#[derive(Debug, Clone, Default, Serialize)]
pub struct RunFigures {
    /// The measured time. Like the rates, it leaves out the warm-up.
    pub seconds: f64,
    pub records_per_second: f64,
    pub requests_per_second: f64,
    pub latency_ns: RecordLatencies,
    pub records: RecordCounts,
    pub errors: BTreeMap<String, u64>,
}

/// What became of the records, those of the warm-up too.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct RecordCounts {
    pub acknowledged: u64,
    pub failed: u64,
    pub unanswered: u64,
    /// This and those below count once for each subscription.
    pub received: u64,
    pub repeated: u64,
    /// Acknowledged, but a consumer passed their offsets without finding them.
    pub lost: u64,
    /// Acknowledged, but the run ended before a consumer reached them.
    pub unread: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Interval {
    /// When the interval ended, counted from the end of the warm-up.
    pub end_seconds: f64,
    pub records_per_second: f64,
    pub received_per_second: f64,
    /// Records that were due and had no answer.
    pub behind: u64,
    pub backlog: u64,
    /// The latencies of the records that were answered or read in this interval.
    pub publish_ns: Option<LatencySummary>,
    pub end_to_end_ns: Option<LatencySummary>,
    pub lateness_ns: Option<LatencySummary>,
}

impl RunResult {
    pub fn is_valid(&self) -> bool {
        self.invalid.is_empty()
    }
}

impl RunFigures {
    /// Histograms are merged, since percentiles cannot be averaged.
    pub fn merge(mut self, other: &Self) -> Self {
        let seconds = self.seconds + other.seconds;
        let mean = |ours: f64, theirs: f64| (ours * self.seconds + theirs * other.seconds) / seconds;
        self.records_per_second = mean(self.records_per_second, other.records_per_second);
        self.requests_per_second = mean(self.requests_per_second, other.requests_per_second);
        self.seconds = seconds;
        self.latency_ns.add(&other.latency_ns);
        self.records = self.records.plus(other.records);
        for (error, count) in &other.errors {
            *self.errors.entry(error.clone()).or_default() += count;
        }
        self
    }
}

impl RecordCounts {
    fn plus(self, other: Self) -> Self {
        Self {
            acknowledged: self.acknowledged + other.acknowledged,
            failed: self.failed + other.failed,
            unanswered: self.unanswered + other.unanswered,
            received: self.received + other.received,
            repeated: self.repeated + other.repeated,
            lost: self.lost + other.lost,
            unread: self.unread + other.unread,
        }
    }
}
