//! What polls a core's tasks, with a queue for each role.

use async_executor::LocalExecutor;
use futures_lite::future::yield_now;
use glommio::{Latency, Shares, TaskQueueHandle};

use crate::runtime::Role;

/// The queues are in the order of [`Role`].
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

    pub fn spawn(&self, role: Role, task: impl Future<Output = ()> + 'static) {
        match self {
            Self::Glommio(queues) => {
                glommio::spawn_local_into(task, queues[role as usize])
                    .expect("queues are never removed")
                    .detach();
            }
            Self::Plain(queues) => queues[role as usize].spawn(task).detach(),
        }
    }

    /// Gives a turn to the tasks that can run, of which each role has `runnable`.
    pub async fn run_round(&self, runnable: impl Fn(Role) -> usize) {
        match self {
            Self::Glommio(_) if runnable(Role::Controller) > 0 => {
                glommio::executor().yield_task_queue_now().await
            }
            Self::Glommio(_) => yield_now().await,
            Self::Plain(queues) => {
                for role in [Role::Controller, Role::Broker] {
                    for _ in 0..runnable(role) {
                        queues[role as usize].try_tick();
                    }
                }
            }
        }
    }
}
