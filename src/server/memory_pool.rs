//! One core's memory for requests. A connection reserves a large request's size before it reads the body. The
//! counterpart of Kafka's `MemoryPool` (KIP-72).

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::stalled::StalledMemory;

/// For how long a waiting reservation can be overtaken by one of half its size.
const OVERTAKE_WINDOW: Duration = Duration::from_secs(10);

/// The two limits that a connection's memory is counted against.
#[derive(Clone)]
pub struct ConnectionMemory {
    pub pool: Rc<MemoryPool>,
    pub stalled: Rc<StalledMemory>,
}

impl ConnectionMemory {
    pub fn new(for_requests: usize, for_stalled: usize) -> Self {
        Self { pool: MemoryPool::new(for_requests), stalled: StalledMemory::new(for_stalled) }
    }
}

pub struct MemoryPool {
    total: usize,
    /// Bytes held by large requests. Their decoded forms can take this past `total`.
    used: Cell<usize>,
    /// Bytes held by the small requests that are running.
    used_by_small: Cell<usize>,
    peak: Cell<usize>,
    /// Sorted by rank, so a small request overtakes a crowd of huge ones, but not for ever.
    waiting: RefCell<VecDeque<Rc<ReservationState>>>,
}

struct ReservationState {
    bytes: Cell<usize>,
    /// When it was requested, plus `OVERTAKE_WINDOW` for each doubling of its size.
    rank: Instant,
    is_granted: Cell<bool>,
    waker: Cell<Option<Waker>>,
}

/// Bytes of the pool, or a place in the queue for them. Dropping it gives up either.
pub struct Reservation {
    pool: Rc<MemoryPool>,
    state: Rc<ReservationState>,
    pub requested_at: Instant,
}

/// A running request's memory, which is counted until this is dropped.
pub enum RequestMemory {
    Large { _reservation: Reservation },
    Small { pool: Rc<MemoryPool>, bytes: usize },
}

impl MemoryPool {
    fn new(total: usize) -> Rc<Self> {
        Rc::new(Self {
            total,
            used: Cell::new(0),
            used_by_small: Cell::new(0),
            peak: Cell::new(0),
            waiting: RefCell::default(),
        })
    }

    /// A request that is larger than the whole pool gets all of it.
    pub fn reserve(self: &Rc<Self>, bytes: usize, now: Instant) -> Reservation {
        let state = Rc::new(ReservationState {
            bytes: Cell::new(bytes.min(self.total)),
            rank: now + OVERTAKE_WINDOW * bytes.max(1).ilog2(),
            is_granted: Cell::new(false),
            waker: Cell::new(None),
        });
        let place = self.waiting.borrow().partition_point(|other| other.rank <= state.rank);
        self.waiting.borrow_mut().insert(place, state.clone());
        self.grant();
        Reservation { pool: self.clone(), state, requested_at: now }
    }

    /// Counts a request that has been decoded. A large one comes with the reservation for its frame.
    pub fn track(
        self: &Rc<Self>,
        reservation: Option<Reservation>,
        frame_bytes: usize,
        decoded_bytes: usize,
    ) -> RequestMemory {
        let Some(reservation) = reservation else {
            let bytes = frame_bytes + decoded_bytes;
            self.used_by_small.update(|used| used + bytes);
            self.note_peak();
            return RequestMemory::Small { pool: self.clone(), bytes };
        };
        debug_assert!(reservation.is_granted(), "a large frame is read only once its memory is granted");
        debug_assert!(Rc::ptr_eq(self, &reservation.pool), "a reservation stays with its pool");
        self.used.update(|used| used + decoded_bytes);
        reservation.state.bytes.update(|bytes| bytes + decoded_bytes);
        self.note_peak();
        RequestMemory::Large { _reservation: reservation }
    }

    /// Whether a connection should finish its requests before it starts another.
    pub fn is_busy(&self) -> bool {
        self.used.get() + self.used_by_small.get() > self.total
    }

    pub fn is_contended(&self) -> bool {
        !self.waiting.borrow().is_empty()
    }

    /// The most that has been in use since the last call.
    pub fn take_peak(&self) -> usize {
        self.peak.replace(self.used.get() + self.used_by_small.get())
    }

    fn note_peak(&self) {
        self.peak.update(|peak| peak.max(self.used.get() + self.used_by_small.get()));
    }

    fn grant(&self) {
        let mut waiting = self.waiting.borrow_mut();
        while let Some(state) =
            waiting.pop_front_if(|state| state.bytes.get() + self.used.get() <= self.total)
        {
            self.used.update(|used| used + state.bytes.get());
            self.note_peak();
            state.is_granted.set(true);
            state.waker.take().into_iter().for_each(Waker::wake);
        }
        debug_assert!(waiting.is_empty() || self.used.get() > 0, "nothing waits for an unused pool");
    }
}

impl Reservation {
    pub fn is_granted(&self) -> bool {
        self.state.is_granted.get()
    }

    pub fn poll_granted(&self, cx: &Context<'_>) -> Poll<()> {
        if self.is_granted() {
            return Poll::Ready(());
        }
        self.state.waker.set(Some(cx.waker().clone()));
        Poll::Pending
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.is_granted() {
            self.pool.used.update(|used| used - self.state.bytes.get());
        } else {
            self.pool.waiting.borrow_mut().retain(|state| !Rc::ptr_eq(state, &self.state));
        }
        self.pool.grant();
    }
}

impl Drop for RequestMemory {
    fn drop(&mut self) {
        if let Self::Small { pool, bytes } = self {
            pool.used_by_small.update(|used| used - *bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_smaller_reservation_passes_a_larger_one_until_that_has_waited_its_time() {
        let (pool, now) = (MemoryPool::new(100 * MIB), Instant::now());
        let (first, large) = (pool.reserve(60 * MIB, now), pool.reserve(500 * MIB, now));
        let (early, late) = (pool.reserve(MIB, now), pool.reserve(MIB, now + Duration::from_secs(500)));
        assert_eq!([&first, &large, &early, &late].map(Reservation::is_granted), [true, false, true, false]);
        drop((first, early));
        assert_eq!([&large, &late].map(Reservation::is_granted), [true, false]);
        drop(large);
        assert!(late.is_granted() && !pool.is_contended());
    }

    #[test]
    fn a_reservation_that_is_given_up_lets_the_next_one_through() {
        let (pool, now) = (MemoryPool::new(100), Instant::now());
        let (_first, large) = (pool.reserve(60, now), pool.reserve(50, now));
        let small = pool.reserve(10, now + 3 * OVERTAKE_WINDOW);
        assert!(!small.is_granted());
        drop(large);
        assert!(small.is_granted());
    }

    #[test]
    fn what_requests_decode_to_counts_until_they_are_done() {
        let (pool, now) = (MemoryPool::new(100), Instant::now());
        let large = pool.track(Some(pool.reserve(30, now)), 30, 120);
        let next = pool.reserve(10, now);
        assert!(pool.is_busy() && !next.is_granted());
        drop(large);
        assert!(!pool.is_busy() && next.is_granted());

        let small = pool.track(None, 20, 80);
        assert!(pool.is_busy());
        drop(small);
        assert!(!pool.is_busy());
    }
}
