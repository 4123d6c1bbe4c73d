//! The simulator: any number of processes and cores on one thread, in virtual time.
//!
//! One seed decides the order of tasks, every delay, and how bytes are split, so a run that fails
//! can be repeated exactly.

mod disk;
mod link;
mod network;
mod process;
mod scheduler;
#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::sync::Arc;

pub use disk::{Operation, SimDisk};
use network::Network;
pub use process::Process;
use scheduler::Scheduler;

use super::Disk;

pub struct Sim {
    scheduler: Rc<Scheduler>,
    network: Rc<Network>,
}

impl Sim {
    pub fn new(seed: u64) -> Self {
        let scheduler = Rc::new(Scheduler::new(seed));
        Self { network: Rc::new(Network::new(scheduler.clone())), scheduler }
    }

    /// A new disk, whose stalled writes take this simulation's time.
    pub fn disk(&self) -> Arc<SimDisk> {
        SimDisk::with_clock(self.scheduler.random(..), self.scheduler.stalled_micros.clone())
    }

    /// Starts a process with no tasks yet. To restart a node, give the same host and disk again.
    pub fn start(&self, host: &str, cores: usize, disk: Arc<dyn Disk>) -> Process {
        Process::new(self.scheduler.clone(), self.network.clone(), host, cores, disk)
    }

    /// Runs every process until `main` ends. Panics if it never will.
    pub fn block_on<T>(&self, main: impl Future<Output = T>) -> T {
        self.scheduler.block_on(main)
    }

    /// A hash of what has happened: which task ran when, and every byte sent.
    pub fn trace(&self) -> u64 {
        self.scheduler.trace()
    }
}

impl Drop for Sim {
    /// Tasks hold their runtime, and so the scheduler that holds them.
    fn drop(&mut self) {
        self.scheduler.kill_all();
    }
}
