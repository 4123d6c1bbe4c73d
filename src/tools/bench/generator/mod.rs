//! The load generator: producers and consumers on worker threads, and the state that they share with the main thread.

mod consumer;
mod deliveries;
mod pool;
mod producer;
mod schedule;
mod stats;
mod values;
mod worker;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

pub use self::deliveries::{Deliveries, MissingRecords};
pub use self::pool::WorkerPool;
pub use self::schedule::due_before;
pub use self::stats::{JobCounts, PublishSample, WorkerStats};
pub use self::values::STAMP_SIZE;
pub use crate::runtime::Flag;

use self::values::ValuePool;
use super::latency::RecordLatencies;
use super::workload::Workload;
use crate::client::{ClusterMetadata, ConnectionConfig};
use crate::runtime::Runtime;

/// The longest that a run waits for answers after its last record was due.
pub const FINAL_WAIT: Duration = Duration::from_secs(60);
/// That wait ends early when no answer has come for this long.
const QUIET: Duration = Duration::from_secs(10);
const READY_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Nanoseconds since a run began, on the monotonic clock.
pub type Nanos = u64;

/// One run's workload, and the flags and counters through which the main thread controls and observes it.
pub struct LoadJob {
    pub workload: Workload,
    pub metadata: ClusterMetadata,
    pub consumers_paused: Flag,
    pub consumers_resumed: Flag,
    config: ConnectionConfig,
    values: ValuePool,
    began: OnceLock<Instant>,
    begun: Flag,
    /// No record is due from this time on.
    end: AtomicU64,
    ended: Flag,
    closed: Flag,
    /// One for each thread.
    all_stats: Vec<Mutex<WorkerStats>>,
}

impl LoadJob {
    pub fn new(
        workload: &Workload,
        config: ConnectionConfig,
        metadata: ClusterMetadata,
        threads: usize,
    ) -> Self {
        let end = match workload.backlog_bytes {
            0 => nanos(workload.warm_up + workload.duration),
            _ => Nanos::MAX,
        };
        Self {
            workload: workload.clone(),
            metadata,
            consumers_paused: Flag::default(),
            consumers_resumed: Flag::default(),
            config,
            values: ValuePool::new(workload),
            began: OnceLock::new(),
            begun: Flag::default(),
            end: AtomicU64::new(end),
            ended: Flag::default(),
            closed: Flag::default(),
            all_stats: (0..threads).map(|_| Mutex::default()).collect(),
        }
    }

    /// Keeps every publish latency, besides the histograms. That takes memory in proportion to the run.
    pub fn keep_samples(&self) {
        self.all_stats().for_each(|mut stats| stats.samples = Some(Vec::new()));
    }

    pub fn take_samples(&self) -> Vec<PublishSample> {
        self.all_stats().flat_map(|mut stats| stats.samples.take().unwrap_or_default()).collect()
    }

    /// Waits until every producer and consumer has connected.
    pub async fn await_clients(
        &self,
        runtime: &(dyn Runtime + 'static),
        interrupted: &Flag,
    ) -> Result<(), String> {
        let clients = self.workload.all_producers() + self.workload.all_consumers();
        let deadline = runtime.now() + READY_TIMEOUT;
        while self.counts().ready_clients < clients && !interrupted.is_raised() {
            if let Some(failure) = self.all_stats().find_map(|stats| stats.failure.clone()) {
                return Err(failure);
            }
            if runtime.now() > deadline {
                return Err(format!("the clients were not all connected after {READY_TIMEOUT:?}"));
            }
            runtime.sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Waits, for at most `limit`, until every record of an ended job is answered and read.
    ///
    /// The slowest records are answered last, so leaving without them would flatter the broker.
    pub async fn await_answers(&self, runtime: &(dyn Runtime + 'static), limit: impl Fn() -> Duration) {
        let ended = self.now();
        let mut progressed = ended;
        let mut done = 0;
        loop {
            let time = self.now();
            let counts = self.counts();
            let is_sent = counts.finished_producers == self.workload.all_producers();
            let is_read = counts.received >= counts.acknowledged * self.workload.reads_per_record() as u64;
            if is_sent && counts.answered() == counts.sent && is_read {
                return;
            }
            if std::mem::replace(&mut done, counts.answered() + counts.received) != done {
                progressed = time;
            }
            if time - ended > nanos(limit()) || time - progressed > nanos(QUIET) {
                return;
            }
            runtime.sleep(POLL_INTERVAL).await;
        }
    }

    pub fn begin(&self) {
        self.began.get_or_init(Instant::now);
        self.begun.raise();
    }

    pub fn now(&self) -> Nanos {
        self.began.get().map_or(0, |began| nanos(began.elapsed()))
    }

    pub fn instant(&self, time: Nanos) -> Instant {
        self.began.get().copied().unwrap_or_else(Instant::now) + Duration::from_nanos(time)
    }

    /// Whether a record that is due then is past the warm-up.
    pub fn is_measured(&self, due: Nanos) -> bool {
        due >= nanos(self.workload.warm_up)
    }

    pub fn end(&self) -> Nanos {
        self.end.load(Ordering::Relaxed)
    }

    /// Ends the schedule. Records that were due before now are still sent.
    pub fn end_now(&self) {
        self.end.fetch_min(self.now(), Ordering::Relaxed);
        self.ended.raise();
    }

    /// Ends the job's tasks, which closes their connections.
    pub fn close(&self) {
        self.closed.raise();
    }

    pub fn all_stats(&self) -> impl Iterator<Item = MutexGuard<'_, WorkerStats>> {
        (0..self.all_stats.len()).map(|thread| self.stats(thread))
    }

    pub fn counts(&self) -> JobCounts {
        self.all_stats().map(|stats| stats.counts).fold(JobCounts::default(), JobCounts::plus)
    }

    /// How often each error has occurred, on all threads together.
    pub fn errors(&self) -> BTreeMap<String, u64> {
        let mut errors = BTreeMap::new();
        for (error, count) in self.all_stats().flat_map(|stats| stats.errors.clone()) {
            *errors.entry(error).or_default() += count;
        }
        errors
    }

    /// What each thread has recorded since the last call. No thread waits for the allocation.
    pub fn swap_latencies(&self) -> impl Iterator<Item = RecordLatencies> {
        (0..self.all_stats.len()).map(|thread| {
            let empty = RecordLatencies::default();
            std::mem::replace(&mut self.stats(thread).latencies, empty)
        })
    }

    fn stats(&self, thread: usize) -> MutexGuard<'_, WorkerStats> {
        self.all_stats[thread].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos() as Nanos
}
