//! Starts the cores: how many, on which CPUs, and what to tell the operator when one cannot start.

use std::cell::Cell;
use std::io;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use glommio::{CpuSet, GlommioError, LocalExecutorBuilder, Placement, ReactorErrorKind};

use super::UringRuntime;
use super::helpers::Helpers;
use super::ring::Ring;
use crate::runtime::process::{self, Cpus};
use crate::runtime::{Disk, OsDisk, Role, Runtime};

/// glommio's smallest. Its default would hold 10 MiB on each core for direct I/O, which is not used.
const IO_MEMORY: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "io_uring is not available: {0}. Millrace needs Linux 5.13 or later, the sysctl \
         kernel.io_uring_disabled at 0, and in a container a seccomp profile that allows io_uring_setup, \
         io_uring_enter and io_uring_register"
    )]
    NoIoUring(io::Error),
    #[error(
        "the limit on locked memory is too low for io_uring: raise it to 512 KiB for each core, with \
         `ulimit -l`, LimitMEMLOCK or `--ulimit memlock`"
    )]
    LockedMemory,
    #[error("a core cannot run: {0}")]
    Other(#[from] io::Error),
}

impl From<GlommioError<()>> for StartError {
    fn from(error: GlommioError<()>) -> Self {
        match error {
            GlommioError::ReactorError(ReactorErrorKind::MemLockLimit(..)) => Self::LockedMemory,
            GlommioError::IoError(error) if error.kind() == io::ErrorKind::OutOfMemory => Self::LockedMemory,
            other => Self::Other(io::Error::other(other.to_string())),
        }
    }
}

/// What the cores of one process share.
#[derive(Clone)]
pub struct Machine {
    cores: NonZeroUsize,
    cpus: Cpus,
    helpers: Arc<Helpers>,
    disk: Arc<dyn Disk>,
    polling: Duration,
}

impl Machine {
    /// With no count, there is a core for every CPU that affinity and the cgroup allow.
    pub fn new(cores: Option<NonZeroUsize>) -> Result<Self, StartError> {
        Ring::new().map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory => StartError::LockedMemory,
            _ => StartError::NoIoUring(error),
        })?;
        // Registering for memory barriers is quick while the process has one thread.
        glommio::early_init();
        process::keep_freed_memory();
        let disk = Arc::new(OsDisk::new());
        let cores = cores.map_or_else(std::thread::available_parallelism, Ok)?;
        let cpus = Cpus::allowed()?;
        let helpers = Arc::new(Helpers::new(cores, cpus.clone()));
        Ok(Self { cores, helpers, cpus, disk, polling: Duration::ZERO })
    }

    /// A core with nothing to do polls for this long before it parks.
    pub fn polling_for(self, polling: Duration) -> Self {
        Self { polling, ..self }
    }

    pub fn cores(&self) -> usize {
        self.cores.get()
    }

    /// Makes the calling thread core number `index`, until `main` returns.
    pub fn run_core<T: 'static>(
        &self,
        index: usize,
        main: impl AsyncFnOnce(Rc<dyn Runtime>) -> T + 'static,
    ) -> Result<T, StartError> {
        let executor = LocalExecutorBuilder::new(self.placement(index)?).io_memory(IO_MEMORY).make()?;
        let output = executor.run(async {
            let runtime = Rc::new(UringRuntime::new(self.helpers.clone(), self.disk.clone(), self.polling)?);
            let (done, output) = (Rc::new(Cell::new(false)), Rc::new(Cell::new(None)));
            let task = (runtime.clone(), done.clone(), output.clone());
            let task = async move {
                let (runtime, done, output) = task;
                output.set(Some(main(runtime).await));
                done.set(true);
            };
            runtime.spawn_boxed(Role::Broker, Box::pin(task));
            runtime.drive(&done).await?;
            Ok(output.take().expect("set before `done`"))
        });
        // The process is about to end, and the tasks that are left have nothing to save.
        std::mem::forget(executor);
        output
    }

    /// Each core gets an equal share of the allowed CPUs, which is normally exactly one.
    fn placement(&self, index: usize) -> Result<Placement, StartError> {
        Ok(match share(&self.cpus.0, self.cores(), index) {
            [] => Placement::Unbound,
            [cpu] => Placement::Fixed(*cpu),
            cpus => Placement::Fenced(CpuSet::online()?.filter(|location| cpus.contains(&location.cpu))),
        })
    }
}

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
