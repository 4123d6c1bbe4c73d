//! One core's memory for large requests. A connection takes its share before it reads a request's body.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

pub struct Budget {
    total: usize,
    used: Cell<usize>,
    /// First come, first served, so that a stream of smaller requests cannot starve a larger one.
    waiting: RefCell<VecDeque<Rc<Claim>>>,
}

struct Claim {
    bytes: usize,
    is_granted: Cell<bool>,
    waker: Cell<Option<Waker>>,
}

/// A share of the budget, or a place in the queue for one. Dropping it gives either up.
pub struct Share {
    budget: Rc<Budget>,
    claim: Rc<Claim>,
}

impl Budget {
    pub fn new(total: usize) -> Rc<Self> {
        Rc::new(Self { total, used: Cell::new(0), waiting: RefCell::default() })
    }

    /// A request that is larger than the whole budget gets all of it.
    pub fn claim(self: &Rc<Self>, bytes: usize) -> Share {
        let claim = Rc::new(Claim {
            bytes: bytes.min(self.total),
            is_granted: Cell::new(false),
            waker: Cell::new(None),
        });
        self.waiting.borrow_mut().push_back(claim.clone());
        self.grant();
        Share { budget: self.clone(), claim }
    }

    pub fn is_contended(&self) -> bool {
        !self.waiting.borrow().is_empty()
    }

    fn grant(&self) {
        let mut waiting = self.waiting.borrow_mut();
        while let Some(claim) = waiting.pop_front_if(|claim| claim.bytes <= self.total - self.used.get()) {
            self.used.update(|used| used + claim.bytes);
            claim.is_granted.set(true);
            claim.waker.take().into_iter().for_each(Waker::wake);
        }
    }
}

impl Share {
    pub fn is_granted(&self) -> bool {
        self.claim.is_granted.get()
    }

    pub fn poll_granted(&self, cx: &Context<'_>) -> Poll<()> {
        if self.is_granted() {
            return Poll::Ready(());
        }
        self.claim.waker.set(Some(cx.waker().clone()));
        Poll::Pending
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.is_granted() {
            self.budget.used.update(|used| used - self.claim.bytes);
        } else {
            self.budget.waiting.borrow_mut().retain(|claim| !Rc::ptr_eq(claim, &self.claim));
        }
        self.budget.grant();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_are_granted_in_order_and_never_beyond_the_total() {
        let budget = Budget::new(100);
        let (first, large, small) = (budget.claim(60), budget.claim(500), budget.claim(10));
        assert_eq!([&first, &large, &small].map(Share::is_granted), [true, false, false]);
        drop(first);
        assert_eq!([&large, &small].map(Share::is_granted), [true, false]);
        drop(large);
        assert!(small.is_granted() && !budget.is_contended());
    }

    #[test]
    fn a_claim_that_is_given_up_lets_the_next_one_through() {
        let budget = Budget::new(100);
        let (_first, large, small) = (budget.claim(60), budget.claim(50), budget.claim(10));
        drop(large);
        assert!(small.is_granted());
    }
}
