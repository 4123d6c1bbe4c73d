//! Time slices, and whether a core has anything to run.
//!
//! The executor owns the tasks, and chooses the next queue by its shares. This adds the two things that it cannot
//! do without running its own reactor: it ends a time slice by the clock, and counts the runnable tasks of each
//! queue so that the event loop knows when to park.

use std::cell::Cell;
use std::io;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_lite::future::poll_fn;

use super::executor::{Executor, Runnable};
use super::waker::{RemoteWakes, TaskWaker};
use crate::runtime::{LocalFuture, TaskQueue};

/// For each task of [`TaskQueue::Requests`]. It is long enough for a connection to answer many requests in one write.
const REQUEST_SLICE: Duration = Duration::from_micros(250);
/// For each of the other queues as a whole, however many tasks it has. A new request waits this long at most.
pub const QUEUE_SLICE: Duration = Duration::from_micros(100);

thread_local! {
    static CURRENT: Cell<Option<&'static Scheduler>> = const { Cell::new(None) };
}

pub struct Scheduler {
    pub executor: Executor,
    pub remote_wakes: RemoteWakes,
    runnable: Runnable,
    slice_end: Cell<Instant>,
    /// Whether the next task to be polled inherits the slice of the one before it in its queue.
    is_mid_slice: Cell<bool>,
    controller_time: Cell<Duration>,
    is_stopped: Cell<bool>,
}

impl Scheduler {
    /// Makes this thread's scheduler. It is never freed, since other threads may hold its wakers for any time.
    pub fn install(executor: Executor) -> io::Result<&'static Self> {
        debug_assert!(Self::current().is_none(), "a thread can be a core only once");
        let scheduler = Box::leak(Box::new(Self {
            executor,
            remote_wakes: RemoteWakes::new()?,
            runnable: Runnable::default(),
            slice_end: Cell::new(Instant::now()),
            is_mid_slice: Cell::new(false),
            controller_time: Cell::default(),
            is_stopped: Cell::new(false),
        }));
        CURRENT.set(Some(scheduler));
        Ok(scheduler)
    }

    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    pub fn spawn(&'static self, queue: TaskQueue, mut future: LocalFuture<()>) {
        let task = TaskWaker::new(&self.remote_wakes, queue);
        let waker = Waker::from(task.clone());
        let mut is_first_poll = true;
        let wrapped = poll_fn(move |cx| {
            if self.is_stopped.get() {
                return Poll::Pending;
            }
            if std::mem::take(&mut is_first_poll) {
                task.attach(cx.waker());
            }
            task.arm();
            self.runnable.decrement(queue);
            self.run_in_slice(queue, || {
                let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
                if poll.is_ready() && task.detach() {
                    self.runnable.decrement(queue);
                }
                poll
            })
        });
        self.count_runnable(queue);
        self.executor.spawn(queue, wrapped);
    }

    fn run_in_slice(&self, queue: TaskQueue, poll_task: impl FnOnce() -> Poll<()>) -> Poll<()> {
        let started = Instant::now();
        if queue == TaskQueue::Requests {
            debug_assert!(!self.is_mid_slice.get(), "the executor left a queue before its slice ended");
            self.slice_end.set(started + REQUEST_SLICE);
            return poll_task();
        }
        if !self.is_mid_slice.get() {
            self.slice_end.set(started + QUEUE_SLICE);
        }
        let poll = poll_task();
        let ended = Instant::now();
        if queue == TaskQueue::Controller {
            self.controller_time.update(|time| time + (ended - started));
        }
        self.is_mid_slice.set(!self.is_slice_over(ended) && self.runnable.count(queue) > 0);
        if !self.is_mid_slice.get() {
            self.executor.end_slice();
        }
        poll
    }

    pub fn is_slice_over(&self, now: Instant) -> bool {
        now >= self.slice_end.get()
    }

    /// Notes that a task has been put in `queue`.
    pub fn count_runnable(&self, queue: TaskQueue) {
        self.runnable.increment(queue);
    }

    pub fn runnable_in(&self, queue: TaskQueue) -> usize {
        self.runnable.count(queue)
    }

    /// Whether no task can run, counting those that other threads have woken.
    pub fn is_idle(&self) -> bool {
        self.runnable.is_empty() && self.remote_wakes.is_empty()
    }

    /// Runs tasks until the event loop is due to poll for I/O again.
    pub async fn run_round(&self, now: Instant) {
        self.remote_wakes.drain().for_each(|task| task.wake_on(self));
        self.executor.run_round(&self.runnable, now).await;
    }

    /// The time spent in the tasks of [`TaskQueue::Controller`].
    pub fn controller_time(&self) -> Duration {
        self.controller_time.get()
    }

    /// No task runs after this, so glommio's queues empty and it returns.
    pub fn stop(&self) {
        self.is_stopped.set(true);
    }
}
