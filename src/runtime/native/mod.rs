//! The real runtime: on each core an executor, and beside it a reactor for that core's I/O.
//!
//! They are glommio and an io_uring or, where that is blocked, a plain executor and epoll. The driver turns
//! the reactor between two rounds of tasks, and parks in it when none can run. Parking in glommio's own
//! reactor would take seven system calls and a process-wide memory barrier; this takes one.

mod epoll;
mod executor;
mod helpers;
mod machine;
mod obstacle;
mod reactor;
mod ring;
mod socket;
mod tasks;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub use self::machine::{Machine, StartError};
pub use self::obstacle::IoUringUnavailable;

use self::helpers::Helpers;
use self::reactor::{Reactor, Watch};
use self::tasks::Tasks;
use super::{
    Accepted, Disk, File, Listener, LocalFuture, Names, Resolved, Runtime, Socket, SocketBuffers, TaskQueue,
    TimerId, Usage, Work, process,
};

const TIME_SLICE: Duration = Duration::from_micros(100);

struct NativeRuntime {
    reactor: Rc<dyn Reactor>,
    tasks: Rc<Tasks>,
    helpers: Arc<Helpers>,
    names: Arc<Names>,
    disk: Arc<dyn Disk>,
    timers: RefCell<BTreeMap<TimerId, Waker>>,
    timers_set: Cell<u64>,
    started: Instant,
    round_started: Cell<Instant>,
    idle: Cell<Duration>,
    /// How long it polls for work before it parks.
    polling: Duration,
}

impl NativeRuntime {
    /// Turns the reactor once for each round of the other tasks, until `done`.
    async fn drive(&self, done: &Cell<bool>) -> io::Result<()> {
        let mut doorbell = Watch::new(&self.reactor, self.tasks.doorbell())?;
        while !done.get() {
            let now = Instant::now();
            let next_timer = self.fire_timers(now);
            if self.tasks.are_idle() {
                self.wait(now, next_timer)?;
                self.idle.set(self.idle.get() + now.elapsed());
            } else {
                self.reactor.submit()?;
            }
            self.reactor.dispatch();
            if doorbell.closed.is_set() {
                // The kernel failed the poll, for want of memory perhaps. No lane could wake us without it.
                doorbell = Watch::new(&self.reactor, self.tasks.doorbell())?;
            }
            self.tasks.take_remote_wakes();
            self.round_started.set(Instant::now());
            self.tasks.run_round().await;
        }
        Ok(())
    }

    /// Until there may be work: by polling for as long as is allowed, and then by parking.
    fn wait(&self, since: Instant, next_timer: Option<Instant>) -> io::Result<()> {
        let mut now = since;
        while now - since < self.polling {
            self.reactor.submit()?;
            if self.reactor.has_events() || !self.tasks.are_idle() || next_timer.is_some_and(|it| it <= now) {
                return Ok(());
            }
            // A helper thread may be waiting for this CPU.
            std::thread::yield_now();
            now = Instant::now();
        }
        if self.tasks.prepare_to_park() {
            self.reactor.park(next_timer.map(|deadline| deadline - now))?;
            self.tasks.unpark();
        }
        Ok(())
    }

    /// Returns the earliest deadline that is left.
    fn fire_timers(&self, now: Instant) -> Option<Instant> {
        let mut timers = self.timers.borrow_mut();
        while let Some(timer) = timers.first_entry() {
            let TimerId(deadline, _) = *timer.key();
            if deadline > now {
                return Some(deadline);
            }
            timer.remove().wake();
        }
        None
    }
}

impl Runtime for NativeRuntime {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn unix_ms(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }

    fn random(&self) -> u64 {
        process::random()
    }

    fn set_timer(&self, deadline: Instant, waker: Waker) -> TimerId {
        let timer = TimerId(deadline, self.timers_set.replace(self.timers_set.get() + 1));
        self.timers.borrow_mut().insert(timer, waker);
        timer
    }

    fn cancel_timer(&self, timer: TimerId) {
        self.timers.borrow_mut().remove(&timer);
    }

    fn spawn_boxed(&self, queue: TaskQueue, task: LocalFuture<()>) {
        let queue = if queue == TaskQueue::Background { TaskQueue::Requests } else { queue };
        self.tasks.spawn(queue, task);
    }

    fn should_yield(&self) -> bool {
        self.round_started.get().elapsed() >= TIME_SLICE
    }

    fn offload_boxed(&self, work: Work, job: Box<dyn FnOnce() + Send>) {
        self.helpers.run(work, job);
    }

    fn usage(&self) -> Usage {
        let idle = self.idle.get();
        let (busy, controller) = (self.started.elapsed().saturating_sub(idle), self.tasks.controller_busy());
        Usage { busy, controller, idle, cpu: process::thread_cpu_time() }
    }

    fn listen(&self, address: SocketAddr, buffers: SocketBuffers) -> io::Result<Box<dyn Listener>> {
        socket::listen(&self.reactor, address, buffers)
    }

    fn adopt(&self, accepted: Accepted) -> io::Result<Box<dyn Socket>> {
        socket::adopt(&self.reactor, accepted)
    }

    fn connect_to(&self, address: SocketAddr) -> LocalFuture<io::Result<Box<dyn Socket>>> {
        Box::pin(socket::connect(self.reactor.clone(), address))
    }

    fn look_up(&self, host: &str, resolved: Resolved) {
        let name = (host.to_owned(), 0);
        self.helpers
            .run(Work::Resolve, Box::new(move || resolved(name.to_socket_addrs().map(Vec::from_iter))));
    }

    fn names(&self) -> &Arc<Names> {
        &self.names
    }

    fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }

    fn sync_file(&self, file: Arc<dyn File>, work: Work) -> LocalFuture<io::Result<()>> {
        let runtime: &dyn Runtime = self;
        // A ring's kernel threads are few, and one disk's syncs could hold them all.
        let descriptor = file.try_descriptor().filter(|_| !self.disk.has_isolated_log_dirs());
        let by_reactor = descriptor.and_then(|descriptor| self.reactor.sync(descriptor));
        by_reactor.unwrap_or_else(|| Box::pin(runtime.offload(work, move || file.sync())))
    }
}

#[cfg(test)]
mod tests;
