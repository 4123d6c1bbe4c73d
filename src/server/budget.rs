//! One core's memory for requests. A connection takes its share before it reads a large request's body.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::stalls::Stalls;

/// For how long a claim lets those pass that are half its size.
const PRECEDENCE: Duration = Duration::from_secs(10);

/// What a connection draws on.
#[derive(Clone)]
pub struct Memory {
    pub budget: Rc<Budget>,
    pub stalls: Rc<Stalls>,
}

impl Memory {
    pub fn new(for_requests: usize, for_stalls: usize) -> Self {
        Self { budget: Budget::new(for_requests), stalls: Stalls::new(for_stalls) }
    }
}

pub struct Budget {
    total: usize,
    /// By large requests. What they decode to can take it past the total.
    used: Cell<usize>,
    /// By the small requests that are running.
    used_by_small: Cell<usize>,
    /// By rank. So a small one passes a crowd of huge ones, but not for ever.
    waiting: RefCell<VecDeque<Rc<Claim>>>,
}

struct Claim {
    bytes: Cell<usize>,
    rank: Instant,
    is_granted: Cell<bool>,
    waker: Cell<Option<Waker>>,
}

/// A share of the budget, or a place in the queue for one. Dropping it gives either up.
pub struct Share {
    budget: Rc<Budget>,
    claim: Rc<Claim>,
    pub claimed: Instant,
}

/// What a running request is counted with, until this is dropped.
pub enum Load {
    Large { _share: Share },
    Small { budget: Rc<Budget>, bytes: usize },
}

impl Budget {
    fn new(total: usize) -> Rc<Self> {
        Rc::new(Self { total, used: Cell::new(0), used_by_small: Cell::new(0), waiting: RefCell::default() })
    }

    /// A request that is larger than the whole budget gets all of it.
    pub fn claim(self: &Rc<Self>, bytes: usize, now: Instant) -> Share {
        let claim = Rc::new(Claim {
            bytes: Cell::new(bytes.min(self.total)),
            rank: now + PRECEDENCE * bytes.max(1).ilog2(),
            is_granted: Cell::new(false),
            waker: Cell::new(None),
        });
        let place = self.waiting.borrow().partition_point(|other| other.rank <= claim.rank);
        self.waiting.borrow_mut().insert(place, claim.clone());
        self.grant();
        Share { budget: self.clone(), claim, claimed: now }
    }

    /// Counts a request that has been decoded. A large one comes with the share for its frame.
    pub fn load(self: &Rc<Self>, share: Option<Share>, frame_bytes: usize, decoded_bytes: usize) -> Load {
        let Some(share) = share else {
            let bytes = frame_bytes + decoded_bytes;
            self.used_by_small.update(|used| used + bytes);
            return Load::Small { budget: self.clone(), bytes };
        };
        self.used.update(|used| used + decoded_bytes);
        share.claim.bytes.update(|bytes| bytes + decoded_bytes);
        Load::Large { _share: share }
    }

    /// Whether a connection should finish its requests before it starts another.
    pub fn is_busy(&self) -> bool {
        self.used.get() + self.used_by_small.get() > self.total
    }

    pub fn is_contended(&self) -> bool {
        !self.waiting.borrow().is_empty()
    }

    fn grant(&self) {
        let mut waiting = self.waiting.borrow_mut();
        while let Some(claim) =
            waiting.pop_front_if(|claim| claim.bytes.get() + self.used.get() <= self.total)
        {
            self.used.update(|used| used + claim.bytes.get());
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
            self.budget.used.update(|used| used - self.claim.bytes.get());
        } else {
            self.budget.waiting.borrow_mut().retain(|claim| !Rc::ptr_eq(claim, &self.claim));
        }
        self.budget.grant();
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        if let Self::Small { budget, bytes } = self {
            budget.used_by_small.update(|used| used - *bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_smaller_claim_passes_a_larger_one_until_that_has_waited_its_time() {
        let (budget, now) = (Budget::new(100 * MIB), Instant::now());
        let (first, large) = (budget.claim(60 * MIB, now), budget.claim(500 * MIB, now));
        let (early, late) = (budget.claim(MIB, now), budget.claim(MIB, now + Duration::from_secs(500)));
        assert_eq!([&first, &large, &early, &late].map(Share::is_granted), [true, false, true, false]);
        drop((first, early));
        assert_eq!([&large, &late].map(Share::is_granted), [true, false]);
        drop(large);
        assert!(late.is_granted() && !budget.is_contended());
    }

    #[test]
    fn a_claim_that_is_given_up_lets_the_next_one_through() {
        let (budget, now) = (Budget::new(100), Instant::now());
        let (_first, large) = (budget.claim(60, now), budget.claim(50, now));
        let small = budget.claim(10, now + 3 * PRECEDENCE);
        assert!(!small.is_granted());
        drop(large);
        assert!(small.is_granted());
    }

    #[test]
    fn what_requests_decode_to_counts_until_they_are_done() {
        let (budget, now) = (Budget::new(100), Instant::now());
        let large = budget.load(Some(budget.claim(30, now)), 30, 120);
        let next = budget.claim(10, now);
        assert!(budget.is_busy() && !next.is_granted());
        drop(large);
        assert!(!budget.is_busy() && next.is_granted());

        let small = budget.load(None, 20, 80);
        assert!(budget.is_busy());
        drop(small);
        assert!(!budget.is_busy());
    }
}
