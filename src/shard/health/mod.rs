//! Notices the cores and disks that keep partitions from taking writes.
//!
//! At each tick the first core sends every core its verdict, and is answered with the disks that the core has
//! waited for too long. A core that does not answer is stuck.

mod failures;
mod stepping_aside;
mod waiting;
mod waits;
mod watchdog;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::poll_once;
use tracing::{error, info};

pub use self::waits::Call;

use self::failures::Failures;
use self::waits::Waits;
use self::watchdog::{Findings, Room, Verdict, Watchdog};
use super::hosted::Handle;
use super::storage::sweep;
use super::{Ask, FIRST_CORE, Responder, Shard};
use crate::config::BrokerConfig;
use crate::log::LogDir;
use crate::metadata::PartitionId;
use crate::runtime::CoreId;
use crate::wire::ErrorCode;

/// How the watchdog measures time. It counts ticks, and makes up for none, so a pause of the whole process
/// counts against no core and no disk.
#[derive(Debug, Clone, Copy)]
pub struct Ticks {
    pub length: Duration,
    /// How many make a stall.
    pub limit: u32,
}

impl Ticks {
    /// A stall is half of `broker.session.timeout.ms`.
    pub fn of(config: &BrokerConfig) -> Self {
        let session = config.membership.session_timeout;
        let length = (session / 10).clamp(Duration::from_millis(10), Duration::from_secs(1));
        Self { length, limit: ((session / 2).div_duration_f64(length).round() as u32).max(2) }
    }
}

#[derive(Default)]
pub(super) struct Health {
    verdict: RefCell<Arc<Verdict>>,
    /// By the number of the directory.
    waits: RefCell<BTreeMap<(usize, Call), Waits>>,
    /// For how many more ticks requests count as waiting for memory.
    short_of_memory_for: Cell<u32>,
    /// The calls that this core has given up on early, to free the memory of their requests.
    given_up: RefCell<Vec<(usize, Call)>>,
    failures: RefCell<Failures>,
    /// Whether one of this core's replicas may have stepped aside, and not be back.
    may_be_aside: Cell<bool>,
    is_asking: Cell<bool>,
    ticks_unchecked: Cell<u32>,
    is_cut_off: Cell<bool>,
}

pub struct CheckCore(Arc<Verdict>);

impl Ask for CheckCore {
    type Reply = Findings;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let health = &shard.health;
        health.ticks_unchecked.set(0);
        health.is_cut_off.set(false);
        health.verdict.replace(self.0);
        health.failures.borrow_mut().tick(|id| shard.log_end_of(id));
        let failing = health.failures.borrow().example();
        reply.send(Findings { failing, ..shard.age_waits() });
        shard.act_on_verdict();
    }
}

impl Shard {
    pub(super) async fn watch_health(self: Rc<Self>) {
        if self.core() == FIRST_CORE { self.check_cores().await } else { self.watch_first_core().await }
    }

    async fn check_cores(self: Rc<Self>) {
        let ticks = Ticks::of(&self.config);
        let mut watchdog = Watchdog::new(self.cores().len(), ticks.limit);
        let mut asked = BTreeMap::new();
        loop {
            let rooms: Vec<_> = self.all_dirs().map(|dir| room_in(dir)).collect();
            let verdict = Arc::new(watchdog.tick(&rooms));
            self.log_changes(&verdict);
            for core in self.cores() {
                asked.entry(core).or_insert_with(|| Box::pin(self.ask(core, CheckCore(verdict.clone()))));
            }
            self.runtime.sleep(ticks.length).await;
            for (core, mut answer) in std::mem::take(&mut asked) {
                match poll_once(&mut answer).await {
                    Some(findings) => watchdog.heard(core, findings.unwrap_or_default()),
                    None => drop(asked.insert(core, answer)),
                }
            }
        }
    }

    /// A directory that is full or has failed says so itself.
    fn log_changes(&self, verdict: &Verdict) {
        let before = self.verdict();
        for core in self.cores() {
            match (before.stuck.contains(&core), verdict.stuck.contains(&core)) {
                (false, true) => error!("core {core} is stuck: other brokers take over where they can"),
                (true, false) => info!("core {core} runs again"),
                _ => {}
            }
        }
        for (number, directory) in self.all_dirs().map(|dir| dir.path()).enumerate() {
            match (before.is_stalled(number), verdict.is_stalled(number)) {
                (false, true) => {
                    error!(?directory, "the disk has stalled: other brokers take over where they can")
                }
                (true, false) => info!(?directory, "the disk answers again"),
                _ => {}
            }
        }
    }

    /// Without the first core there are no heartbeats and no images. Once the session is over others lead,
    /// and this core would go on telling its clients that it does.
    async fn watch_first_core(self: Rc<Self>) {
        let (ticks, health, me) = (Ticks::of(&self.config), &self.health, self.config.node_id);
        loop {
            self.runtime.sleep(ticks.length).await;
            health.ticks_unchecked.update(|count| count.saturating_add(1));
            if health.ticks_unchecked.get() != 2 * ticks.limit {
                continue;
            }
            let voters = &self.controllers().voters;
            let has_quorum = voters.len() > 2 || voters.iter().all(|voter| voter.node_id != me);
            if has_quorum && self.image().brokers().any(|it| it.id != me && it.is_usable()) {
                health.is_cut_off.set(true);
                sweep(self.handles(), |it| {
                    it.borrow_mut().commits.fail_unreplicated(ErrorCode::RequestTimedOut)
                })
                .await;
            }
        }
    }

    /// Like `storage_failed`, for an append or a roll.
    pub(super) fn write_failed(&self, handle: &Handle, error: &std::io::Error) -> ErrorCode {
        let id = handle.borrow().id;
        self.log_end_of(id).into_iter().for_each(|end| self.health.failures.borrow_mut().note(id, end));
        self.storage_failed(handle, error)
    }

    fn log_end_of(&self, id: PartitionId) -> Option<i64> {
        Some(self.hosted(id).ok()?.borrow_mut().state.replica().ok()?.log.end_offset().0)
    }

    fn verdict(&self) -> Arc<Verdict> {
        self.health.verdict.borrow().clone()
    }

    /// Whether this core's clients should be sent away, as it can no longer know who leads.
    pub fn is_cut_off(&self) -> bool {
        self.health.is_cut_off.get()
    }

    pub fn is_stuck(&self, core: CoreId) -> bool {
        self.health.verdict.borrow().stuck.contains(&core)
    }

    pub fn stuck_cores(&self) -> Vec<String> {
        self.verdict().stuck.iter().map(|core| format!("core {core} is stuck")).collect()
    }

    /// Whatever keeps any of the node's partitions from taking writes, in words.
    pub fn faults(&self) -> Vec<String> {
        let failed = self.all_dirs().filter(|dir| dir.check().is_err());
        let failed = failed.map(|dir| format!("{} has failed", dir.path().display()));
        failed.chain(self.passing_faults()).collect()
    }

    /// Those that can go without a restart.
    pub fn passing_faults(&self) -> Vec<String> {
        let of_dirs = self.all_dirs().filter(|dir| dir.check().is_ok()).filter_map(|dir| {
            let fault = self.is_stalled(dir.number()).then_some("has stalled");
            Some(format!("{} {}", dir.path().display(), fault.or(dir.is_full().then_some("is full"))?))
        });
        let (image, verdict) = (self.image(), self.verdict());
        let of_partitions = verdict.failing.iter().filter_map(|id| {
            Some(format!("writes to {}-{} keep failing", image.topic_by_id(id.topic)?.name, id.index))
        });
        self.stuck_cores().into_iter().chain(of_dirs).chain(of_partitions).collect()
    }
}

/// The replicas of a directory that has failed are offline already.
fn room_in(dir: &LogDir) -> Room {
    match (dir.is_full() && dir.check().is_ok(), dir.is_reserve_exhausted()) {
        (false, _) => Room::Enough,
        (true, false) => Room::Reserve,
        (true, true) => Room::None,
    }
}
