//! Task queues for the epoll backend, since glommio cannot start without io_uring. They follow glommio's rule:
//! the queue that has had the least time for its shares runs next.

use std::cell::Cell;
use std::time::{Duration, Instant};

use async_executor::LocalExecutor;

use super::{QUEUES, Runnable, shares};
use crate::runtime::TaskQueue;

#[derive(Default)]
pub struct FallbackExecutor {
    queues: [LocalExecutor<'static>; QUEUES.len()],
    /// Each queue's time divided by its shares, counted from the queue that has had the least.
    virtual_times: Cell<[Duration; QUEUES.len()]>,
    has_slice_ended: Cell<bool>,
}

impl FallbackExecutor {
    pub fn spawn(&self, queue: TaskQueue, task: impl Future<Output = ()> + 'static) {
        self.queues[queue as usize].spawn(task).detach();
    }

    pub fn run_round(&self, runnable: &Runnable) {
        let mut times = self.virtual_times.take();
        if !runnable.is_contended() {
            return self.run(TaskQueue::Requests, runnable);
        }
        let has_work = QUEUES.map(|queue| runnable.count(queue) > 0);
        let candidates = QUEUES.into_iter().filter(|&queue| has_work[queue as usize]);
        let Some(next) = candidates.min_by_key(|&queue| times[queue as usize]) else { return };
        let least = times[next as usize];
        for (time, has_work) in times.iter_mut().zip(has_work) {
            // A queue without work keeps neither credit nor debt.
            *time = if has_work { *time - least } else { Duration::ZERO };
        }
        let started = Instant::now();
        self.run(next, runnable);
        times[next as usize] = started.elapsed() / shares(next);
        self.virtual_times.set(times);
    }

    fn run(&self, queue: TaskQueue, runnable: &Runnable) {
        let tasks = &self.queues[queue as usize];
        if queue == TaskQueue::Requests {
            for _ in 0..runnable.count(queue) {
                tasks.try_tick();
            }
        } else {
            while tasks.try_tick() && !self.has_slice_ended.take() {}
        }
    }

    pub fn end_slice(&self) {
        self.has_slice_ended.set(true);
    }
}
