//! A flag that is raised once and never lowered, for which tasks on any thread can wait.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::task::{Poll, Waker};

use futures_lite::future::poll_fn;

#[derive(Default)]
pub struct Flag {
    raised: AtomicBool,
    waiting: Mutex<Vec<Waker>>,
}

impl Flag {
    pub fn raise(&self) {
        self.raised.store(true, Ordering::Release);
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).drain(..).for_each(Waker::wake);
    }

    pub fn is_raised(&self) -> bool {
        self.raised.load(Ordering::Acquire)
    }

    /// Each call stores a waker until the flag is raised, so a loop should reuse one future.
    pub async fn wait(&self) {
        let mut is_registered = false;
        poll_fn(|cx| {
            if !std::mem::replace(&mut is_registered, true) {
                self.waiting.lock().unwrap_or_else(PoisonError::into_inner).push(cx.waker().clone());
            }
            if self.is_raised() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}
