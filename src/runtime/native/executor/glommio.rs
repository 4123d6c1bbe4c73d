//! Task queues on glommio, which always runs the queue that has had the least time for its shares.
//!
//! The event loop is a task in the queue of requests. While only that queue has work, glommio never leaves it, and
//! the shares cost nothing.
//!
//! glommio must never reach its own reactor, where it would park with none of our sockets, timers or lanes to wake
//! it. It goes there for two reasons, and both are ruled out:
//!
//! - No task can run. But the event loop parks by blocking in our reactor, and leaves its queue only while another
//!   queue has a runnable task, whose slice wakes the event loop as it ends.
//! - Its latency ring has a completion. But we give it no I/O, wake its tasks only from their own thread, and set
//!   its preemption timer never to fire. (If that fires before a task has run, it parks although tasks are ready.)

use std::cell::Cell;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use futures_lite::future::yield_now;
use glommio::{Latency, Shares, TaskQueueHandle};

use super::{QUEUES, Runnable, shares};
use crate::runtime::{Signal, TaskQueue};

/// glommio's preemption timer cannot be switched off. The scheduler ends time slices by the clock instead.
pub const NEVER_PREEMPT: Duration = Duration::from_hours(200 * 365 * 24);

/// glommio charges a queue for its time, parks included, only on leaving it. A queue that wakes before then starts
/// ahead by the whole uncharged time. Leaving this often limits that lead to one slice of background work.
const CHARGE_INTERVAL: Duration = Duration::from_millis(1);

// The event loop starts on glommio's default queue, whose shares are fixed.
const _: () = assert!(shares(TaskQueue::Requests) == 1000);

pub struct GlommioExecutor {
    queues: [TaskQueueHandle; QUEUES.len()],
    slice_ended: Signal,
    /// When the queue of requests must next be charged.
    charge_due: Cell<Instant>,
}

impl GlommioExecutor {
    /// Must be called by the task that will be the event loop.
    pub fn new() -> Self {
        let executor = glommio::executor();
        let queues = QUEUES.map(|queue| match queue {
            TaskQueue::Requests => executor.current_task_queue(),
            _ => {
                let shares = Shares::Static(shares(queue) as usize);
                executor.create_task_queue(shares, Latency::NotImportant, &format!("{queue:?}"))
            }
        });
        Self { queues, slice_ended: Signal::default(), charge_due: Cell::new(Instant::now()) }
    }

    pub fn spawn(&self, queue: TaskQueue, task: impl Future<Output = ()> + 'static) {
        let task = glommio::spawn_local_into(task, self.queues[queue as usize]);
        task.expect("queues are never removed").detach();
    }

    pub async fn run_round(&self, runnable: &Runnable, now: Instant) {
        let is_contended = runnable.is_contended();
        if is_contended && runnable.count(TaskQueue::Requests) == 0 {
            // If it stayed runnable, the event loop would spin through the whole share of requests.
            self.slice_ended.wait().await;
        } else if is_contended || now >= self.charge_due.get() {
            self.leave_queue(now).await;
        } else {
            yield_now().await;
        }
    }

    pub fn end_slice(&self) {
        // The first poll marks the queue as yielded. The rest would only suspend the caller.
        let executor = glommio::executor();
        let _ = pin!(executor.yield_task_queue_now()).poll(&mut Context::from_waker(Waker::noop()));
        self.slice_ended.raise();
    }

    /// A charge made while no other queue has work puts no queue ahead.
    pub async fn discount_idle_time(&self, now: Instant) {
        if now >= self.charge_due.get() {
            self.leave_queue(now).await;
        }
    }

    /// Has glommio charge the queue of requests, and choose a queue again.
    async fn leave_queue(&self, now: Instant) {
        self.charge_due.set(now + CHARGE_INTERVAL);
        glommio::executor().yield_task_queue_now().await;
    }
}
