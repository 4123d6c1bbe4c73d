//! How a service tells a later one that something has happened, without calling it.

use std::cell::RefCell;
use std::collections::VecDeque;

use crate::runtime::Signal;

/// A queue that a service fills, and that one task of a later service, or of the server, drains.
///
/// The consumer runs later in a task of its own, so the producer may push while it holds any borrow. By then
/// the event may be out of date: consumers look at the present state, and treat the event as a reason to look.
pub struct Events<T> {
    queue: RefCell<VecDeque<T>>,
    pushed: Signal,
}

impl<T> Default for Events<T> {
    fn default() -> Self {
        Self { queue: RefCell::default(), pushed: Signal::default() }
    }
}

impl<T> Events<T> {
    pub fn push(&self, event: T) {
        self.queue.borrow_mut().push_back(event);
        self.pushed.raise();
    }

    pub async fn next(&self) -> T {
        loop {
            if let Some(event) = self.queue.borrow_mut().pop_front() {
                return event;
            }
            // A start can queue an event for every partition, and the memory should not stay.
            self.queue.borrow_mut().shrink_to(RETAINED_CAPACITY);
            self.pushed.wait().await;
        }
    }
}

const RETAINED_CAPACITY: usize = 64;
