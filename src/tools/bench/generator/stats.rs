//! What one worker thread has counted and timed.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use super::{Deliveries, Nanos};
use crate::tools::bench::latency::RecordLatencies;

/// Bounds the table of errors, since a broker's messages may differ each time.
const MOST_KINDS_OF_ERROR: usize = 50;

#[derive(Default)]
pub struct WorkerStats {
    pub counts: JobCounts,
    /// The latencies since they were last collected.
    pub latencies: RecordLatencies,
    /// Every publish latency, if the job keeps them.
    pub samples: Option<Vec<PublishSample>>,
    pub errors: BTreeMap<String, u64>,
    pub deliveries: Deliveries,
    /// Why a client could not get ready.
    pub failure: Option<String>,
    /// The thread's time since the warm-up, and the part of it that was not spent waiting.
    pub watched: Duration,
    pub busy: Duration,
}

#[derive(Debug, Clone, Copy)]
pub struct PublishSample {
    pub due: Nanos,
    pub latency: Nanos,
}

/// Counts since the run began.
#[derive(Debug, Clone, Copy, Default)]
pub struct JobCounts {
    pub ready_clients: usize,
    pub finished_producers: usize,
    pub requests: u64,
    pub sent: u64,
    pub acknowledged: u64,
    pub failed: u64,
    /// Records that were read, counted once for each subscription, without repeats.
    pub received: u64,
    /// The received records, plus the missing ones between them.
    pub passed: u64,
    pub repeated: u64,
    /// How often a consumer found itself beyond the end of a partition.
    pub shrunken_logs: u64,
    pub errors: u64,
}

impl WorkerStats {
    pub fn record_publish(&mut self, due: Nanos, latency: Nanos) {
        self.latencies.publish.record(latency);
        if let Some(samples) = &mut self.samples {
            samples.push(PublishSample { due, latency });
        }
    }

    pub fn record_error(&mut self, error: impl Display) {
        let mut text = error.to_string();
        if self.errors.len() >= MOST_KINDS_OF_ERROR && !self.errors.contains_key(&text) {
            text = "others".into();
        }
        *self.errors.entry(text).or_default() += 1;
        self.counts.errors += 1;
    }
}

impl JobCounts {
    pub fn plus(self, other: Self) -> Self {
        Self {
            ready_clients: self.ready_clients + other.ready_clients,
            finished_producers: self.finished_producers + other.finished_producers,
            requests: self.requests + other.requests,
            sent: self.sent + other.sent,
            acknowledged: self.acknowledged + other.acknowledged,
            failed: self.failed + other.failed,
            received: self.received + other.received,
            passed: self.passed + other.passed,
            repeated: self.repeated + other.repeated,
            shrunken_logs: self.shrunken_logs + other.shrunken_logs,
            errors: self.errors + other.errors,
        }
    }

    pub fn answered(&self) -> u64 {
        self.acknowledged + self.failed
    }

    /// What the subscriptions have yet to read. A lost record is not waited for.
    pub fn backlog(&self, reads_per_record: usize) -> u64 {
        let unread = (self.acknowledged * reads_per_record as u64).saturating_sub(self.received);
        unread.min((self.answered() * reads_per_record as u64).saturating_sub(self.passed))
    }
}
