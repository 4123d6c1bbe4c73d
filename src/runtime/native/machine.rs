//! Starts the cores: how many, on which CPUs, and what to tell the operator when one cannot start.

use std::cell::{Cell, RefCell};
use std::io;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use glommio::{CpuSet, GlommioError, LocalExecutorBuilder, Placement, ReactorErrorKind};

use super::epoll::Epoll;
use super::executor::{Executor, FallbackExecutor, GlommioExecutor, NEVER_PREEMPT};
use super::helpers::Helpers;
use super::load::LoadBoard;
use super::reactor::Reactor;
use super::ring::Ring;
use super::scheduler::Scheduler;
use super::{IoUringUnavailable, NativeRuntime};
use crate::config::IoBackend;
use crate::runtime::process::{self, Cpus};
use crate::runtime::{CoreId, Disk, DnsCache, LocalFuture, OsDisk, Runtime, TaskQueue};

/// glommio's smallest. Its default would hold 10 MiB on each core for direct I/O, which is not used.
const IO_MEMORY: usize = 64 << 10;

type Main = Box<dyn FnOnce(Rc<dyn Runtime>) -> LocalFuture<()>>;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("io_uring is not available: {0}; {fix}", fix = .0.fix())]
    NoIoUring(IoUringUnavailable),
    #[error("a core cannot run: {0}")]
    Other(#[from] io::Error),
}

impl From<GlommioError<()>> for StartError {
    fn from(error: GlommioError<()>) -> Self {
        match error {
            GlommioError::ReactorError(ReactorErrorKind::MemLockLimit(..)) => {
                Self::NoIoUring(IoUringUnavailable::LockedMemory)
            }
            GlommioError::IoError(error) if error.kind() == io::ErrorKind::OutOfMemory => {
                Self::NoIoUring(IoUringUnavailable::LockedMemory)
            }
            other => Self::Other(io::Error::other(other.to_string())),
        }
    }
}

/// What the cores of one process share.
#[derive(Clone)]
pub struct Machine {
    backend: IoBackend,
    /// Why the backend is epoll, if that was not asked for.
    fallback_reason: Option<IoUringUnavailable>,
    cores: NonZeroUsize,
    cpus: Cpus,
    helpers: Arc<Helpers>,
    dns_cache: Arc<DnsCache>,
    disk: Arc<dyn Disk>,
    polling: Duration,
    loads: LoadBoard,
}

impl Machine {
    /// With no count, there is a core for every CPU that affinity and the cgroup allow.
    /// With no backend, it is io_uring if that works.
    pub fn new(cores: Option<NonZeroUsize>, backend: Option<IoBackend>) -> Result<Self, StartError> {
        let fallback_reason =
            if backend == Some(IoBackend::Epoll) { None } else { IoUringUnavailable::find() };
        let backend = match (backend, &fallback_reason) {
            (Some(IoBackend::IoUring), Some(fallback_reason)) => {
                return Err(StartError::NoIoUring(fallback_reason.clone()));
            }
            (Some(IoBackend::Epoll), _) | (None, Some(_)) => IoBackend::Epoll,
            (_, None) => {
                // Registering for memory barriers is quick while the process has one thread.
                glommio::early_init();
                IoBackend::IoUring
            }
        };
        process::keep_freed_memory(4 << 20);
        let disk = Arc::new(OsDisk::new());
        let cores = cores.map_or_else(std::thread::available_parallelism, Ok)?;
        let cpus = Cpus::allowed()?;
        let helpers = Arc::new(Helpers::new(cores, cpus.clone()));
        Ok(Self {
            backend,
            fallback_reason,
            cores,
            helpers,
            dns_cache: Arc::default(),
            cpus,
            disk,
            polling: Duration::ZERO,
            loads: LoadBoard::new(cores.get(), Instant::now()),
        })
    }

    /// A core with nothing to do polls for this long before it parks.
    pub fn polling_for(self, polling: Duration) -> Self {
        Self { polling, ..self }
    }

    pub fn cores(&self) -> usize {
        self.cores.get()
    }

    pub fn backend(&self) -> IoBackend {
        self.backend
    }

    pub fn fallback_reason(&self) -> Option<&IoUringUnavailable> {
        self.fallback_reason.as_ref()
    }

    /// Makes the calling thread core number `index`, until `main` returns.
    pub fn run_core<T: 'static>(
        &self,
        index: usize,
        main: impl AsyncFnOnce(Rc<dyn Runtime>) -> T + 'static,
    ) -> Result<T, StartError> {
        let output = Rc::new(Cell::new(None));
        let slot = output.clone();
        // Boxed, so that glommio's executor is compiled once, and not once for each command.
        self.run_boxed(
            index,
            Box::new(|runtime| Box::pin(async move { slot.set(Some(main(runtime).await)) })),
        )?;
        Ok(output.take().expect("a core runs until `main` returns"))
    }

    fn run_boxed(&self, index: usize, main: Main) -> Result<(), StartError> {
        debug_assert!(index < self.cores(), "no such core");
        let cpus = share(&self.cpus.0, self.cores(), index);
        if self.backend == IoBackend::Epoll {
            if !cpus.is_empty() {
                Cpus(cpus.to_vec()).confine_this_thread();
            }
            return Ok(futures_lite::future::block_on(self.run(
                index,
                Executor::Fallback(FallbackExecutor::default()),
                Rc::new(Epoll::new()?),
                main,
            ))?);
        }
        let builder = LocalExecutorBuilder::new(placement(cpus)?);
        let executor = builder.io_memory(IO_MEMORY).preempt_timer(NEVER_PREEMPT).make()?;
        let outcome = executor.run(async {
            self.run(index, Executor::Glommio(GlommioExecutor::new()), Rc::new(Ring::new()?), main).await
        });
        // The process is about to end, and the tasks that are left have nothing to save.
        std::mem::forget(executor);
        Ok(outcome?)
    }

    async fn run(
        &self,
        index: usize,
        executor: Executor,
        reactor: Rc<dyn Reactor>,
        main: Main,
    ) -> io::Result<()> {
        let runtime = Rc::new(NativeRuntime {
            reactor,
            scheduler: Scheduler::install(executor)?,
            helpers: self.helpers.clone(),
            dns_cache: self.dns_cache.clone(),
            disk: self.disk.clone(),
            timers: RefCell::default(),
            timers_set: Cell::new(0),
            started: Instant::now(),
            idle: Cell::default(),
            load: self.loads.meter(CoreId(index), Instant::now()),
            polling: self.polling,
        });
        let done = Rc::new(Cell::new(false));
        let task = {
            let runtime = runtime.clone();
            let done = done.clone();
            async move {
                main(runtime).await;
                done.set(true);
            }
        };
        runtime.spawn_boxed(TaskQueue::Requests, Box::pin(task));
        let outcome = runtime.run_event_loop(&done).await;
        runtime.scheduler.stop();
        outcome?;
        // As with glommio's executor, the tasks that are left are never dropped.
        std::mem::forget(runtime);
        Ok(())
    }
}

fn placement(cpus: &[usize]) -> Result<Placement, StartError> {
    Ok(match cpus {
        [] => Placement::Unbound,
        [cpu] => Placement::Fixed(*cpu),
        cpus => Placement::Fenced(CpuSet::online()?.filter(|location| cpus.contains(&location.cpu))),
    })
}

/// Each core gets an equal share of the allowed CPUs, which is normally exactly one.
/// Empty when there are more cores than CPUs.
fn share(cpus: &[usize], cores: usize, index: usize) -> &[usize] {
    let each = cpus.len() / cores;
    &cpus[index * each..][..each]
}

#[cfg(test)]
mod tests {
    use super::share;

    #[test]
    fn cores_get_disjoint_shares_of_the_allowed_cpus() {
        let cpus = [2, 3, 6, 7];
        assert_eq!(share(&cpus, 4, 2), [6]);
        assert_eq!(share(&cpus, 2, 1), [6, 7]);
        assert!(share(&cpus, 5, 4).is_empty());
    }
}
