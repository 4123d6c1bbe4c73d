//! One timer for all of a connection's deadlines.

use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Instant;

use crate::runtime::{Runtime, TimerId};

pub struct DeadlineTimer {
    runtime: Rc<dyn Runtime>,
    set: Option<(Instant, TimerId)>,
}

impl DeadlineTimer {
    pub fn new(runtime: Rc<dyn Runtime>) -> Self {
        Self { runtime, set: None }
    }

    pub fn now(&self) -> Instant {
        self.runtime.now()
    }

    /// Ready once `deadline` has passed. The timer is not moved for a later deadline: the task wakes early
    /// and polls again, so a deadline that keeps advancing costs nothing.
    pub fn poll_until(&mut self, cx: &Context<'_>, deadline: Instant) -> Poll<()> {
        let now = self.now();
        if now >= deadline {
            return Poll::Ready(());
        }
        if self.set.is_none_or(|(set_for, _)| now >= set_for || deadline < set_for) {
            self.cancel();
            self.set = Some((deadline, self.runtime.set_timer(deadline, cx.waker().clone())));
        }
        Poll::Pending
    }

    fn cancel(&mut self) {
        if let Some((_, timer)) = self.set.take() {
            self.runtime.cancel_timer(timer);
        }
    }
}

impl Drop for DeadlineTimer {
    fn drop(&mut self) {
        self.cancel();
    }
}
