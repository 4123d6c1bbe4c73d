//! What holds a core's tasks, and divides the core between their queues by shares.

mod fallback;
mod glommio;

use std::cell::Cell;
use std::time::Instant;

pub use self::fallback::FallbackExecutor;
pub use self::glommio::{GlommioExecutor, NEVER_PREEMPT};
use crate::runtime::TaskQueue;

/// In the order of their discriminants, which index the arrays here.
const QUEUES: [TaskQueue; 3] = [TaskQueue::Requests, TaskQueue::Controller, TaskQueue::Background];

/// Queues that all have work get time in these proportions. glommio allows 1 to 1,000.
const fn shares(queue: TaskQueue) -> u32 {
    match queue {
        TaskQueue::Requests | TaskQueue::Controller => 1000,
        TaskQueue::Background => 100,
    }
}

pub enum Executor {
    Glommio(GlommioExecutor),
    Fallback(FallbackExecutor),
}

impl Executor {
    pub fn spawn(&self, queue: TaskQueue, task: impl Future<Output = ()> + 'static) {
        match self {
            Self::Glommio(executor) => executor.spawn(queue, task),
            Self::Fallback(executor) => executor.spawn(queue, task),
        }
    }

    /// Polls each runnable request once, or gives another queue a time slice, or both.
    pub async fn run_round(&self, runnable: &Runnable, now: Instant) {
        match self {
            Self::Glommio(executor) => executor.run_round(runnable, now).await,
            Self::Fallback(executor) => executor.run_round(runnable),
        }
    }

    /// Leaves the current queue, which is not that of requests, once the running task's poll returns.
    pub fn end_slice(&self) {
        match self {
            Self::Glommio(executor) => executor.end_slice(),
            Self::Fallback(executor) => executor.end_slice(),
        }
    }

    /// Keeps the time for which the core was just idle from counting against any queue's share.
    /// It must come before any task is woken.
    pub async fn discount_idle_time(&self, now: Instant) {
        if let Self::Glommio(executor) = self {
            executor.discount_idle_time(now).await;
        }
    }
}

/// How many tasks are waiting in each queue. Neither executor tells.
#[derive(Default)]
pub struct Runnable([Cell<usize>; QUEUES.len()]);

impl Runnable {
    pub fn count(&self, queue: TaskQueue) -> usize {
        self.0[queue as usize].get()
    }

    pub fn increment(&self, queue: TaskQueue) {
        self.0[queue as usize].update(|count| count + 1);
    }

    pub fn decrement(&self, queue: TaskQueue) {
        self.0[queue as usize].update(|count| count - 1);
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|count| count.get() == 0)
    }

    /// Whether a queue other than that of requests has work.
    fn is_contended(&self) -> bool {
        self.count(TaskQueue::Controller) + self.count(TaskQueue::Background) > 0
    }
}
