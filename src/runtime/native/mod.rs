//! The real runtime: on each core an executor for its tasks, and a reactor for its I/O.
//!
//! They are glommio and an io_uring or, where io_uring is blocked, a fallback executor and epoll. The event loop
//! polls the reactor between rounds of tasks, and parks in it when no task can run. That takes one system call,
//! where parking in glommio's own reactor would take seven and a process-wide memory barrier.
//!
//! It stands in for Kafka's network threads (`Processor`) and request handler threads (`KafkaRequestHandler`).

mod availability;
mod epoll;
mod executor;
mod helpers;
mod load;
mod machine;
mod reactor;
mod ring;
mod scheduler;
mod socket;
mod waker;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub use self::availability::IoUringUnavailable;
pub use self::machine::{Machine, StartError};

use self::helpers::Helpers;
use self::load::LoadMeter;
use self::reactor::{Reactor, Registration};
use self::scheduler::Scheduler;
use super::{
    Accepted, CoreId, CoreLoad, Disk, DnsCache, DurableWrite, DurablyWritten, Listener, LocalFuture,
    LookUpCallback, Runtime, Socket, SocketBuffers, TaskQueue, TimerId, Usage, Work, process,
};

struct NativeRuntime {
    reactor: Rc<dyn Reactor>,
    scheduler: &'static Scheduler,
    helpers: Arc<Helpers>,
    dns_cache: Arc<DnsCache>,
    disk: Arc<dyn Disk>,
    timers: RefCell<BTreeMap<TimerId, Waker>>,
    timers_set: Cell<u64>,
    started: Instant,
    idle: Cell<Duration>,
    load: LoadMeter,
    /// How long an idle core polls for work before it parks.
    polling: Duration,
}

impl NativeRuntime {
    /// Alternates between polling for I/O and a round of tasks, until `done`.
    async fn run_event_loop(&self, done: &Cell<bool>) -> io::Result<()> {
        let register_eventfd = || Registration::new(&self.reactor, self.scheduler.remote_wakes.eventfd());
        let mut eventfd = register_eventfd()?;
        while !done.get() {
            let mut now = Instant::now();
            let next_timer = self.fire_timers(now);
            if self.scheduler.is_idle() {
                let idle_since = now;
                self.load.begin_wait();
                self.wait_for_work(idle_since, next_timer)?;
                now = Instant::now();
                self.idle.update(|idle| idle + (now - idle_since));
                self.load.end_wait(now - idle_since);
                self.scheduler.executor.discount_idle_time(now).await;
            } else {
                self.reactor.submit()?;
            }
            self.load.begin_round(now);
            self.reactor.dispatch();
            if eventfd.closed.is_set() {
                // The kernel failed the poll, perhaps for want of memory. Without it no other thread can end a park.
                eventfd = register_eventfd()?;
            }
            self.scheduler.run_round(now).await;
        }
        Ok(())
    }

    /// Returns once there may be work. It polls for as long as is allowed, and then parks.
    fn wait_for_work(&self, since: Instant, next_timer: Option<Instant>) -> io::Result<()> {
        let mut now = since;
        while !self.polling.is_zero() && now - since < self.polling {
            self.reactor.submit()?;
            let is_timer_due = next_timer.is_some_and(|deadline| deadline <= now);
            if self.reactor.has_events() || !self.scheduler.is_idle() || is_timer_due {
                return Ok(());
            }
            // A helper thread may be waiting for this CPU.
            std::thread::yield_now();
            now = Instant::now();
        }
        let timeout = next_timer.map(|deadline| deadline - now);
        self.scheduler.remote_wakes.park_if_empty(|| self.reactor.park(timeout))
    }

    /// Wakes the tasks whose deadlines have passed, and returns the earliest deadline that is left.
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
        self.scheduler.spawn(queue, task);
    }

    fn should_yield_at(&self, now: Instant) -> bool {
        self.scheduler.is_slice_over(now)
    }

    fn ready_requests(&self) -> usize {
        self.scheduler.runnable_in(TaskQueue::Requests)
    }

    fn offload_boxed(&self, work: Work, job: Box<dyn FnOnce() + Send>) {
        self.helpers.run(work, job);
    }

    fn usage(&self) -> Usage {
        let idle = self.idle.get();
        Usage {
            busy: self.started.elapsed().saturating_sub(idle),
            controller: self.scheduler.controller_time(),
            idle,
            cpu: process::thread_cpu_time(),
        }
    }

    fn load(&self, core: CoreId) -> CoreLoad {
        self.load.read(core, Instant::now())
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

    fn look_up(&self, host: &str, on_answer: LookUpCallback) {
        let name = (host.to_owned(), 0);
        self.helpers
            .run(Work::Resolve, Box::new(move || on_answer(name.to_socket_addrs().map(Vec::from_iter))));
    }

    fn dns_cache(&self) -> &Arc<DnsCache> {
        &self.dns_cache
    }

    fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }

    fn write_durably(&self, write: DurableWrite, work: Work) -> LocalFuture<DurablyWritten> {
        let runtime: &dyn Runtime = self;
        // Starting a write waits for a frozen file system, and would hold up the other disks' partitions.
        let started = if self.disk.has_isolated_log_dirs() { Err(write) } else { self.reactor.write(write) };
        started.unwrap_or_else(|write| Box::pin(runtime.offload(work, move || write.run())))
    }
}

#[cfg(test)]
mod tests;
