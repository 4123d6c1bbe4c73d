//! Notices the cores and disks that keep partitions from taking writes, and has other brokers take those over.
//!
//! At each tick the first core sends every core its verdict, and is answered with the disks that the core has
//! waited for too long. A core that does not answer is stuck. The verdict's rules are in `health`. Kafka has no
//! counterpart.

mod stepping_aside;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future::poll_once;
use tracing::{error, info};

use super::cluster::Cluster;
use super::core::{Ask, Core, FIRST_CORE, Handler, ReplyTo, sends};
use super::health::{DiskSpace, FaultDetector, Findings, Health, HealthVerdict, Ticks};
use super::log_dirs::LogManager;
use super::replicas::ReplicaManager;
use crate::log::LogDir;
use crate::wire::ErrorCode;

sends!(WatchdogSender: CheckCore);

pub struct Watchdog {
    core: Rc<Core>,
    health: Rc<Health>,
    cluster: Rc<Cluster>,
    replicas: Rc<ReplicaManager>,
    log_dirs: Rc<LogManager>,
    sender: Rc<dyn WatchdogSender>,
    /// Whether the last review found a replica of this core that had stepped aside.
    has_stepped_aside: Cell<bool>,
    is_asking: Cell<bool>,
    /// Since the first core was last heard from.
    ticks_unchecked: Cell<u32>,
    is_cut_off: Cell<bool>,
}

pub struct CheckCore(Arc<HealthVerdict>);

impl Ask for CheckCore {
    type Reply = Findings;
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
        cluster: &Rc<Cluster>,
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
            has_stepped_aside: Cell::default(),
            is_asking: Cell::default(),
            ticks_unchecked: Cell::default(),
            is_cut_off: Cell::default(),
        });
        match core.id {
            FIRST_CORE => core.spawn(watchdog.clone().check_cores()),
            _ => core.spawn(watchdog.clone().watch_first_core()),
        }
        watchdog
    }

    /// Whether this core's clients should be sent away, as it can no longer know who leads.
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

    /// Those that can go without a restart.
    pub fn transient_faults(&self) -> Vec<String> {
        let of_dirs = self.log_dirs.all_dirs().filter(|dir| dir.check().is_ok()).filter_map(|dir| {
            let fault = self.health.is_stalled(dir.number()).then_some("has stalled");
            Some(format!("{} {}", dir.path().display(), fault.or(dir.is_full().then_some("is full"))?))
        });
        let (image, verdict) = (self.core.image(), self.health.verdict());
        let of_partitions = verdict.failing.iter().filter_map(|id| {
            Some(format!("writes to {}-{} keep failing", image.topic_by_id(id.topic)?.name, id.index))
        });
        self.stuck_cores().into_iter().chain(of_dirs).chain(of_partitions).collect()
    }

    async fn check_cores(self: Rc<Self>) {
        let ticks = Ticks::of(&self.core.config);
        let mut detector = FaultDetector::new(self.core.cores().len(), ticks.limit);
        let mut asked = BTreeMap::new();
        loop {
            let spaces: Vec<_> = self.log_dirs.all_dirs().map(|dir| space_in(dir)).collect();
            let verdict = Arc::new(detector.tick(&spaces));
            self.log_changes(&verdict);
            for core in self.core.cores() {
                asked
                    .entry(core)
                    .or_insert_with(|| Box::pin(self.sender.ask(core, CheckCore(verdict.clone()))));
            }
            self.core.runtime.sleep(ticks.length).await;
            for (core, mut answer) in std::mem::take(&mut asked) {
                match poll_once(&mut answer).await {
                    Some(findings) => detector.heard(core, findings.unwrap_or_default()),
                    None => drop(asked.insert(core, answer)),
                }
            }
        }
    }

    /// A directory that is full or has failed says so itself.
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

    /// Without the first core there are no heartbeats and no images. Once the session is over others lead,
    /// and this core would go on telling its clients that it does.
    async fn watch_first_core(self: Rc<Self>) {
        let ticks = Ticks::of(&self.core.config);
        let me = self.core.config.node_id;
        loop {
            self.core.runtime.sleep(ticks.length).await;
            self.ticks_unchecked.update(|count| count.saturating_add(1));
            if self.ticks_unchecked.get() != 2 * ticks.limit {
                continue;
            }
            let voters = &self.cluster.quorum.controllers().voters;
            let has_quorum = voters.len() > 2 || voters.iter().all(|voter| voter.node_id != me);
            if has_quorum && self.core.image().brokers().any(|it| it.id != me && it.is_usable()) {
                self.is_cut_off.set(true);
                self.core
                    .for_each(self.replicas.all(), |partition| {
                        partition.fail_unreplicated(ErrorCode::RequestTimedOut)
                    })
                    .await;
            }
        }
    }
}

/// The replicas of a directory that has failed are offline already.
fn space_in(dir: &LogDir) -> DiskSpace {
    match (dir.is_full() && dir.check().is_ok(), dir.is_reserve_exhausted()) {
        (false, _) => DiskSpace::Enough,
        (true, false) => DiskSpace::Reserve,
        (true, true) => DiskSpace::None,
    }
}
