//! The load: producers and consumers on threads of their own, and what they share with the one that watches.

mod consumer;
mod crew;
mod desk;
mod ledger;
mod producer;
mod schedule;
mod values;
mod worker;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

pub use self::crew::Crew;
pub use self::desk::{Counts, Desk};
pub use self::ledger::{Ledger, Missing};
pub use self::schedule::due_before;
pub use self::values::STAMP_SIZE;
pub use crate::runtime::Flag;

use self::values::Values;
use super::latency::Latencies;
use super::workload::Workload;
use crate::client::{Access, Layout};

/// Since a run began, on the monotonic clock.
pub type Nanos = u64;

/// One run's work, and the orders that steer it.
pub struct Job {
    pub workload: Workload,
    pub layout: Layout,
    pub consumers_paused: Flag,
    pub consumers_resumed: Flag,
    access: Access,
    values: Values,
    began: OnceLock<Instant>,
    begun: Flag,
    /// No record is due from then on.
    end: AtomicU64,
    ended: Flag,
    dismissed: Flag,
    /// One for each thread.
    desks: Vec<Mutex<Desk>>,
}

impl Job {
    pub fn new(workload: &Workload, access: Access, layout: Layout, threads: usize) -> Self {
        let end = match workload.backlog_bytes {
            0 => nanos(workload.warm_up + workload.duration),
            _ => Nanos::MAX,
        };
        Self {
            workload: workload.clone(),
            layout,
            consumers_paused: Flag::default(),
            consumers_resumed: Flag::default(),
            access,
            values: Values::new(workload),
            began: OnceLock::new(),
            begun: Flag::default(),
            end: AtomicU64::new(end),
            ended: Flag::default(),
            dismissed: Flag::default(),
            desks: (0..threads).map(|_| Mutex::default()).collect(),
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
    pub fn dismiss(&self) {
        self.dismissed.raise();
    }

    pub fn desks(&self) -> impl Iterator<Item = MutexGuard<'_, Desk>> {
        (0..self.desks.len()).map(|thread| self.desk(thread))
    }

    pub fn counts(&self) -> Counts {
        self.desks().map(|desk| desk.counts).fold(Counts::default(), Counts::plus)
    }

    /// What each thread has recorded since the last call. No thread waits for the allocation.
    pub fn swap_latencies(&self) -> impl Iterator<Item = Latencies> {
        (0..self.desks.len()).map(|thread| {
            let empty = Latencies::default();
            std::mem::replace(&mut self.desk(thread).latencies, empty)
        })
    }

    fn desk(&self, thread: usize) -> MutexGuard<'_, Desk> {
        self.desks[thread].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos() as Nanos
}
