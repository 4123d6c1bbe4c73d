//! An order that is given once, to tasks on any thread.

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

    /// Each wait is remembered until the flag is raised, so a loop should keep one and not make many.
    pub async fn wait(&self) {
        let mut is_known = false;
        poll_fn(|cx| {
            if !std::mem::replace(&mut is_known, true) {
                self.waiting.lock().unwrap_or_else(PoisonError::into_inner).push(cx.waker().clone());
            }
            if self.is_raised() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}
