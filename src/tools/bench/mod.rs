//! `millrace bench`: an open-loop latency benchmark for any Kafka-protocol broker. docs/bench.md has the method.
//!
//! `generator` makes the load, `trial` runs it once against one target, and `report` shows the result. `loads` has
//! the single-purpose loads of `millrace bench load`. The nearest tool of Kafka's is `ProducerPerformance`.

mod backlog;
mod cores;
mod generator;
mod host;
mod intervals;
mod latency;
pub mod loads;
mod outcome;
mod own_broker;
mod planner;
mod report;
mod target;
mod trial;
mod verdict;
mod workload;

use std::error::Error;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use self::report::BenchReport;
pub use self::target::NamedBootstrap;
pub use self::workload::{Rate, Workload, WorkloadSetting};

use self::generator::{Flag, WorkerPool};
use self::host::HostInfo;
use self::own_broker::OwnBroker;
use self::planner::RunPlanner;
use self::report::{ProgressPrinter, TargetRuns};
use self::target::BenchTarget;
use self::trial::Trial;
use crate::config::ClientConfig;
use crate::runtime::{Cpus, Machine, OsDisk, Runtime, StopSignals, run_as_batch};
use crate::security::ClientSecurity;

const WATCHER_NICENESS: i32 = 10;
const WATCHER_SLICE: Duration = Duration::from_micros(100);

pub struct BenchPlan {
    pub workload: Workload,
    /// The targets. With none, the benchmark starts a broker.
    pub addresses: Vec<NamedBootstrap>,
    /// That broker's settings, as `KEY=VALUE`.
    pub overrides: Vec<String>,
    pub client: ClientConfig,
    pub rounds: usize,
    /// `None` is one for each client, on at most half of the CPUs.
    pub threads: Option<NonZeroUsize>,
    pub shows_progress: bool,
}

struct Benchmark {
    plan: BenchPlan,
    pool: WorkerPool,
    interrupted: Arc<Flag>,
}

/// Must be called before the process has other threads.
pub fn run(plan: BenchPlan) -> Result<BenchReport, Box<dyn Error>> {
    let interrupted = StopSignals::block().into_flag()?;
    let security = Arc::new(ClientSecurity::load(&plan.client.link, &OsDisk::with_descriptors(1))?);
    let cpus = Cpus::allowed()?;
    let own_broker = plan
        .addresses
        .is_empty()
        .then(|| OwnBroker::start(&plan.overrides, &cpus, &interrupted))
        .transpose()?;
    let targets = match &own_broker {
        Some(broker) => vec![BenchTarget::own(broker, security)],
        None => plan.addresses.iter().map(|address| BenchTarget::new(address, security.clone())).collect(),
    };
    let clients = plan.workload.all_producers() + plan.workload.all_consumers();
    let threads =
        plan.threads.or(NonZeroUsize::new(clients.min(cpus.0.len() / 2))).unwrap_or(NonZeroUsize::MIN);
    let host = HostInfo::describe(cpus.0.len(), threads.get(), own_broker.as_ref());

    let workers = Machine::new(Some(threads), None)?;
    let watcher = Machine::new(Some(NonZeroUsize::MIN), None)?;
    let session = Benchmark { pool: WorkerPool::start(&workers)?, interrupted, plan };
    // Summing up an interval takes a millisecond or two, which must not delay a record.
    run_as_batch(WATCHER_NICENESS, WATCHER_SLICE);
    watcher.run_core(0, async move |runtime| session.measure(&runtime, host, targets).await)?
}

impl Benchmark {
    /// The targets take turns, so that a change in the machine's speed affects them all.
    async fn measure(
        mut self,
        runtime: &Rc<dyn Runtime>,
        host: HostInfo,
        targets: Vec<BenchTarget>,
    ) -> Result<BenchReport, Box<dyn Error>> {
        let mut report = BenchReport::new(host, &self.plan);
        for target in &targets {
            report.targets.push(TargetRuns::new(target.describe(runtime).await?));
        }
        let planner = RunPlanner { workload: self.plan.workload.clone(), rounds: self.plan.rounds };
        let mut is_over = false;
        while !std::mem::replace(&mut is_over, true) && report.failure.is_none() {
            for (target, series) in targets.iter().zip(&mut report.targets) {
                let next = planner.next(&series.runs).filter(|_| !self.interrupted.is_raised());
                let Some(workload) = next else { continue };
                is_over = false;
                if let Err(error) = self.run_trial(runtime, target, &workload, series).await {
                    report.failure = Some(format!("{}: {error}", target.name));
                    break;
                }
            }
        }
        report.finish(self.interrupted.is_raised())
    }

    async fn run_trial(
        &mut self,
        runtime: &Rc<dyn Runtime>,
        target: &BenchTarget,
        workload: &Workload,
        series: &mut TargetRuns,
    ) -> Result<(), Box<dyn Error>> {
        let trial = Trial {
            cluster: target.cluster(runtime, &series.info.endpoints),
            info: &series.info,
            workload,
            gives_up_early: matches!(self.plan.workload.rate, Rate::Sweep(_)),
            interrupted: &self.interrupted,
            progress: ProgressPrinter::new(&target.name, self.plan.shows_progress),
        };
        let run = trial.run(&mut self.pool).await?;
        series.runs.extend(run);
        Ok(())
    }
}
