//! Task wakers that work from any thread.
//!
//! glommio delivers a wake-up from another thread only when its own reactor runs, which it never does here. So a
//! task is polled with a wrapper around the executor's waker. On the task's own core the wrapper wakes it directly.
//! Elsewhere it posts itself to that core's [`RemoteWakes`], and makes a system call only if the core is parked.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

use crossbeam_queue::SegQueue;

use super::scheduler::Scheduler;
use crate::runtime::TaskQueue;

/// Other threads read only `home`. The rest is `Sync` because `Waker` demands it, and is never contended.
pub struct TaskWaker {
    home: &'static RemoteWakes,
    queue: TaskQueue,
    /// Set while the task is in its queue, and for good once it has finished.
    ignores_wakes: AtomicBool,
    /// Held from the first poll to the last, so that it is never dropped on another thread.
    executor_waker: Mutex<Option<Waker>>,
}

impl TaskWaker {
    /// For a task that is about to be put in `queue`.
    pub fn new(home: &'static RemoteWakes, queue: TaskQueue) -> Arc<Self> {
        Arc::new(Self { home, queue, ignores_wakes: AtomicBool::new(true), executor_waker: Mutex::default() })
    }

    pub fn attach(&self, executor_waker: &Waker) {
        *self.executor_waker() = Some(executor_waker.clone());
    }

    /// The task has left its queue to be polled, so the next wake-up must put it back.
    pub fn arm(&self) {
        debug_assert!(self.ignores_wakes.load(Ordering::Relaxed), "a task was polled without being woken");
        self.ignores_wakes.store(false, Ordering::Relaxed);
    }

    /// The task has finished. Returns whether it was woken during its last poll.
    pub fn detach(&self) -> bool {
        *self.executor_waker() = None;
        self.disarm()
    }

    /// Puts the task in its queue, unless it is there already or has finished.
    pub fn wake_on(&self, scheduler: &Scheduler) {
        debug_assert!(self.belongs_to(scheduler), "a task was queued by another core");
        if !self.disarm() {
            scheduler.count_runnable(self.queue);
            self.executor_waker().iter().for_each(Waker::wake_by_ref);
        }
    }

    /// Returns whether it was disarmed already. One thread owns the flag, so an atomic swap would be wasted.
    fn disarm(&self) -> bool {
        let was_disarmed = self.ignores_wakes.load(Ordering::Relaxed);
        self.ignores_wakes.store(true, Ordering::Relaxed);
        was_disarmed
    }

    fn belongs_to(&self, scheduler: &Scheduler) -> bool {
        std::ptr::eq(self.home, &scheduler.remote_wakes)
    }

    /// The task's scheduler, if it is this thread's.
    fn local_scheduler(&self) -> Option<&'static Scheduler> {
        Scheduler::current().filter(|scheduler| self.belongs_to(scheduler))
    }

    fn executor_waker(&self) -> MutexGuard<'_, Option<Waker>> {
        self.executor_waker.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        match self.local_scheduler() {
            Some(scheduler) => self.wake_on(scheduler),
            None => self.home.post(self),
        }
    }

    fn wake_by_ref(self: &Arc<Self>) {
        match self.local_scheduler() {
            Some(scheduler) => self.wake_on(scheduler),
            None => self.home.post(self.clone()),
        }
    }
}

/// The wake-ups that other threads have sent to one core.
///
/// It has cache lines to itself, because `SegQueue` is aligned to them.
pub struct RemoteWakes {
    woken: SegQueue<Arc<TaskWaker>>,
    is_parked: AtomicBool,
    /// The core's reactor watches it, so a write ends a park.
    eventfd: std::fs::File,
}

impl RemoteWakes {
    pub fn new() -> io::Result<Self> {
        Ok(Self { woken: SegQueue::new(), is_parked: AtomicBool::new(false), eventfd: open_eventfd()? })
    }

    pub fn eventfd(&self) -> RawFd {
        self.eventfd.as_raw_fd()
    }

    pub fn is_empty(&self) -> bool {
        self.woken.is_empty()
    }

    /// Takes only those that are there now, so that a fast sender cannot hold the core.
    pub fn drain(&self) -> impl Iterator<Item = Arc<TaskWaker>> {
        std::iter::from_fn(|| self.woken.pop()).take(self.woken.len())
    }

    /// Calls `park` unless a wake-up is waiting. One that is posted meanwhile writes to the eventfd.
    pub fn park_if_empty(&self, park: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.is_parked.store(true, Ordering::Relaxed);
        // Pairs with the fence in `post`: either that thread sees the flag, or this one sees its wake-up.
        fence(Ordering::SeqCst);
        let outcome = if self.is_empty() { park() } else { Ok(()) };
        self.is_parked.store(false, Ordering::Relaxed);
        outcome
    }

    fn post(&self, waker: Arc<TaskWaker>) {
        self.woken.push(waker);
        fence(Ordering::SeqCst);
        if self.is_parked.load(Ordering::Relaxed) && self.is_parked.swap(false, Ordering::Relaxed) {
            // The reactor reports each write, so nobody reads the counter; it would take 2^64 writes to fill.
            let _ = (&self.eventfd).write(&1u64.to_ne_bytes());
        }
    }
}

fn open_eventfd() -> io::Result<std::fs::File> {
    // SAFETY: the call takes no pointer.
    let descriptor = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { std::fs::File::from_raw_fd(descriptor) })
}
