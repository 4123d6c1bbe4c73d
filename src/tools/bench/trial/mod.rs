//! One run against one target, from making its topics to removing them.

mod audit;
mod topics;

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use self::topics::Topics;
use super::backlog::Backlog;
use super::cores::{self, Core, Readings};
use super::load::{Crew, Flag, Job, Nanos, nanos};
use super::outcome::{Figures, Run};
use super::report::Progress;
use super::target::Survey;
use super::verdict::{self, Evidence};
use super::watch::{Mark, Watch};
use super::workload::Workload;
use crate::client::Cluster;
use crate::runtime::TaskQueue;

/// How often the job is looked at.
const TICK: Duration = Duration::from_millis(50);
const READY_TIMEOUT: Duration = Duration::from_secs(120);
/// After the last record was due, the wait for answers ends when none has come for this long.
const QUIET: Duration = Duration::from_secs(10);
/// It never lasts longer than this.
const GRACE: Duration = Duration::from_secs(60);
const INTERRUPTED_GRACE: Duration = Duration::from_secs(1);
/// A step of a sweep is given up once it is this far behind.
const HOPELESS: Duration = Duration::from_secs(3);

pub struct Trial<'a> {
    pub cluster: Cluster,
    pub survey: &'a Survey,
    pub workload: &'a Workload,
    pub gives_up_early: bool,
    pub interrupted: &'a Flag,
    pub progress: Progress,
}

/// The measured part of a run.
struct Stretch {
    watch: Watch,
    last: Mark,
    backlog: Backlog,
    cores: Vec<Core>,
    was_given_up: bool,
}

impl Trial<'_> {
    /// `None` if it was interrupted before anything was measured.
    pub async fn run(self, crew: &mut Crew) -> Result<Option<Run>, Box<dyn Error>> {
        self.progress.announce(self.workload);
        let mut topics = Topics::new(&self.cluster, self.workload, self.survey.brokers);
        let run = self.run_on(&mut topics, crew).await;
        topics.remove().await;
        run
    }

    async fn run_on(&self, topics: &mut Topics<'_>, crew: &mut Crew) -> Result<Option<Run>, Box<dyn Error>> {
        let Some(layout) = topics.create(self.interrupted).await? else { return Ok(None) };
        let durability = topics.durability(&layout).await;
        let job = Arc::new(Job::new(self.workload, self.cluster.access.clone(), layout, crew.threads()));
        crew.assign(&job);
        let stretch = self.drive(&job).await;
        job.dismiss();
        let Some(stretch) = stretch? else { return Ok(None) };
        let run = self.sum_up(&job, stretch, durability).await;
        self.progress.conclude(&run);
        Ok(Some(run))
    }

    async fn drive(&self, job: &Job) -> Result<Option<Stretch>, String> {
        self.await_clients(job).await?;
        job.begin();
        let warm_up = nanos(self.workload.warm_up);
        while job.now() < warm_up && !self.interrupted.is_raised() {
            self.tick(job, warm_up).await;
        }
        if self.interrupted.is_raised() {
            return Ok(None);
        }
        let mut stretch = self.measure(job).await;
        self.await_answers(job).await;
        self.progress.show(stretch.watch.collect(job, stretch.last), job.counts().errors);
        Ok(Some(stretch))
    }

    async fn await_clients(&self, job: &Job) -> Result<(), String> {
        let (runtime, clients) =
            (&self.cluster.runtime, self.workload.all_producers() + self.workload.all_consumers());
        let deadline = runtime.now() + READY_TIMEOUT;
        while job.counts().ready_clients < clients && !self.interrupted.is_raised() {
            if let Some(failure) = job.desks().find_map(|desk| desk.failure.clone()) {
                return Err(failure);
            }
            if runtime.now() > deadline {
                return Err(format!("the clients were not all connected after {READY_TIMEOUT:?}"));
            }
            runtime.sleep(TICK / 5).await;
        }
        Ok(())
    }

    async fn measure(&self, job: &Job) -> Stretch {
        let (mut watch, mut backlog, mut was_given_up) = (Watch::begin(job), Backlog::default(), false);
        let cores_before = self.read_cores();
        let last = loop {
            self.tick(job, watch.next_collection(job).min(job.end())).await;
            let mark = Mark::now(job);
            backlog.steer(job, mark.backlog);
            was_given_up |= self.is_hopeless(&mark);
            if mark.time >= job.end() || was_given_up || self.interrupted.is_raised() {
                break mark;
            }
            if mark.time >= watch.next_collection(job) {
                self.progress.show(watch.collect(job, mark), mark.counts.errors);
            }
        };
        job.end_now();
        job.consumers_resumed.raise();
        let cores_after = self.read_cores();
        let cores = cores::between(&cores_before.await, &cores_after.await);
        Stretch { watch, last, backlog, cores, was_given_up }
    }

    fn is_hopeless(&self, mark: &Mark) -> bool {
        let limit = self.workload.records_in(HOPELESS + self.workload.linger);
        self.gives_up_early && (mark.behind > limit || mark.backlog > limit * self.workload.readings() as u64)
    }

    /// The slowest records are answered last, so leaving without them would flatter the broker.
    async fn await_answers(&self, job: &Job) {
        let (ended, mut progressed, mut done) = (job.now(), job.now(), 0);
        loop {
            let (time, counts) = (job.now(), job.counts());
            let is_sent = counts.finished_producers == self.workload.all_producers();
            let is_read = counts.received >= counts.acknowledged * self.workload.readings() as u64;
            if is_sent && counts.answered() == counts.sent && is_read {
                return;
            }
            if std::mem::replace(&mut done, counts.answered() + counts.received) != done {
                progressed = time;
            }
            let grace = match () {
                () if self.interrupted.is_raised() => INTERRUPTED_GRACE,
                () if self.gives_up_early => HOPELESS + self.workload.linger,
                () => GRACE,
            };
            if time - ended > nanos(grace) || time - progressed > nanos(QUIET) {
                return;
            }
            self.cluster.runtime.sleep(TICK / 5).await;
        }
    }

    async fn sum_up(&self, job: &Job, stretch: Stretch, durability: String) -> Run {
        let Stretch { watch, last, backlog, cores, was_given_up } = stretch;
        let (first, records) = (watch.first, audit::records(&self.cluster, job).await);
        let busy = job.desks().map(|desk| desk.busy.as_secs_f64() / desk.watched.as_secs_f64().max(1e-9));
        let evidence = Evidence {
            due: last.due - first.due,
            fell_behind: last.behind.saturating_sub(first.behind),
            backlog_growth: last.backlog.saturating_sub(first.backlog),
            backlog,
            generator_busy: busy.fold(0.0, f64::max),
            tails: watch.latencies.lateness.at(0.99).zip(watch.latencies.publish.at(0.99)),
            shrunken_logs: job.counts().shrunken_logs,
            was_given_up,
            was_interrupted: self.interrupted.is_raised(),
        };
        Run {
            offered_rate: self.workload.rate.fixed(),
            started_unix_seconds: watch.started.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
            figures: Figures {
                seconds: last.seconds_since(&first),
                records_per_second: last.rate_since(&first, |counts| counts.acknowledged),
                requests_per_second: last.rate_since(&first, |counts| counts.requests),
                latency_ns: watch.latencies,
                records,
                errors: audit::errors(job),
            },
            planned_seconds: self.workload.duration.as_secs_f64(),
            interrupted: evidence.was_interrupted,
            durability,
            generator_busy: evidence.generator_busy,
            drain_seconds: backlog.drain_seconds(),
            cores,
            invalid: verdict::judge(self.workload, &evidence, &records),
            intervals: watch.intervals,
            interval_log: watch.log.into_bytes(),
        }
    }

    /// Starts at once, in a task of its own, so that a slow node delays no interval.
    fn read_cores(&self) -> impl Future<Output = Readings> {
        let (runtime, survey) = (self.cluster.runtime.clone(), self.survey.clone());
        let (sender, readings) = oneshot::channel();
        let read = async move { drop(sender.send(cores::read(&*runtime, &survey).await)) };
        self.cluster.runtime.spawn(TaskQueue::Requests, read);
        async { readings.await.unwrap_or_default() }
    }

    async fn tick(&self, job: &Job, at_the_latest: Nanos) {
        self.cluster.runtime.sleep_until(job.instant(at_the_latest.min(job.now() + nanos(TICK)))).await;
    }
}
