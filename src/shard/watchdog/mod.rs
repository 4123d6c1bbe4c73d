//! Notices the cores and disks that keep partitions from taking writes, and has other brokers take those over.
//!
//! At each tick the first core sends every core its verdict, and each answers with a report of the disks that it
//! has waited for too long. A core that does not answer is stuck. The verdict's rules are in `health`. Kafka has no
//! counterpart.

mod offline_replicas;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future::poll_once;
use tracing::{error, info};

use super::cluster::ClusterServices;
use super::core::{Ask, Core, FIRST_CORE, Handler, ReplyTo, sends};
use super::health::{DiskSpace, FaultDetector, Health, HealthReport, HealthVerdict, WatchdogTicks};
use super::log_dirs::LogManager;
use super::replicas::ReplicaManager;
use crate::log::LogDir;
use crate::wire::ErrorCode;

sends!(WatchdogSender: CheckCore);

pub struct Watchdog {
    core: Rc<Core>,
    health: Rc<Health>,
    cluster: Rc<ClusterServices>,
    replicas: Rc<ReplicaManager>,
    log_dirs: Rc<LogManager>,
    sender: Rc<dyn WatchdogSender>,
    /// Whether the last review found an open replica of this core that is marked offline.
    has_offline_replicas: Cell<bool>,
    /// Whether an `OfflineReplicas` request is in flight.
    is_request_in_flight: Cell<bool>,
    /// Since the last [`CheckCore`] from the first core.
    ticks_unchecked: Cell<u32>,
    is_cut_off: Cell<bool>,
}

/// Brings a core the newest verdict, and asks for its report.
pub struct CheckCore(Arc<HealthVerdict>);

impl Ask for CheckCore {
    type Reply = HealthReport;
}

impl Handler<CheckCore> for Watchdog {
    fn handle(self: &Rc<Self>, CheckCore(verdict): CheckCore, reply: ReplyTo<CheckCore>) {
        self.ticks_unchecked.set(0);
        self.is_cut_off.set(false);
        reply.send(self.health.tick(verdict, |id| self.replicas.get(id).ok()?.log_end_offset()));
        self.act_on_verdict();
    }
}

impl Watchdog {
    pub fn start(
        core: &Rc<Core>,
        health: &Rc<Health>,
        cluster: &Rc<ClusterServices>,
        replicas: &Rc<ReplicaManager>,
        log_dirs: &Rc<LogManager>,
        sender: Rc<dyn WatchdogSender>,
    ) -> Rc<Self> {
        let watchdog = Rc::new(Self {
            core: core.clone(),
            health: health.clone(),
            cluster: cluster.clone(),
            replicas: replicas.clone(),
            log_dirs: log_dirs.clone(),
            sender,
            has_offline_replicas: Cell::default(),
            is_request_in_flight: Cell::default(),
            ticks_unchecked: Cell::default(),
            is_cut_off: Cell::default(),
        });
        match core.id {
            FIRST_CORE => core.spawn(watchdog.clone().check_cores()),
            _ => core.spawn(watchdog.clone().watch_first_core()),
        }
        watchdog
    }

    /// Whether the first core has been silent for a whole session. This core then no longer knows who leads, and
    /// should close its clients' connections.
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off.get()
    }

    pub fn stuck_cores(&self) -> Vec<String> {
        self.health.verdict().stuck.iter().map(|core| format!("core {core} is stuck")).collect()
    }

    /// Whatever keeps any of the node's partitions from taking writes, in words.
    pub fn faults(&self) -> Vec<String> {
        let failed = self.log_dirs.all_dirs().filter(|dir| dir.check().is_err());
        let failed = failed.map(|dir| format!("{} has failed", dir.path().display()));
        failed.chain(self.transient_faults()).collect()
    }

    /// The faults that can end without a restart.
    pub fn transient_faults(&self) -> Vec<String> {
        let of_dirs = self.log_dirs.all_dirs().filter(|dir| dir.check().is_ok()).filter_map(|dir| {
            let fault = self.health.is_stalled(dir.number()).then_some("has stalled");
            Some(format!("{} {}", dir.path().display(), fault.or(dir.is_full().then_some("is full"))?))
        });
        let image = self.core.image();
        let verdict = self.health.verdict();
        let of_partitions = verdict.failing.iter().filter_map(|id| {
            Some(format!("writes to {}-{} keep failing", image.topic_by_id(id.topic)?.name, id.index))
        });
        self.stuck_cores().into_iter().chain(of_dirs).chain(of_partitions).collect()
    }

    /// The first core's task. A core has one check outstanding at most, so none pile up behind a stuck one.
    async fn check_cores(self: Rc<Self>) {
        let ticks = WatchdogTicks::of(&self.core.config);
        let mut detector = FaultDetector::new(self.core.cores().len(), ticks.limit);
        let mut outstanding = BTreeMap::new();
        loop {
            let spaces: Vec<_> = self.log_dirs.all_dirs().map(|dir| space_in(dir)).collect();
            let verdict = Arc::new(detector.tick(&spaces));
            self.log_changes(&verdict);
            for core in self.core.cores() {
                outstanding
                    .entry(core)
                    .or_insert_with(|| Box::pin(self.sender.ask(core, CheckCore(verdict.clone()))));
            }
            self.core.runtime.sleep(ticks.length).await;
            for (core, mut answer) in std::mem::take(&mut outstanding) {
                match poll_once(&mut answer).await {
                    Some(report) => detector.record_report(core, report.unwrap_or_default()),
                    None => drop(outstanding.insert(core, answer)),
                }
            }
        }
    }

    /// Full and failed directories are logged by `LogDir`.
    fn log_changes(&self, verdict: &HealthVerdict) {
        let before = self.health.verdict();
        for core in self.core.cores() {
            match (before.stuck.contains(&core), verdict.stuck.contains(&core)) {
                (false, true) => error!("core {core} is stuck: other brokers take over where they can"),
                (true, false) => info!("core {core} runs again"),
                _ => {}
            }
        }
        for (number, directory) in self.log_dirs.all_dirs().map(|dir| dir.path()).enumerate() {
            match (before.is_stalled(number), verdict.is_stalled(number)) {
                (false, true) => {
                    error!(?directory, "the disk has stalled: other brokers take over where they can")
                }
                (true, false) => info!(?directory, "the disk answers again"),
                _ => {}
            }
        }
    }

    /// Every other core's task. Without the first core there are no heartbeats and no images. Once the session has
    /// expired other brokers lead, and this core must not go on answering as the leader.
    async fn watch_first_core(self: Rc<Self>) {
        let ticks = WatchdogTicks::of(&self.core.config);

        loop {
            self.core.runtime.sleep(ticks.length).await;
            self.ticks_unchecked.update(|count| count.saturating_add(1));
            if self.ticks_unchecked.get() != 2 * ticks.limit {
                continue;
            }
            if self.can_fail_over() {
                self.is_cut_off.set(true);
                self.core
                    .for_each(self.replicas.all(), |partition| {
                        partition.fail_unreplicated(ErrorCode::RequestTimedOut)
                    })
                    .await;
            }
        }
    }

    /// Whether the quorum has a majority without this node, and another broker to give its partitions to.
    fn can_fail_over(&self) -> bool {
        let me = self.core.config.node_id;
        let voters = &self.cluster.quorum.controllers().voters;
        let has_majority = voters.len() > 2 || voters.iter().all(|voter| voter.node_id != me);
        has_majority && self.core.image().brokers().any(|broker| broker.id != me && broker.is_usable())
    }
}

/// A failed directory counts as having space, since its replicas are offline already.
fn space_in(dir: &LogDir) -> DiskSpace {
    match (dir.is_full() && dir.check().is_ok(), dir.is_reserve_exhausted()) {
        (false, _) => DiskSpace::Enough,
        (true, false) => DiskSpace::ReserveOnly,
        (true, true) => DiskSpace::Exhausted,
    }
}
