//! What tasks are written with: spawning, yielding, sleeping, deadlines and helper threads.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_lite::future;

use super::{Runtime, TaskQueue, TimerId, Work};

impl dyn Runtime {
    pub fn spawn(&self, queue: TaskQueue, task: impl Future<Output = ()> + 'static) {
        self.spawn_boxed(queue, Box::pin(task));
    }

    /// Whether the running task has used its time slice. Once true, it stays so until the task gives up the core.
    pub fn should_yield(&self) -> bool {
        self.should_yield_at(self.now())
    }

    /// Gives up the core if the running task has used its time slice. It costs one read of the clock, so call it
    /// for each item of a long loop.
    pub async fn yield_if_needed(&self) {
        if self.should_yield() {
            future::yield_now().await;
        }
    }

    pub fn sleep(&self, duration: Duration) -> Sleep<'_> {
        self.sleep_until(self.now() + duration)
    }

    pub fn sleep_until(&self, deadline: Instant) -> Sleep<'_> {
        Sleep { runtime: self, deadline, timer: None }
    }

    /// The output of `work`, or `None` if `deadline` comes first.
    pub async fn before<T>(&self, deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
        let expire = async {
            self.sleep_until(deadline).await;
            None
        };
        future::or(async { Some(work.await) }, expire).await
    }

    /// Starts `job` on a helper thread at once. It runs to its end even if the future is dropped.
    pub fn offload<T, F>(&self, work: Work, job: F) -> impl Future<Output = T> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        self.offload_boxed(work, Box::new(move || drop(sender.send(job()))));
        async move {
            match receiver.await {
                Ok(output) => output,
                // Jobs are dropped only when the whole node is going away.
                Err(oneshot::RecvError) => future::pending().await,
            }
        }
    }
}

/// Resolves at a deadline. It wakes only the task that first polled it.
pub struct Sleep<'a> {
    runtime: &'a dyn Runtime,
    deadline: Instant,
    timer: Option<TimerId>,
}

impl Future for Sleep<'_> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.runtime.now() >= self.deadline {
            return Poll::Ready(());
        }
        if self.timer.is_none() {
            self.timer = Some(self.runtime.set_timer(self.deadline, cx.waker().clone()));
        }
        Poll::Pending
    }
}

impl Drop for Sleep<'_> {
    fn drop(&mut self) {
        if let Some(timer) = self.timer {
            self.runtime.cancel_timer(timer);
        }
    }
}
