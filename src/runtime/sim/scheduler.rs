//! Virtual time, and the seeded choice of what runs next.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::mem::replace;
use std::ops::RangeBounds;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use rustc_hash::FxHasher;

use super::network::Host;
use crate::runtime::{LocalFuture, TimerId};

/// Turns a livelock into a failure.
const MAX_STEPS: u64 = 20_000_000;
/// A poll takes up to this long, so that timers fire among busy tasks.
const MAX_POLL_MICROS: u64 = 20;
/// One check in this many ends a time slice, so that even short loops are sometimes interrupted.
const SLICE_END_ODDS: u64 = 8;
/// The task that `block_on` was given.
const MAIN: usize = usize::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProcessId(usize);

type Action = Box<dyn FnOnce()>;
type Ready = Mutex<Vec<Arc<TaskWaker>>>;

pub struct SimScheduler {
    start: Instant,
    now: Cell<Instant>,
    /// Time that a disk has spent in stalled writes, and that the clock has yet to show.
    pub stalled_micros: Arc<AtomicU64>,
    rng: RefCell<fastrand::Rng>,
    serial: Cell<u64>,
    trace: RefCell<FxHasher>,
    processes: RefCell<Vec<(Host, ProcessState)>>,
    running: Cell<Option<ProcessId>>,
    is_slice_over: Cell<bool>,
    /// An index is not used twice, so a waker that outlives its task wakes no other.
    tasks: RefCell<Vec<Option<Task>>>,
    ready: Arc<Ready>,
    events: RefCell<BTreeMap<TimerId, Event>>,
}

enum ProcessState {
    Running,
    /// With the events and wake-ups that are held until it resumes.
    Paused(Vec<Action>),
    Dead,
}

struct Task {
    owner: ProcessId,
    future: LocalFuture<()>,
}

struct Event {
    /// The event pauses and dies with its owner. Bytes on the network have none.
    owner: Option<ProcessId>,
    action: Action,
}

struct TaskWaker {
    task: usize,
    is_ready: AtomicBool,
    ready: Weak<Ready>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        if !self.is_ready.swap(true, Ordering::Relaxed)
            && let Some(ready) = self.ready.upgrade()
        {
            ready.lock().unwrap().push(self);
        }
    }
}

impl SimScheduler {
    pub fn new(seed: u64) -> Self {
        // Only differences between instants can be seen, so the real clock does not leak in.
        let start = Instant::now();
        Self {
            start,
            now: Cell::new(start),
            stalled_micros: Arc::default(),
            rng: RefCell::new(fastrand::Rng::with_seed(seed)),
            serial: Cell::new(0),
            trace: RefCell::default(),
            processes: RefCell::default(),
            running: Cell::default(),
            is_slice_over: Cell::new(false),
            tasks: RefCell::default(),
            ready: Arc::default(),
            events: RefCell::default(),
        }
    }

    pub fn now(&self) -> Instant {
        if self.stalled_micros.load(Ordering::Relaxed) > 0 {
            self.now
                .update(|now| now + Duration::from_micros(self.stalled_micros.swap(0, Ordering::Relaxed)));
        }
        self.now.get()
    }

    pub fn elapsed(&self) -> Duration {
        self.now() - self.start
    }

    pub fn random(&self, range: impl RangeBounds<u64>) -> u64 {
        self.rng.borrow_mut().u64(range)
    }

    pub fn one_in(&self, odds: u64) -> bool {
        self.random(..odds) == 0
    }

    /// Whether the running task must yield. Virtual time stands still during a poll, so the seed decides.
    pub fn is_slice_over(&self) -> bool {
        self.is_slice_over.update(|is_over| is_over || self.one_in(SLICE_END_ODDS));
        self.is_slice_over.get()
    }

    /// Usually up to `typical`, and now and then twenty times as long.
    pub fn delay(&self, typical: Duration) -> Duration {
        let longest = if self.one_in(20) { typical * 20 } else { typical };
        Duration::from_micros(self.random(1..=longest.as_micros() as u64))
    }

    pub fn record(&self, fact: impl Hash) {
        fact.hash(&mut *self.trace.borrow_mut());
    }

    pub fn trace(&self) -> u64 {
        self.trace.borrow().finish()
    }

    pub fn add_process(&self, host: Host) -> ProcessId {
        let mut processes = self.processes.borrow_mut();
        processes.push((host, ProcessState::Running));
        ProcessId(processes.len() - 1)
    }

    pub fn running_host(&self) -> Option<Host> {
        self.running.get().map(|process| self.processes.borrow()[process.0].0.clone())
    }

    fn state(&self, process: ProcessId) -> RefMut<'_, ProcessState> {
        RefMut::map(self.processes.borrow_mut(), |processes| &mut processes[process.0].1)
    }

    fn is_alive(&self, process: ProcessId) -> bool {
        !matches!(*self.state(process), ProcessState::Dead)
    }

    pub fn pause(&self, process: ProcessId) {
        if let state @ ProcessState::Running = &mut *self.state(process) {
            *state = ProcessState::Paused(Vec::new());
        }
    }

    pub fn resume(&self, process: ProcessId) {
        let ProcessState::Paused(postponed) = replace(&mut *self.state(process), ProcessState::Running)
        else {
            panic!("only a paused process can resume");
        };
        for action in postponed {
            self.schedule(Some(process), self.now(), action);
        }
    }

    /// Drops a process's tasks, timers and jobs. Whatever their destructors start is dropped too.
    pub fn kill(&self, process: ProcessId) {
        // Destructors call back into the scheduler, so they run once the borrows have ended.
        let state = replace(&mut *self.state(process), ProcessState::Dead);
        let take_own = |task: &mut Option<Task>| task.take_if(|task| task.owner == process);
        let tasks: Vec<_> = self.tasks.borrow_mut().iter_mut().filter_map(take_own).collect();
        let events: Vec<_> =
            self.events.borrow_mut().extract_if(.., |_, event| event.owner == Some(process)).collect();
        drop((state, tasks, events));
    }

    pub fn kill_all(&self) {
        let count = self.processes.borrow().len();
        (0..count).map(ProcessId).filter(|id| self.is_alive(*id)).for_each(|id| self.kill(id));
    }

    pub fn spawn(&self, owner: ProcessId, future: LocalFuture<()>) {
        if self.is_alive(owner) {
            let mut tasks = self.tasks.borrow_mut();
            self.wake_new(tasks.len());
            tasks.push(Some(Task { owner, future }));
        }
    }

    /// Events that are due at the same time happen in the order that they were scheduled.
    pub fn schedule(
        &self,
        owner: Option<ProcessId>,
        at: Instant,
        action: impl FnOnce() + 'static,
    ) -> TimerId {
        let id = TimerId(at, self.next_serial());
        if owner.is_none_or(|owner| self.is_alive(owner)) {
            self.events.borrow_mut().insert(id, Event { owner, action: Box::new(action) });
        }
        id
    }

    pub fn cancel(&self, id: TimerId) {
        self.events.borrow_mut().remove(&id);
    }

    pub fn block_on<T>(&self, main: impl Future<Output = T>) -> T {
        let mut main = pin!(main);
        self.wake_new(MAIN);
        for _ in 0..MAX_STEPS {
            let Some(woken) = self.step() else { continue };
            let (task, waker) = (woken.task, Waker::from(woken));
            if task != MAIN {
                self.poll(task, waker);
            } else if let Poll::Ready(output) = main.as_mut().poll(&mut Context::from_waker(&waker)) {
                return output;
            }
        }
        panic!("livelock: no end after {MAX_STEPS} steps and {:?}", self.elapsed());
    }

    /// Lets time pass, and picks a task if any is ready.
    fn step(&self) -> Option<Arc<TaskWaker>> {
        while let Some(event) = self.take_due_event() {
            self.run(event);
        }
        self.running.set(None);
        self.is_slice_over.set(false);
        let mut ready = self.ready.lock().unwrap();
        if ready.is_empty() {
            drop(ready);
            let next = self.events.borrow().first_key_value().map(|(id, _)| id.0);
            self.now.set(next.expect("deadlock: every task waits, and nothing is scheduled"));
            return None;
        }
        let index = self.random(..ready.len() as u64) as usize;
        let woken = ready.swap_remove(index);
        let micros = self.random(1..=MAX_POLL_MICROS);
        woken.is_ready.store(false, Ordering::Relaxed);
        self.now.set(self.now() + Duration::from_micros(micros));
        self.record((woken.task, micros));
        Some(woken)
    }

    fn take_due_event(&self) -> Option<Event> {
        let mut events = self.events.borrow_mut();
        Some(events.first_entry().filter(|first| first.key().0 <= self.now())?.remove())
    }

    fn run(&self, Event { owner, action }: Event) {
        if let Some(owner) = owner
            && let ProcessState::Paused(postponed) = &mut *self.state(owner)
        {
            return postponed.push(action);
        }
        self.running.set(owner);
        action();
    }

    fn poll(&self, id: usize, waker: Waker) {
        let Some(mut task) = self.tasks.borrow_mut()[id].take() else { return };
        if let ProcessState::Paused(postponed) = &mut *self.state(task.owner) {
            postponed.push(Box::new(|| waker.wake()));
            return self.tasks.borrow_mut()[id] = Some(task);
        }
        self.running.set(Some(task.owner));
        let pending = task.future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending();
        if pending && self.is_alive(task.owner) {
            self.tasks.borrow_mut()[id] = Some(task);
        }
    }

    fn wake_new(&self, task: usize) {
        let ready = Arc::downgrade(&self.ready);
        Arc::new(TaskWaker { task, is_ready: AtomicBool::new(false), ready }).wake();
    }

    fn next_serial(&self) -> u64 {
        self.serial.update(|serial| serial + 1);
        self.serial.get()
    }
}
