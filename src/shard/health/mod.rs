//! What one core knows of the node's health: which cores are stuck, and which disks have stalled.
//!
//! Services wait for disks through [`Health`], which times those waits, and ask it whether a wait is still
//! worthwhile. The `watchdog` service collects each core's report and brings back the verdict.
//! Kafka has no counterpart: it notices a disk only when a call fails (KIP-112).

mod disk_waits;
mod fault_detector;
#[cfg(test)]
mod tests;
mod write_failures;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use self::disk_waits::DiskCall;
pub use self::fault_detector::{
    DiskSpace, FaultDetector, Fitness, HealthReport, HealthVerdict, OfflineChange,
};

use self::disk_waits::DiskWaits;
use self::write_failures::WriteFailures;
use super::core::{Ask, Core, Responder, Sends, Stopped};
use crate::config::BrokerConfig;
use crate::metadata::PartitionId;
use crate::runtime::CoreId;

/// A connection reports only once that it waits for memory. The report lasts long enough to find an overdue write.
const MEMORY_PRESSURE_TICKS: u32 = 3;

/// How the watchdog measures time. It counts ticks, and makes up for none that it missed, so a pause of the
/// whole process counts against no core and no disk.
#[derive(Debug, Clone, Copy)]
pub struct WatchdogTicks {
    pub length: Duration,
    /// How many ticks make a stall.
    pub limit: u32,
}

impl WatchdogTicks {
    /// A stall is half of `broker.session.timeout.ms`.
    pub fn of(config: &BrokerConfig) -> Self {
        let session = config.membership.session_timeout;
        let length = (session / 10).clamp(Duration::from_millis(10), Duration::from_secs(1));
        Self { length, limit: ((session / 2).div_duration_f64(length).round() as u32).max(2) }
    }
}

pub struct Health {
    core: Rc<Core>,
    verdict: RefCell<Arc<HealthVerdict>>,
    /// By the number of the log directory.
    waits: RefCell<BTreeMap<(usize, DiskCall), DiskWaits>>,
    /// For how many more ticks requests count as waiting for memory.
    memory_pressure_ticks: Cell<u32>,
    /// The calls that this core treats as stalled ahead of the verdict, to free the memory of their requests.
    abandoned: RefCell<Vec<(usize, DiskCall)>>,
    write_failures: RefCell<WriteFailures>,
}

impl Health {
    pub fn new(core: Rc<Core>) -> Rc<Self> {
        Rc::new(Self {
            core,
            verdict: RefCell::default(),
            waits: RefCell::default(),
            memory_pressure_ticks: Cell::default(),
            abandoned: RefCell::default(),
            write_failures: RefCell::default(),
        })
    }

    /// Takes in the newest verdict, and returns this core's report for the next one.
    /// `log_end` gives the end offset of a log that is open.
    pub fn tick(
        &self,
        verdict: Arc<HealthVerdict>,
        log_end: impl Fn(PartitionId) -> Option<i64>,
    ) -> HealthReport {
        self.verdict.replace(verdict);
        self.write_failures.borrow_mut().tick(log_end);
        let mut report = HealthReport {
            failing: self.write_failures.borrow().first_persistent(),
            ..HealthReport::default()
        };

        let limit = WatchdogTicks::of(&self.core.config).limit;
        let pressure = self.memory_pressure_ticks.replace(self.memory_pressure_ticks.get().saturating_sub(1));
        // A frozen disk's requests may hold the memory that other disks' requests wait for. This core then gives
        // up on its writes early, without reporting a stall.
        let is_short_of_memory = pressure > 0 && self.core.config.log_dirs.len() > 1;
        let was_abandoned = self.abandoned.take();
        for (&key @ (_, call), waits) in self.waits.borrow_mut().iter_mut() {
            report.stalls.extend(waits.tick(limit).then_some(key));
            report.hard_stalls.extend(waits.exceeds_hard_limit(limit).then_some(key));
            report.returning.extend(waits.is_returning(limit).then_some(key));
            // Only writes: a sync can be overdue on a disk that is merely busy, which is when memory is short too.
            if call == DiskCall::Write
                && waits.is_overdue()
                && (is_short_of_memory || was_abandoned.contains(&key))
            {
                self.abandoned.borrow_mut().push(key);
            }
        }
        report
    }

    pub fn verdict(&self) -> Arc<HealthVerdict> {
        self.verdict.borrow().clone()
    }

    pub fn is_stuck(&self, core: CoreId) -> bool {
        self.verdict.borrow().stuck.contains(&core)
    }

    /// Whether any kind of call on log directory `dir` has stalled.
    pub fn is_stalled(&self, dir: usize) -> bool {
        self.verdict.borrow().is_stalled(dir)
    }

    /// Whether calls of this kind on log directory `dir` are no longer worth waiting for.
    pub fn has_stalled(&self, dir: usize, call: DiskCall) -> bool {
        self.verdict.borrow().stalls.contains(&(dir, call)) || self.abandoned.borrow().contains(&(dir, call))
    }

    pub fn takes_no_writes(&self, dir: usize) -> bool {
        self.has_stalled(dir, DiskCall::Write) || self.has_stalled(dir, DiskCall::Check)
    }

    pub fn has_abandoned_calls(&self) -> bool {
        !self.abandoned.borrow().is_empty()
    }

    /// A request waits for this core's memory, which requests for a disk that has just frozen may be holding.
    pub fn record_memory_pressure(&self) {
        self.memory_pressure_ticks.set(MEMORY_PRESSURE_TICKS);
    }

    pub fn record_write_failure(&self, partition: PartitionId, log_end: i64) {
        self.write_failures.borrow_mut().record(partition, log_end);
    }

    pub fn writes_keep_failing(&self, partition: PartitionId) -> bool {
        self.write_failures.borrow().is_persistent(partition)
    }

    /// Waits for a call on log directory `dir`, and counts the wait toward a stall.
    pub async fn monitor<T>(&self, dir: usize, call: DiskCall, outcome: impl Future<Output = T>) -> T {
        let _waiting = self.waits.borrow_mut().entry((dir, call)).or_default().begin();
        let outcome = outcome.await;
        self.waits.borrow_mut().entry((dir, call)).or_default().record_return();
        outcome
    }

    /// The outcome of a read from log directory `dir`, unless its reads stall first.
    pub async fn monitor_read<T: 'static>(
        self: &Rc<Self>,
        dir: usize,
        read: impl Future<Output = T> + 'static,
    ) -> Option<T> {
        // The stall lasts until the read returns, whether or not anybody still wants it.
        let health = self.clone();
        let (reply, outcome) = Responder::new();
        self.core.spawn(async move { reply.send(health.monitor(dir, DiskCall::Read, read).await) });
        self.unless(|| self.has_stalled(dir, DiskCall::Read), outcome).await?.ok()
    }

    /// The output of `work`, or `None` once `is_hopeless` is true, which is checked at every tick.
    pub async fn unless<T>(
        &self,
        is_hopeless: impl Fn() -> bool,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let runtime = &self.core.runtime;
        let tick = WatchdogTicks::of(&self.core.config).length;
        let mut work = pin!(work);
        while !is_hopeless() {
            if let Some(output) = runtime.before(runtime.now() + tick, &mut work).await {
                return Some(output);
            }
        }
        None
    }

    /// Like [`Core::ask_all`], but leaves out the answers of stuck cores. They get the message when they run again.
    pub async fn ask_running<M: Ask>(
        &self,
        sender: &(impl Sends<M> + ?Sized),
        mut message: impl FnMut() -> M,
    ) -> Result<Vec<M::Reply>, Stopped> {
        let asked: Vec<_> = self.core.cores().map(|core| (core, sender.ask(core, message()))).collect();
        let mut answers = Vec::with_capacity(asked.len());
        for (core, answer) in asked {
            answers.extend(self.unless(|| self.is_stuck(core), answer).await.transpose()?);
        }
        Ok(answers)
    }
}
