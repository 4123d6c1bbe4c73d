//! Bounds the memory that one core's waiting connections hold (`millrace.stalled.max.bytes`): spare buffers,
//! partial requests, and replies that the client has not read.
//!
//! No connection queues for this memory, since its holders may never continue. Over the limit, spare buffers
//! are freed first, and then the connections that have waited longest are closed. A client that keeps up is
//! never among them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use slab::Slab;

/// What any connection may hold without being counted.
pub const UNCOUNTED_BYTES: usize = 4 << 10;

pub struct StalledMemory {
    limit: usize,
    held: Cell<usize>,
    peak: Cell<usize>,
    /// How many connections have been evicted, but have not yet run to free their memory.
    evicted: Cell<usize>,
    serials: Cell<u64>,
    entries: RefCell<Slab<StallEntry>>,
}

struct StallEntry {
    /// `None` once it is evicted.
    bytes: Option<usize>,
    /// Whether the connection must close to free these bytes.
    is_needed: bool,
    /// Orders the entries by when their wait began.
    serial: u64,
    waker: Waker,
}

/// One connection's entry in `StalledMemory`, which exists while the connection waits.
pub struct StalledConnection {
    stalled: Rc<StalledMemory>,
    key: Option<usize>,
}

impl StalledMemory {
    pub fn new(limit: usize) -> Rc<Self> {
        let (held, peak, evicted, serials, entries) = Default::default();
        Rc::new(Self { limit, held, peak, evicted, serials, entries })
    }

    /// The most that has been held since the last call.
    pub fn take_peak(&self) -> usize {
        self.peak.replace(self.held.get())
    }

    /// Evicts until an eighth of the limit is free, so that the sorting is rare.
    fn evict_all_but(&self, spared: usize, entries: &mut Slab<StallEntry>) {
        debug_assert_eq!(
            self.held.get(),
            entries.iter().filter_map(|(_, entry)| entry.bytes).sum::<usize>(),
            "the total is the sum of the entries"
        );
        let mut others: Vec<_> =
            entries.iter_mut().filter(|&(key, _)| key != spared).map(|(_, entry)| entry).collect();
        others.sort_unstable_by_key(|entry| (entry.is_needed, entry.serial));
        for entry in others.into_iter().take_while(|_| self.held.get() > self.limit - self.limit / 8) {
            let Some(bytes) = entry.bytes.take() else { continue };
            self.held.update(|held| held - bytes);
            self.evicted.update(|count| count + 1);
            entry.waker.wake_by_ref();
        }
    }
}

impl StalledConnection {
    pub fn new(stalled: Rc<StalledMemory>) -> Self {
        Self { stalled, key: None }
    }

    /// Whether evicted connections still hold their memory. No more should be taken until they have freed it.
    pub fn is_draining(&self) -> bool {
        self.stalled.evicted.get() > 0
    }

    /// Records that the connection waits while holding `bytes`. `is_needed` says that it cannot go on without
    /// them. Ready if it has been evicted, and must free them.
    pub fn poll_evicted(&mut self, cx: &Context<'_>, bytes: usize, is_needed: bool) -> Poll<()> {
        if bytes <= UNCOUNTED_BYTES {
            self.end();
            return Poll::Pending;
        }
        let stalled = &self.stalled;
        let mut entries = stalled.entries.borrow_mut();
        let key = *self.key.get_or_insert_with(|| {
            entries.insert(StallEntry {
                bytes: Some(0),
                is_needed: false,
                serial: 0,
                waker: cx.waker().clone(),
            })
        });
        let entry = &mut entries[key];
        let Some(before) = entry.bytes else {
            drop(entries);
            self.end();
            return Poll::Ready(());
        };
        if !entry.is_needed {
            entry.serial = stalled.serials.replace(stalled.serials.get() + 1);
        }
        (entry.bytes, entry.is_needed) = (Some(bytes), is_needed);
        stalled.held.update(|held| held - before + bytes);
        stalled.peak.update(|peak| peak.max(stalled.held.get()));
        if bytes > before && stalled.held.get() > stalled.limit {
            stalled.evict_all_but(key, &mut entries);
        }
        Poll::Pending
    }

    /// The connection has got what it waited for.
    pub fn end(&mut self) {
        let Some(key) = self.key.take() else { return };
        match self.stalled.entries.borrow_mut().remove(key).bytes {
            Some(bytes) => self.stalled.held.update(|held| held - bytes),
            None => self.stalled.evicted.update(|count| count - 1),
        }
    }
}

impl Drop for StalledConnection {
    fn drop(&mut self) {
        self.end();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KIB: usize = 1 << 10;

    fn is_evicted(stall: &mut StalledConnection, kib: usize, is_needed: bool) -> bool {
        stall.poll_evicted(&Context::from_waker(Waker::noop()), kib * KIB, is_needed).is_ready()
    }

    #[test]
    fn spare_memory_goes_first_and_then_that_of_the_longest_wait() {
        let stalled = StalledMemory::new(100 * KIB);
        let [mut old, mut young, mut spare, mut new] =
            [(); 4].map(|()| StalledConnection::new(stalled.clone()));
        assert!(!is_evicted(&mut old, 30, true) && !is_evicted(&mut young, 30, true));
        assert!(!is_evicted(&mut spare, 30, false) && !is_evicted(&mut old, 31, true) && !new.is_draining());

        assert!(!is_evicted(&mut new, 50, true) && new.is_draining());
        assert!(is_evicted(&mut spare, 30, false) && is_evicted(&mut old, 31, true));
        assert!(!is_evicted(&mut young, 30, true) && !new.is_draining());
        drop((young, new));
        assert_eq!(stalled.held.get(), 0);
    }

    #[test]
    fn one_reply_may_be_larger_than_the_limit_and_small_holdings_are_not_counted() {
        let stalled = StalledMemory::new(100 * KIB);
        let [mut small, mut large] = [(); 2].map(|()| StalledConnection::new(stalled.clone()));
        for _ in 0..2 {
            assert!(!is_evicted(&mut small, 4, true) && !is_evicted(&mut large, 500, true));
        }
    }
}
