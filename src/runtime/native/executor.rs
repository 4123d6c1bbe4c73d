//! What polls a core's tasks, with a queue for each queue.
//!
//! glommio must never reach its own reactor, where it would park with none of our sockets, timers or lanes
//! to wake it. It goes there for two reasons, and both are ruled out. One is that no task can run, but the
//! driver always can: it waits by blocking in our reactor. The other is a completion on its latency ring, but
//! we give it no I/O, wake its tasks only from their own thread, and have its preemption timer never fire.
//! (It parks if that timer fires before a task has run, even though tasks are ready.)

use std::time::Duration;

use async_executor::LocalExecutor;
use futures_lite::future::yield_now;
use glommio::{Latency, Shares, TaskQueueHandle};

use crate::runtime::TaskQueue;

/// glommio's preemption timer cannot be switched off. The driver's rounds do its job of sharing the core.
pub const NEVER_PREEMPT: Duration = Duration::from_hours(200 * 365 * 24);

/// The queues are in the order of [`TaskQueue`].
pub enum Executor {
    Glommio([TaskQueueHandle; 2]),
    /// glommio cannot start without io_uring.
    Plain([LocalExecutor<'static>; 2]),
}

impl Executor {
    /// Must be called on a glommio executor. The broker's queue is the one that the caller runs on.
    pub fn glommio() -> Self {
        let executor = glommio::executor();
        let controller = executor.create_task_queue(Shares::default(), Latency::NotImportant, "controller");
        Self::Glommio([executor.current_task_queue(), controller])
    }

    pub fn plain() -> Self {
        Self::Plain(Default::default())
    }

    pub fn spawn(&self, queue: TaskQueue, task: impl Future<Output = ()> + 'static) {
        match self {
            Self::Glommio(queues) => {
                glommio::spawn_local_into(task, queues[queue as usize])
                    .expect("queues are never removed")
                    .detach();
            }
            Self::Plain(queues) => queues[queue as usize].spawn(task).detach(),
        }
    }

    /// Gives a turn to the tasks that can run, of which each queue has `runnable`.
    pub async fn run_round(&self, runnable: impl Fn(TaskQueue) -> usize) {
        match self {
            Self::Glommio(_) if runnable(TaskQueue::Controller) > 0 => {
                glommio::executor().yield_task_queue_now().await
            }
            Self::Glommio(_) => yield_now().await,
            Self::Plain(queues) => {
                for queue in [TaskQueue::Controller, TaskQueue::Requests] {
                    for _ in 0..runnable(queue) {
                        queues[queue as usize].try_tick();
                    }
                }
            }
        }
    }
}
