//! Virtual time, and the seeded choice of what runs next.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::ops::RangeBounds;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use rustc_hash::FxHasher;

use crate::runtime::{LocalFuture, TimerId};

/// Turns a livelock into a failure.
const MAX_STEPS: u64 = 20_000_000;
/// A poll takes up to this long, so that timers fire among busy tasks.
const MAX_POLL_MICROS: u64 = 20;
/// The task that `block_on` was given.
const MAIN: u64 = 0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProcessId(u64);

pub struct Scheduler {
    start: Instant,
    now: Cell<Instant>,
    /// Time that a disk has spent in stalled writes, and that the clock has yet to show.
    pub stalled_micros: Arc<AtomicU64>,
    rng: RefCell<fastrand::Rng>,
    serial: Cell<u64>,
    trace: RefCell<FxHasher>,
    living: RefCell<BTreeSet<ProcessId>>,
    tasks: RefCell<BTreeMap<u64, Task>>,
    ready: Arc<Mutex<Vec<u64>>>,
    events: RefCell<BTreeMap<TimerId, Event>>,
}

struct Task {
    owner: ProcessId,
    future: LocalFuture<()>,
    waker: Waker,
}

struct Event {
    /// The event dies with its owner. Bytes on the network have none.
    owner: Option<ProcessId>,
    action: Box<dyn FnOnce()>,
}

struct TaskWaker {
    task: u64,
    ready: Arc<Mutex<Vec<u64>>>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        let mut ready = self.ready.lock().unwrap();
        if !ready.contains(&self.task) {
            ready.push(self.task);
        }
    }
}

impl Scheduler {
    pub fn new(seed: u64) -> Self {
        // Only differences between instants can be seen, so the real clock does not leak in.
        let start = Instant::now();
        Self {
            start,
            now: Cell::new(start),
            stalled_micros: Arc::default(),
            rng: RefCell::new(fastrand::Rng::with_seed(seed)),
            serial: Cell::new(MAIN),
            trace: RefCell::default(),
            living: RefCell::default(),
            tasks: RefCell::default(),
            ready: Arc::default(),
            events: RefCell::default(),
        }
    }

    pub fn now(&self) -> Instant {
        self.now.update(|now| now + Duration::from_micros(self.stalled_micros.swap(0, Ordering::Relaxed)));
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

    pub fn add_process(&self) -> ProcessId {
        let process = ProcessId(self.next_serial());
        self.living.borrow_mut().insert(process);
        process
    }

    pub fn is_alive(&self, process: ProcessId) -> bool {
        self.living.borrow().contains(&process)
    }

    /// Drops a process's tasks, timers and jobs. Whatever their destructors start is dropped too.
    pub fn kill(&self, process: ProcessId) {
        self.living.borrow_mut().remove(&process);
        // Destructors call back into the scheduler, so they run once the borrows have ended.
        let tasks: Vec<_> = self.tasks.borrow_mut().extract_if(.., |_, task| task.owner == process).collect();
        let events: Vec<_> =
            self.events.borrow_mut().extract_if(.., |_, event| event.owner == Some(process)).collect();
        drop((tasks, events));
    }

    pub fn kill_all(&self) {
        self.living.take().into_iter().for_each(|process| self.kill(process));
    }

    pub fn spawn(&self, owner: ProcessId, future: LocalFuture<()>) {
        if self.is_alive(owner) {
            let id = self.next_serial();
            self.tasks.borrow_mut().insert(id, Task { owner, future, waker: self.woken_waker(id) });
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
        let waker = self.woken_waker(MAIN);
        for _ in 0..MAX_STEPS {
            match self.step() {
                Some(MAIN) => {
                    if let Poll::Ready(output) = main.as_mut().poll(&mut Context::from_waker(&waker)) {
                        return output;
                    }
                }
                Some(task) => self.poll(task),
                None => {}
            }
        }
        panic!("livelock: no end after {MAX_STEPS} steps and {:?}", self.elapsed());
    }

    /// Lets time pass, and picks a task if any is ready.
    fn step(&self) -> Option<u64> {
        while let Some(event) = self.take_due_event() {
            (event.action)();
        }
        let mut ready = self.ready.lock().unwrap();
        if ready.is_empty() {
            drop(ready);
            let next = self.events.borrow().first_key_value().map(|(id, _)| id.0);
            self.now.set(next.expect("deadlock: every task waits, and nothing is scheduled"));
            return None;
        }
        let index = self.random(..ready.len() as u64) as usize;
        let task = ready.swap_remove(index);
        self.now.set(self.now() + Duration::from_micros(self.random(1..=MAX_POLL_MICROS)));
        self.record((task, self.elapsed()));
        Some(task)
    }

    fn take_due_event(&self) -> Option<Event> {
        let mut events = self.events.borrow_mut();
        Some(events.first_entry().filter(|first| first.key().0 <= self.now())?.remove())
    }

    fn poll(&self, id: u64) {
        let Some(mut task) = self.tasks.borrow_mut().remove(&id) else { return };
        let pending = task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_pending();
        if pending && self.is_alive(task.owner) {
            self.tasks.borrow_mut().insert(id, task);
        }
    }

    fn woken_waker(&self, task: u64) -> Waker {
        let waker = Waker::from(Arc::new(TaskWaker { task, ready: self.ready.clone() }));
        waker.wake_by_ref();
        waker
    }

    fn next_serial(&self) -> u64 {
        self.serial.update(|serial| serial + 1);
        self.serial.get()
    }
}
