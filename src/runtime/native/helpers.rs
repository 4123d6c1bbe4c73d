//! Helper threads, for work that would block a core. Each kind of [`Work`] has a pool, started on demand.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwap;

use crate::runtime::Work;
use crate::runtime::helper_thread::{become_helper, begin_job, offer_cpu};
use crate::runtime::process::Cpus;

type Job = Box<dyn FnOnce() + Send>;

/// Enough to keep a disk's queue busy, and to read while another thread waits for a sync.
const THREADS_PER_DISK: usize = 8;
/// A tenth of a saturated CPU, so that compaction keeps going under any load.
const LOW_PRIORITY: i32 = 10;
/// A pool with no limit gives up a thread that has had nothing to do for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const NO_LIMIT: usize = usize::MAX;

pub struct Helpers {
    cores: NonZeroUsize,
    cpus: Cpus,
    /// Read without a lock, so that jobs of different kinds share no cache line that they write.
    pools: ArcSwap<Vec<Arc<ThreadPool>>>,
}

struct ThreadPool {
    work: Work,
    max_threads: usize,
    state: Mutex<PoolState>,
    job_added: Condvar,
}

#[derive(Default)]
struct PoolState {
    jobs: VecDeque<Job>,
    threads: usize,
    waiting: usize,
}

impl Helpers {
    pub fn new(cores: NonZeroUsize, cpus: Cpus) -> Self {
        Self { cores, cpus, pools: ArcSwap::default() }
    }

    pub fn run(&self, work: Work, job: Job) {
        let pools = self.pools.load();
        let Some(pool) = pools.iter().find(|pool| pool.work == work) else {
            self.add_pool(work);
            return self.run(work, job);
        };
        let mut state = lock(&pool.state);
        state.jobs.push_back(job);
        let grow = state.jobs.len() > state.waiting && state.threads < pool.max_threads;
        state.threads += usize::from(grow);
        drop(state);
        pool.job_added.notify_one();
        if grow {
            self.add_thread(pool);
        }
    }

    /// If two cores add the same pool at once, both go on to use the first. The other never starts a thread.
    fn add_pool(&self, work: Work) {
        let max_threads = self.thread_limit(work);
        let pool =
            Arc::new(ThreadPool { work, max_threads, state: Mutex::default(), job_added: Condvar::new() });
        self.pools.rcu(|pools| pools.iter().chain([&pool]).cloned().collect::<Vec<_>>());
    }

    fn thread_limit(&self, work: Work) -> usize {
        match work {
            Work::Disk(_) => THREADS_PER_DISK.max(self.cores.get()),
            Work::Flush(_) | Work::Append(_) | Work::Move { .. } => THREADS_PER_DISK + self.cores.get(),
            // A core has one write and one file under way at a time.
            Work::Journal(_) => 2 * self.cores.get(),
            Work::Batches | Work::HeavyBatches | Work::Authentication => self.cores.get(),
            Work::Compute | Work::Responses | Work::Compaction(_) | Work::Patterns => self.cores.get(),
            Work::Report | Work::Metadata | Work::HeavySearch(_) => 2,
            Work::Resolve | Work::Secrets => NO_LIMIT,
        }
    }

    fn add_thread(&self, pool: &Arc<ThreadPool>) {
        let name = match pool.work {
            Work::Disk(number) => format!("disk-{number}"),
            Work::Flush(number) => format!("flush-{number}"),
            Work::Append(number) => format!("append-{number}"),
            Work::Journal(number) => format!("journal-{number}"),
            Work::Move { from, to } => format!("move-{from}-{to}"),
            Work::Batches => "batches".to_owned(),
            Work::HeavyBatches => "heavy-batches".to_owned(),
            Work::HeavySearch(number) => format!("heavy-search-{number}"),
            Work::Authentication => "login".to_owned(),
            Work::Secrets => "secrets".to_owned(),
            Work::Metadata => "metadata".to_owned(),
            Work::Compute => "compute".to_owned(),
            Work::Compaction(number) => format!("compaction-{number}"),
            Work::Responses => "responses".to_owned(),
            Work::Patterns => "patterns".to_owned(),
            Work::Report => "report".to_owned(),
            Work::Resolve => "resolver".to_owned(),
        };
        let served = pool.clone();
        let cpus = self.cpus.clone();
        let started = std::thread::Builder::new().name(name).spawn(move || {
            let is_long = matches!(
                served.work,
                Work::Compaction(_) | Work::Patterns | Work::HeavyBatches | Work::HeavySearch(_)
            );
            become_helper(&cpus, if is_long { LOW_PRIORITY } else { 0 });
            served.serve();
        });
        if let Err(error) = started {
            lock(&pool.state).threads -= 1;
            tracing::error!("cannot start a helper thread, so its work waits for another: {error}");
        }
    }
}

impl ThreadPool {
    fn serve(&self) {
        while let Some(job) = self.next_job() {
            begin_job();
            job();
            offer_cpu();
        }
    }

    /// `None` ends the thread.
    fn next_job(&self) -> Option<Job> {
        let mut state = lock(&self.state);
        let is_idle = |state: &mut PoolState| state.jobs.is_empty();
        state.waiting += 1;
        debug_assert!(state.waiting <= state.threads, "more threads wait than the pool has");
        state = if self.max_threads == NO_LIMIT {
            self.job_added
                .wait_timeout_while(state, IDLE_TIMEOUT, is_idle)
                .unwrap_or_else(PoisonError::into_inner)
                .0
        } else {
            self.job_added.wait_while(state, is_idle).unwrap_or_else(PoisonError::into_inner)
        };
        state.waiting -= 1;
        let job = state.jobs.pop_front();
        state.threads -= usize::from(job.is_none());
        job
    }
}

/// No job runs under these locks, so a poisoned one still guards sound data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
