//! One run against one target, from making its topics to removing them.

mod audit;
mod topics;

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use self::topics::Topics;
use super::backlog::BacklogPhase;
use super::cores::{self, CoreReadings, CoreUsage};
use super::generator::{FINAL_WAIT, Flag, LoadJob, Nanos, WorkerPool, nanos};
use super::intervals::{IntervalCollector, JobSnapshot};
use super::outcome::{RunFigures, RunResult};
use super::report::ProgressPrinter;
use super::target::TargetInfo;
use super::verdict::{self, Evidence};
use super::workload::Workload;
use crate::client::Cluster;
use crate::runtime::TaskQueue;

/// How often the job's counters are read.
const TICK: Duration = Duration::from_millis(50);
const INTERRUPTED_WAIT: Duration = Duration::from_secs(1);
/// A step of a sweep is given up once it is this far behind.
const GIVE_UP_LAG: Duration = Duration::from_secs(3);

pub struct Trial<'a> {
    pub cluster: Cluster,
    pub info: &'a TargetInfo,
    pub workload: &'a Workload,
    pub gives_up_early: bool,
    pub interrupted: &'a Flag,
    pub progress: ProgressPrinter,
}

/// The measured part of a run.
struct Measurement {
    collector: IntervalCollector,
    last: JobSnapshot,
    backlog: BacklogPhase,
    cores: Vec<CoreUsage>,
    was_given_up: bool,
}

impl Trial<'_> {
    /// `None` if it was interrupted before anything was measured.
    pub async fn run(self, pool: &mut WorkerPool) -> Result<Option<RunResult>, Box<dyn Error>> {
        self.progress.announce(self.workload);
        let mut topics = Topics::new(&self.cluster, self.workload, self.info.brokers);
        let run = self.run_on(&mut topics, pool).await;
        topics.remove().await;
        run
    }

    async fn run_on(
        &self,
        topics: &mut Topics<'_>,
        pool: &mut WorkerPool,
    ) -> Result<Option<RunResult>, Box<dyn Error>> {
        let Some(metadata) = topics.create(self.interrupted).await? else { return Ok(None) };
        let durability = topics.durability(&metadata).await;
        let job =
            Arc::new(LoadJob::new(self.workload, self.cluster.config.clone(), metadata, pool.threads()));
        pool.assign(&job);
        let measurement = self.drive(&job).await;
        job.close();
        let Some(measurement) = measurement? else { return Ok(None) };
        let run = self.sum_up(&job, measurement, durability).await;
        self.progress.conclude(&run);
        Ok(Some(run))
    }

    async fn drive(&self, job: &LoadJob) -> Result<Option<Measurement>, String> {
        job.await_clients(&*self.cluster.runtime, self.interrupted).await?;
        job.begin();
        let warm_up = nanos(self.workload.warm_up);
        while job.now() < warm_up && !self.interrupted.is_raised() {
            self.tick(job, warm_up).await;
        }
        if self.interrupted.is_raised() {
            return Ok(None);
        }
        let mut measurement = self.measure(job).await;
        job.await_answers(&*self.cluster.runtime, || self.final_wait()).await;
        self.progress.show(measurement.collector.collect(job, measurement.last), job.counts().errors);
        Ok(Some(measurement))
    }

    async fn measure(&self, job: &LoadJob) -> Measurement {
        let mut collector = IntervalCollector::begin(job);
        let mut backlog = BacklogPhase::default();
        let mut was_given_up = false;
        let cores_before = self.read_cores();
        let last = loop {
            self.tick(job, collector.next_collection(job).min(job.end())).await;
            let snapshot = JobSnapshot::now(job);
            backlog.advance(job, snapshot.backlog);
            was_given_up |= self.is_too_far_behind(&snapshot);
            if snapshot.time >= job.end() || was_given_up || self.interrupted.is_raised() {
                break snapshot;
            }
            if snapshot.time >= collector.next_collection(job) {
                self.progress.show(collector.collect(job, snapshot), snapshot.counts.errors);
            }
        };
        job.end_now();
        job.consumers_resumed.raise();
        let cores_after = self.read_cores();
        let cores = cores::between(&cores_before.await, &cores_after.await);
        Measurement { collector, last, backlog, cores, was_given_up }
    }

    fn is_too_far_behind(&self, snapshot: &JobSnapshot) -> bool {
        let limit = self.workload.records_in(GIVE_UP_LAG + self.workload.linger);
        self.gives_up_early
            && (snapshot.behind > limit || snapshot.backlog > limit * self.workload.reads_per_record() as u64)
    }

    /// How long to wait for answers after the last record was due.
    fn final_wait(&self) -> Duration {
        match () {
            () if self.interrupted.is_raised() => INTERRUPTED_WAIT,
            () if self.gives_up_early => GIVE_UP_LAG + self.workload.linger,
            () => FINAL_WAIT,
        }
    }

    async fn sum_up(&self, job: &LoadJob, measurement: Measurement, durability: String) -> RunResult {
        let Measurement { collector, last, backlog, cores, was_given_up } = measurement;
        let first = collector.first;
        let records = audit::records(&self.cluster, job).await;
        let busy =
            job.all_stats().map(|stats| stats.busy.as_secs_f64() / stats.watched.as_secs_f64().max(1e-9));
        let evidence = Evidence {
            due: last.due - first.due,
            fell_behind: last.behind.saturating_sub(first.behind),
            backlog_growth: last.backlog.saturating_sub(first.backlog),
            backlog,
            generator_busy: busy.fold(0.0, f64::max),
            tails: collector.latencies.lateness.at(0.99).zip(collector.latencies.publish.at(0.99)),
            shrunken_logs: job.counts().shrunken_logs,
            was_given_up,
            was_interrupted: self.interrupted.is_raised(),
        };
        RunResult {
            offered_rate: self.workload.rate.fixed(),
            started_unix_seconds: collector
                .started
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_secs_f64(),
            figures: RunFigures {
                seconds: last.seconds_since(&first),
                records_per_second: last.rate_since(&first, |counts| counts.acknowledged),
                requests_per_second: last.rate_since(&first, |counts| counts.requests),
                latency_ns: collector.latencies,
                records,
                errors: job.errors(),
            },
            planned_seconds: self.workload.duration.as_secs_f64(),
            interrupted: evidence.was_interrupted,
            durability,
            generator_busy: evidence.generator_busy,
            drain_seconds: backlog.drain_seconds(),
            cores,
            invalid: verdict::judge(self.workload, &evidence, &records),
            intervals: collector.intervals,
            interval_log: collector.log.into_bytes(),
        }
    }

    /// Starts at once, in a task of its own, so that a slow node delays no interval.
    fn read_cores(&self) -> impl Future<Output = CoreReadings> {
        let runtime = self.cluster.runtime.clone();
        let info = self.info.clone();
        let (sender, readings) = oneshot::channel();
        let read = async move { drop(sender.send(cores::read(&*runtime, &info).await)) };
        self.cluster.runtime.spawn(TaskQueue::Requests, read);
        async { readings.await.unwrap_or_default() }
    }

    async fn tick(&self, job: &LoadJob, at_the_latest: Nanos) {
        self.cluster.runtime.sleep_until(job.instant(at_the_latest.min(job.now() + nanos(TICK)))).await;
    }
}
