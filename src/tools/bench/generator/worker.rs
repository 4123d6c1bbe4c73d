//! One thread's share of a job.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use futures_lite::future;

use super::{LoadJob, WorkerStats, consumer, nanos, producer};
use crate::client::{ClientError, Cluster, ClusterError, ClusterMetadata, Connection};
use crate::runtime::{Runtime, TaskQueue};

/// Java's `request.timeout.ms`.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const BACKOFF: Duration = Duration::from_millis(50);
const USAGE_INTERVAL: Duration = Duration::from_millis(100);

pub struct Worker {
    pub job: Arc<LoadJob>,
    pub runtime: Rc<dyn Runtime>,
    pub cluster: Cluster,
    thread: usize,
    metadata: RefCell<Rc<ClusterMetadata>>,
    /// When the metadata was last refreshed. `None` while a refresh is under way.
    metadata_time: Cell<Option<Instant>>,
}

impl Worker {
    /// The clients are dealt to the threads in turn.
    pub fn start(runtime: &Rc<dyn Runtime>, job: Arc<LoadJob>, thread: usize) {
        let worker = Rc::new(Self {
            runtime: runtime.clone(),
            cluster: Cluster::new(runtime.clone(), job.config.clone()),
            thread,
            metadata: RefCell::new(Rc::new(job.metadata.clone())),
            metadata_time: Cell::new(Some(runtime.now())),
            job,
        });
        let workload = &worker.job.workload;
        let threads = worker.job.all_stats.len();
        let producers = workload.all_producers();
        for client in (thread..producers + workload.all_consumers()).step_by(threads) {
            match client.checked_sub(producers) {
                None => worker.spawn_client(producer::run(worker.clone(), client)),
                Some(number) => worker.spawn_client(consumer::run(worker.clone(), number)),
            }
        }
        worker.spawn(worker.clone().track_usage());
    }

    /// Spawns a task that ends when the job is closed.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        let job = self.job.clone();
        self.runtime.spawn(TaskQueue::Requests, async move { future::or(job.closed.wait(), task).await });
    }

    pub fn stats(&self) -> MutexGuard<'_, WorkerStats> {
        self.job.stats(self.thread)
    }

    pub fn metadata(&self) -> Rc<ClusterMetadata> {
        self.metadata.borrow().clone()
    }

    pub async fn connect(&self, node: i32) -> Result<Connection, ClusterError> {
        self.cluster.connect(self.metadata().endpoint(node)?).await
    }

    /// Waits a little after an error, and refreshes the metadata unless another client just has.
    pub async fn back_off(&self) {
        self.runtime.sleep(BACKOFF).await;
        if self.metadata_time.get().is_some_and(|time| time.elapsed() >= BACKOFF) {
            self.metadata_time.set(None);
            let names: Vec<_> = self.job.metadata.topics.iter().map(|topic| topic.name.clone()).collect();
            match self.cluster.metadata(&names).await {
                Ok(metadata) => *self.metadata.borrow_mut() = Rc::new(metadata),
                Err(error) => self.stats().record_error(error),
            }
            self.metadata_time.set(Some(self.runtime.now()));
        }
    }

    fn spawn_client(self: &Rc<Self>, client: impl Future<Output = Result<(), ClusterError>> + 'static) {
        let worker = self.clone();
        self.spawn(async move {
            if let Err(error) = client.await {
                worker.stats().failure = Some(error.to_string());
            }
        });
    }

    async fn track_usage(self: Rc<Self>) {
        self.job.begun.wait().await;
        self.runtime.sleep_until(self.job.instant(nanos(self.job.workload.warm_up))).await;
        let before = self.runtime.usage();
        while self.job.now() < self.job.end() {
            self.runtime.sleep(USAGE_INTERVAL).await;
            let usage = self.runtime.usage();
            let mut stats = self.stats();
            stats.busy = usage.busy.saturating_sub(before.busy);
            stats.watched = stats.busy + usage.idle.saturating_sub(before.idle);
        }
    }
}

pub fn timed_out() -> ClientError {
    io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {REQUEST_TIMEOUT:?}")).into()
}
