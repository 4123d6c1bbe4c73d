//! A first-in, first-out semaphore for the tasks of one core.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::task::{Poll, Waker};

use futures_lite::future::poll_fn;

pub struct Semaphore {
    free: Cell<usize>,
    next_ticket: Cell<u64>,
    waiting: RefCell<BTreeMap<u64, Waker>>,
}

/// A place in the queue, and then a permit. Dropping it gives up either.
pub struct Permit<'a> {
    semaphore: &'a Semaphore,
    ticket: u64,
}

impl Semaphore {
    pub fn new(permits: usize) -> Self {
        Self { free: Cell::new(permits), next_ticket: Cell::new(0), waiting: RefCell::default() }
    }

    pub async fn acquire(&self) -> Permit<'_> {
        let permit = Permit { semaphore: self, ticket: self.next_ticket.replace(self.next_ticket.get() + 1) };
        match self.free.get().checked_sub(1) {
            Some(free) => self.free.set(free),
            None => drop(self.waiting.borrow_mut().insert(permit.ticket, Waker::noop().clone())),
        }
        poll_fn(|cx| match self.waiting.borrow_mut().get_mut(&permit.ticket) {
            Some(waker) => {
                waker.clone_from(cx.waker());
                Poll::Pending
            }
            None => Poll::Ready(()),
        })
        .await;
        permit
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut waiting = self.semaphore.waiting.borrow_mut();
        if waiting.remove(&self.ticket).is_none() {
            match waiting.pop_first() {
                Some((_, next)) => {
                    debug_assert_eq!(self.semaphore.free.get(), 0, "a task waited while a permit was free");
                    next.wake();
                }
                None => self.semaphore.free.set(self.semaphore.free.get() + 1),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_lite::future::{block_on, poll_once};

    use super::Semaphore;

    #[test]
    fn a_permit_passes_to_the_first_that_still_waits() {
        let semaphore = Semaphore::new(1);
        let first = block_on(semaphore.acquire());
        let [mut leaver, mut second, mut third] = [(); 3].map(|()| Box::pin(semaphore.acquire()));
        for waiter in [&mut leaver, &mut second, &mut third] {
            assert!(block_on(poll_once(waiter)).is_none());
        }
        drop((leaver, first));
        assert!(block_on(poll_once(&mut third)).is_none());
        drop(block_on(poll_once(&mut second)).expect("it is next"));
        assert!(block_on(poll_once(&mut third)).is_some());
        assert_eq!(semaphore.free.get(), 1);
    }
}
