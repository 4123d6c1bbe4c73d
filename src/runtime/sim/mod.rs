//! The simulator: any number of processes and cores on one thread, in virtual time.
//!
//! One seed decides the order of tasks, every delay, and how bytes are split, so a run that fails
//! can be repeated exactly.

mod connection;
mod disk;
mod name_service;
mod network;
mod process;
mod sabotage;
mod scheduler;
mod socket;
#[cfg(test)]
mod strays;
#[cfg(test)]
mod tests;
mod trap;
mod wakeups;

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

pub use disk::{DiskOperation, SimDisk};
pub use name_service::{NameFault, NameOutage};
use network::Network;
pub use network::{Cut, Host, NetworkCut};
pub use process::Process;
pub use sabotage::Sabotage;
use scheduler::SimScheduler;
#[cfg(test)]
pub use strays::{stray_core, without_strays};
pub use trap::{Caught, Sent, Trap};

use super::Disk;

thread_local! {
    static NEWEST: RefCell<Weak<SimScheduler>> = const { RefCell::new(Weak::new()) };
}

/// For a log line: the time in this thread's simulation, and the host that is running, if any is.
pub fn log_context() -> Option<(Duration, Option<Host>)> {
    NEWEST.with_borrow(Weak::upgrade).map(|scheduler| (scheduler.elapsed(), scheduler.running_host()))
}

pub struct Sim {
    scheduler: Rc<SimScheduler>,
    network: Rc<Network>,
}

impl Sim {
    pub fn new(seed: u64) -> Self {
        let scheduler = Rc::new(SimScheduler::new(seed));
        NEWEST.set(Rc::downgrade(&scheduler));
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

    /// Stops what one host sends from reaching another. No new connection can be made in either direction.
    pub fn cut(&self, from: &str, to: &str, barrier: NetworkCut) -> Cut {
        self.network.cut(from, to, barrier)
    }

    /// Makes every look-up of one name slow, or fail.
    pub fn spoil_name(&self, name: &str, fault: NameFault) -> NameOutage {
        self.network.name_service.spoil(name, fault)
    }

    /// Catches the requests that `wants` chooses, from now until the trap is dropped.
    pub fn trap(&self, wants: impl Fn(&Sent) -> bool + 'static) -> Rc<Trap> {
        self.network.traps.set(wants)
    }

    /// Delivers a request again, on a connection of its own. Nobody reads the reply.
    pub fn repeat(&self, request: &Sent) {
        self.network.repeat(request);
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
