//! Hands partitions from one core to another while they are in use. Kafka has no counterpart: any of its threads
//! serves any partition.
//!
//! The first core watches every core's load while there is traffic. `policy.rs` decides, and `handover.rs` has the
//! steps.

mod handover;
mod history;
mod policy;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

pub use self::handover::{
    CancelHandover, ExpectPartitions, OfferPartitions, ReceivePartitions, ReleasePartitions, SwitchPlacement,
};

use self::policy::{BalancePolicy, CoreWork, SAMPLE_INTERVAL};
use super::core::{Ask, Core, FIRST_CORE, Handler, Handover, ReplyTo, Stopped, sends};
use super::fetch::FetchManager;
use super::fetcher::{CarriedFollower, ReplicaFetcherManager};
use super::health::Health;
use super::log_dirs::LogManager;
use super::replicas::ReplicaManager;
use crate::config::Balancing;
use crate::metadata::PartitionId;
use crate::runtime::{CoreId, Signal};

sends!(BalancerSender: TrafficBegan, SurveyCore, OfferPartitions, ExpectPartitions, CancelHandover, SwitchPlacement, ReleasePartitions, ReceivePartitions);

/// Each step of a handover is one turn of a core, which this keeps to about a millisecond.
const MAX_PER_HANDOVER: usize = 512;
/// With `millrace.partition.balancing=random`.
const MAX_RANDOM_PAUSE: Duration = Duration::from_millis(30);

pub struct Balancer {
    core: Rc<Core>,
    health: Rc<Health>,
    replicas: Rc<ReplicaManager>,
    log_dirs: Rc<LogManager>,
    fetcher: Rc<ReplicaFetcherManager>,
    fetch: Rc<FetchManager>,
    sender: Rc<dyn BalancerSender>,

    /// The partitions that this core has offered or expects, until the placement changes.
    prepared: RefCell<Vec<PartitionId>>,
    /// Those that it no longer owns and has yet to let go of, each with its follower once that has stopped.
    leaving: RefCell<BTreeMap<PartitionId, Option<CarriedFollower>>>,

    // The rest is the first core's.
    /// The cores that have had traffic since they were last surveyed.
    active_cores: RefCell<BTreeSet<CoreId>>,
    has_traffic: Signal,
    is_handing_over: Cell<bool>,
    handed_over: Signal,
    is_stopping: Cell<bool>,
}

/// Tells the first core that a core has had enough traffic, since it was last surveyed, to be surveyed again.
pub struct TrafficBegan(CoreId);

impl Ask for TrafficBegan {
    type Reply = ();
}

impl Handler<TrafficBegan> for Balancer {
    fn handle(self: &Rc<Self>, TrafficBegan(core): TrafficBegan, _: ReplyTo<TrafficBegan>) {
        self.active_cores.borrow_mut().insert(core);
        self.has_traffic.raise();
    }
}

/// Asks a core what its partitions have done since it was last asked.
pub struct SurveyCore;

impl Ask for SurveyCore {
    type Reply = CoreWork;
}

impl Handler<SurveyCore> for Balancer {
    fn handle(self: &Rc<Self>, _: SurveyCore, reply: ReplyTo<SurveyCore>) {
        let balancer = self.clone();
        self.core.spawn(async move {
            let mut survey = CoreWork::default();
            let add = |(id, work)| {
                let Ok(partition) = balancer.replicas.get(id) else { return };
                survey.total += work;
                survey.movable.extend((!partition.borrow().is_tied_to_core()).then_some((id, work)));
            };
            balancer.core.for_each(balancer.replicas.activity.take(), add).await;
            reply.send(survey);
        });
    }
}

impl Balancer {
    pub fn new(
        core: &Rc<Core>,
        health: &Rc<Health>,
        replicas: &Rc<ReplicaManager>,
        log_dirs: &Rc<LogManager>,
        fetcher: &Rc<ReplicaFetcherManager>,
        fetch: &Rc<FetchManager>,
        sender: Rc<dyn BalancerSender>,
    ) -> Rc<Self> {
        let balancer = Rc::new(Self {
            core: core.clone(),
            health: health.clone(),
            replicas: replicas.clone(),
            log_dirs: log_dirs.clone(),
            fetcher: fetcher.clone(),
            fetch: fetch.clone(),
            sender,
            prepared: RefCell::default(),
            leaving: RefCell::default(),
            active_cores: RefCell::default(),
            has_traffic: Signal::default(),
            is_handing_over: Cell::default(),
            handed_over: Signal::default(),
            is_stopping: Cell::default(),
        });
        core.spawn(balancer.clone().announce_traffic());
        balancer
    }

    /// On the first core, once the logs have been recovered.
    pub fn start(self: &Rc<Self>) {
        let balancer = self.clone();
        self.core.spawn(async move { balancer.run().await.unwrap_or(()) });
    }

    /// On the first core, before the logs are closed. A handover that a fault holds up is not waited for.
    pub async fn stop(&self) {
        self.is_stopping.set(true);
        let is_hopeless = || self.health.verdict().has_fault();
        while self.is_handing_over.get()
            && self.health.unless(is_hopeless, self.handed_over.wait()).await.is_some()
        {}
    }

    async fn announce_traffic(self: Rc<Self>) {
        loop {
            self.replicas.activity.is_notable.wait().await;
            self.sender.tell(FIRST_CORE, TrafficBegan(self.core.id));
        }
    }

    /// Sets no timer while no partition has traffic.
    async fn run(self: &Rc<Self>) -> Result<(), Stopped> {
        let mut policy = BalancePolicy::new(self.core.cores().len());
        loop {
            self.has_traffic.wait().await;
            let planned = match self.core.config.process.balancing {
                Balancing::Random => self.plan_at_random().await?,
                _ => self.plan_by_load(&mut policy).await?,
            };
            for handovers in planned.chunks(MAX_PER_HANDOVER) {
                if self.is_stopping.get() {
                    return Ok(());
                }
                self.is_handing_over.set(true);
                let done = self.hand_over(handovers).await;
                self.is_handing_over.set(false);
                self.handed_over.raise();
                policy.record(&done?, self.core.runtime.now());
            }
        }
    }

    async fn plan_by_load(&self, policy: &mut BalancePolicy) -> Result<Vec<Handover>, Stopped> {
        let core = &self.core;
        loop {
            core.runtime.sleep(SAMPLE_INTERVAL).await;
            if policy.sample(core.cores().map(|id| core.load(id)), core.runtime.now()) {
                let work = self.survey().await?;
                return Ok(policy.plan(work, core.runtime.now()));
            }
        }
    }

    async fn plan_at_random(&self) -> Result<Vec<Handover>, Stopped> {
        let runtime = &self.core.runtime;
        runtime.sleep(Duration::from_micros(runtime.random() % MAX_RANDOM_PAUSE.as_micros() as u64)).await;
        let cores = self.core.cores().len() as u64;
        let mut planned = Vec::new();
        for (from, work) in self.core.cores().zip(self.survey().await?) {
            let drawn = work.movable.into_iter().map(|(partition, _)| Handover {
                partition,
                from,
                to: CoreId((runtime.random() % cores) as usize),
            });
            planned.extend(drawn.filter(|handover| handover.to != from));
        }
        Ok(planned)
    }

    /// In order of core. A core without traffic is not woken.
    async fn survey(&self) -> Result<Vec<CoreWork>, Stopped> {
        let active = self.active_cores.take();
        let asked: Vec<_> =
            active.into_iter().map(|core| (core, self.sender.ask(core, SurveyCore))).collect();
        let mut work: Vec<_> = self.core.cores().map(|_| CoreWork::default()).collect();
        for (core, answer) in asked {
            work[core.0] = answer.await?;
        }
        Ok(work)
    }
}
