//! Counts the wake-ups that cross from one simulated core to another.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};

use futures_lite::future::poll_fn;

use crate::runtime::LocalFuture;

/// For one process.
#[derive(Default)]
pub struct CrossCoreWakeups {
    /// One more than the core whose task is running, or 0 between tasks.
    running: AtomicUsize,
    count: AtomicUsize,
}

struct CountingWaker {
    wakeups: Arc<CrossCoreWakeups>,
    core: usize,
    inner: Waker,
}

impl CrossCoreWakeups {
    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    /// The same task, for `core`, with its wake-ups counted.
    pub fn watch(self: Arc<Self>, core: usize, mut task: LocalFuture<()>) -> impl Future<Output = ()> {
        let mut waker = None;
        poll_fn(move |cx| {
            // A simulated task keeps its waker.
            let waker = waker.get_or_insert_with(|| {
                Waker::from(Arc::new(CountingWaker {
                    wakeups: self.clone(),
                    core,
                    inner: cx.waker().clone(),
                }))
            });
            self.running.store(core + 1, Relaxed);
            let outcome = task.as_mut().poll(&mut Context::from_waker(waker));
            self.running.store(0, Relaxed);
            outcome
        })
    }
}

impl Wake for CountingWaker {
    fn wake(self: Arc<Self>) {
        if self.wakeups.running.load(Relaxed).checked_sub(1).is_some_and(|running| running != self.core) {
            self.wakeups.count.fetch_add(1, Relaxed);
        }
        self.inner.wake_by_ref();
    }
}
