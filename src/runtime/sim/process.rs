//! A simulated process, and the [`Runtime`] that its cores see.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use futures_lite::future::poll_fn;

use super::network::{Network, SocketEnd};
use super::scheduler::SimScheduler;
use super::wakeups::CrossCoreWakeups;
use crate::runtime::{
    Accepted, CoreId, CoreLoad, Disk, DnsCache, DurableWrite, DurablyWritten, Listener, LocalFuture,
    LookUpCallback, Runtime, Socket, SocketBuffers, TaskQueue, TimerId, Usage, Work,
};

/// The wall clock when a simulation starts: the first moment of 2025.
const START_UNIX_MS: i64 = 1_735_689_600_000;
const JOB_DELAY: Duration = Duration::from_micros(500);
const LOOK_UP_DELAY: Duration = Duration::from_micros(50);
const CONNECT_DELAY: Duration = Duration::from_micros(300);
/// How soon a connection that met silence is tried again. It never gives up by itself.
const CONNECT_RETRY: Duration = Duration::from_millis(200);

type Job = Box<dyn FnOnce() + Send>;

/// The test's handle on a process. Dropping it leaves the process running.
pub struct Process {
    cores: Vec<Rc<SimCore>>,
    shared: SimCore,
}

/// The simulator interleaves all tasks freely, so only getting stuck tells one core from another.
#[derive(Clone)]
struct SimCore {
    scheduler: Rc<SimScheduler>,
    network: Rc<Network>,
    endpoint: SocketEnd,
    disk: Arc<dyn Disk>,
    dns_cache: Arc<DnsCache>,
    started: Instant,
    /// The jobs held back for each stalled disk.
    stalled: Rc<RefCell<BTreeMap<usize, Vec<Job>>>>,
    sync_result_delay: Rc<Cell<Duration>>,
    /// While the core is stuck, the wakers of the tasks that would have run.
    stuck: Rc<RefCell<Option<Vec<Waker>>>>,
    clock_lead: Rc<Cell<Duration>>,
    wakeups: Arc<CrossCoreWakeups>,
    index: usize,
    loads: Rc<[Cell<CoreLoad>]>,
}

impl Process {
    pub(super) fn new(
        scheduler: Rc<SimScheduler>,
        network: Rc<Network>,
        host: &str,
        cores: usize,
        disk: Arc<dyn Disk>,
    ) -> Self {
        network.add_host(host);
        let endpoint = SocketEnd { process: scheduler.add_process(host.into()), host: host.into() };
        let started = scheduler.now();
        let shared = SimCore {
            scheduler,
            network,
            endpoint,
            disk,
            dns_cache: Arc::default(),
            started,
            stalled: Rc::default(),
            sync_result_delay: Rc::default(),
            stuck: Rc::default(),
            clock_lead: Rc::default(),
            wakeups: Arc::default(),
            index: 0,
            loads: (0..cores).map(|_| Cell::default()).collect(),
        };
        Self {
            cores: (0..cores)
                .map(|index| Rc::new(SimCore { index, stuck: Rc::default(), ..shared.clone() }))
                .collect(),
            shared,
        }
    }

    pub fn cores(&self) -> usize {
        self.cores.len()
    }

    /// How often a task of one of its cores has woken a task of another.
    pub fn cross_core_wakeups(&self) -> usize {
        self.shared.wakeups.count()
    }

    pub fn core(&self, index: usize) -> Rc<dyn Runtime> {
        self.cores[index].clone()
    }

    /// Ends the process at once: its connections end, and its tasks and jobs never run again.
    pub fn kill(&self) {
        let SimCore { scheduler, network, endpoint, stalled, .. } = &self.shared;
        network.disconnect(endpoint.process);
        scheduler.kill(endpoint.process);
        stalled.take();
    }

    /// Ends the process with its machine, which says nothing to anybody until a process starts on it again.
    pub fn switch_off(&self) {
        self.shared.network.switch_off(&self.shared.endpoint.host);
        self.kill();
    }

    /// As SIGSTOP does. The kernel goes on accepting connections and bytes.
    pub fn pause(&self) {
        self.shared.scheduler.pause(self.shared.endpoint.process);
    }

    pub fn resume(&self) {
        self.shared.scheduler.resume(self.shared.endpoint.process);
    }

    /// One core runs no task, while the others and the helper threads go on.
    pub fn stick_core(&self, index: usize) {
        self.cores[index].stuck.borrow_mut().get_or_insert_default();
    }

    pub fn free_core(&self, index: usize) {
        self.cores[index].stuck.take().into_iter().flatten().for_each(Waker::wake);
    }

    /// Simulated tasks take no time, so a core seems idle until this says otherwise.
    pub fn set_load(&self, index: usize, load: CoreLoad) {
        self.shared.loads[index].set(load);
    }

    /// Resets one of the process's connections, if it has any.
    pub fn reset_a_connection(&self) {
        self.shared.network.reset_one(self.shared.endpoint.process);
    }

    /// From now on, the outcome of each durable write comes this much after the write itself.
    pub fn delay_sync_results(&self, delay: Duration) {
        self.shared.sync_result_delay.set(delay);
    }

    /// Makes this process's wall clock jump ahead of the others'.
    pub fn advance_clock(&self, by: Duration) {
        self.shared.clock_lead.update(|lead| lead + by);
    }

    /// Holds back new jobs and syncs for the log directory of this number.
    pub fn stall_disk(&self, number: usize) {
        self.shared.stalled.borrow_mut().entry(number).or_default();
    }

    pub fn resume_disk(&self, number: usize) {
        let jobs = self.shared.stalled.borrow_mut().remove(&number);
        jobs.into_iter().flatten().for_each(|job| self.shared.run_soon(job));
    }
}

impl SimCore {
    /// Jobs overtake each other, as they do on a pool of threads.
    fn run_soon(&self, job: Job) {
        self.scheduler.schedule(
            Some(self.endpoint.process),
            self.now() + self.scheduler.delay(JOB_DELAY),
            job,
        );
    }

    async fn pause(&self, typical: Duration) {
        (self as &dyn Runtime).sleep(self.scheduler.delay(typical)).await;
    }
}

impl Runtime for SimCore {
    fn now(&self) -> Instant {
        self.scheduler.now()
    }

    fn unix_ms(&self) -> i64 {
        START_UNIX_MS + (self.scheduler.elapsed() + self.clock_lead.get()).as_millis() as i64
    }

    fn random(&self) -> u64 {
        self.scheduler.random(..)
    }

    fn set_timer(&self, deadline: Instant, waker: Waker) -> TimerId {
        self.scheduler.schedule(Some(self.endpoint.process), deadline, || waker.wake())
    }

    fn cancel_timer(&self, timer: TimerId) {
        self.scheduler.cancel(timer);
    }

    fn spawn_boxed(&self, _: TaskQueue, task: LocalFuture<()>) {
        let stuck = self.stuck.clone();
        let mut task = Box::pin(self.wakeups.clone().watch(self.index, task));
        let task = poll_fn(move |cx| {
            if let Some(postponed) = &mut *stuck.borrow_mut() {
                postponed.push(cx.waker().clone());
                return Poll::Pending;
            }
            task.as_mut().poll(cx)
        });
        self.scheduler.spawn(self.endpoint.process, Box::pin(task));
    }

    fn should_yield_at(&self, _: Instant) -> bool {
        self.scheduler.is_slice_over()
    }

    /// Only the order of tasks depends on it, and that is the seed's to decide.
    fn ready_requests(&self) -> usize {
        self.random() as usize % 3
    }

    fn offload_boxed(&self, work: Work, job: Job) {
        if let Work::Disk(number)
        | Work::Flush(number)
        | Work::Append(number)
        | Work::Journal(number)
        | Work::HeavySearch(number)
        | Work::Compaction(number)
        | Work::Move { to: number, .. } = work
            && let Some(held) = self.stalled.borrow_mut().get_mut(&number)
        {
            return held.push(job);
        }
        self.run_soon(job);
    }

    /// A simulated core has no CPU to run out of.
    fn usage(&self) -> Usage {
        Usage { idle: self.now() - self.started, ..Usage::default() }
    }

    fn load(&self, core: CoreId) -> CoreLoad {
        self.loads[core.0].get()
    }

    /// The network draws each connection's buffer sizes, so that small ones are always tried.
    fn listen(&self, address: SocketAddr, _: SocketBuffers) -> io::Result<Box<dyn Listener>> {
        self.network.listen(&self.endpoint, address)
    }

    fn adopt(&self, accepted: Accepted) -> io::Result<Box<dyn Socket>> {
        Ok(self.network.adopt(accepted))
    }

    fn look_up(&self, host: &str, on_answer: LookUpCallback) {
        let (extra, outcome) = self.network.name_service.begin_look_up(host);
        let answer = outcome.and_then(|()| Ok(vec![SocketAddr::new(self.network.address_of(host)?, 0)]));
        let due = self.now() + self.scheduler.delay(LOOK_UP_DELAY) + extra;
        self.scheduler.schedule(Some(self.endpoint.process), due, || on_answer(answer));
    }

    fn dns_cache(&self) -> &Arc<DnsCache> {
        &self.dns_cache
    }

    fn connect_to(&self, address: SocketAddr) -> LocalFuture<io::Result<Box<dyn Socket>>> {
        let core = self.clone();
        Box::pin(async move {
            loop {
                core.pause(CONNECT_DELAY).await;
                match core.network.connect(&core.endpoint, address) {
                    Err(error) if error.kind() == io::ErrorKind::TimedOut => {}
                    outcome => return outcome,
                }
                (&core as &dyn Runtime).sleep(CONNECT_RETRY).await;
            }
        })
    }

    fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }

    /// A crash can come before the write, and anything can come between the write and its result.
    fn write_durably(&self, write: DurableWrite, work: Work) -> LocalFuture<DurablyWritten> {
        let core = self.clone();
        Box::pin(async move {
            (&core as &dyn Runtime).offload(work, || ()).await;
            let result = write.run();
            let delay = core.scheduler.delay(JOB_DELAY) + core.sync_result_delay.get();
            (&core as &dyn Runtime).sleep(delay).await;
            result
        })
    }
}
