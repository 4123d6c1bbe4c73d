//! The load: producers and consumers on threads of their own, and what they share with the one that watches.

mod consumer;
mod deliveries;
mod pool;
mod producer;
mod schedule;
mod stats;
mod values;
mod worker;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

pub use self::deliveries::{Deliveries, MissingRecords};
pub use self::pool::WorkerPool;
pub use self::schedule::due_before;
pub use self::stats::{JobCounts, WorkerStats};
pub use self::values::STAMP_SIZE;
pub use crate::runtime::Flag;

use self::values::ValuePool;
use super::latency::RecordLatencies;
use super::workload::Workload;
use crate::client::{ClusterMetadata, ConnectionConfig};

/// Since a run began, on the monotonic clock.
pub type Nanos = u64;

/// One run's work, and the orders that steer it.
pub struct LoadJob {
    pub workload: Workload,
    pub metadata: ClusterMetadata,
    pub consumers_paused: Flag,
    pub consumers_resumed: Flag,
    config: ConnectionConfig,
    values: ValuePool,
    began: OnceLock<Instant>,
    begun: Flag,
    /// No record is due from then on.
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

    /// What was due before now is still sent.
    pub fn end_now(&self) {
        self.end.fetch_min(self.now(), Ordering::Relaxed);
        self.ended.raise();
    }

    /// Closes every connection.
    pub fn close(&self) {
        self.closed.raise();
    }

    pub fn all_stats(&self) -> impl Iterator<Item = MutexGuard<'_, WorkerStats>> {
        (0..self.all_stats.len()).map(|thread| self.stats(thread))
    }

    pub fn counts(&self) -> JobCounts {
        self.all_stats().map(|stats| stats.counts).fold(JobCounts::default(), JobCounts::plus)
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
