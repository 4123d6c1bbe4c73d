//! A limit on connections that never refuses a new one: it closes an old one instead.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;

use futures_lite::future;

pub struct HttpSlots {
    capacity: usize,
    /// Oldest first. Dropping the sender evicts the connection.
    taken: RefCell<BTreeMap<u64, (IpAddr, oneshot::Sender<()>)>>,
    next_number: Cell<u64>,
}

pub struct HttpSlot<'a> {
    slots: &'a HttpSlots,
    number: u64,
    evicted: oneshot::Receiver<()>,
}

impl HttpSlots {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, taken: RefCell::default(), next_number: Cell::new(0) }
    }

    /// If all slots are taken, the address that has the most loses its oldest.
    pub fn take(&self, address: IpAddr) -> HttpSlot<'_> {
        let mut taken = self.taken.borrow_mut();
        if taken.len() >= self.capacity {
            let mut counts = BTreeMap::from([(address, 1)]);
            taken.values().for_each(|(address, _)| *counts.entry(*address).or_default() += 1);
            let loser = taken.iter().min_by_key(|(_, (address, _))| Reverse(counts[address]));
            if let Some(number) = loser.map(|(number, _)| *number) {
                taken.remove(&number);
            }
        }
        let number = self.next_number.replace(self.next_number.get() + 1);
        let (evict, evicted) = oneshot::channel();
        taken.insert(number, (address, evict));
        debug_assert!(taken.len() <= self.capacity, "an eviction made room");
        HttpSlot { slots: self, number, evicted }
    }
}

impl HttpSlot<'_> {
    /// Does `work`, unless the slot is evicted first. An evicted slot must not be used again.
    pub async fn run_unless_evicted<T>(&mut self, work: impl Future<Output = T>) -> io::Result<T> {
        let evicted = async {
            let _ = (&mut self.evicted).await;
            Err(io::Error::other("a newer connection needed its place"))
        };
        future::or(async { Ok(work.await) }, evicted).await
    }
}

impl Drop for HttpSlot<'_> {
    fn drop(&mut self) {
        self.slots.taken.borrow_mut().remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use futures_lite::future::{block_on, pending, poll_once};

    use super::*;

    #[test]
    fn a_crowd_from_one_address_evicts_only_itself_oldest_first() {
        let slots = HttpSlots::new(3);
        let mut held = [1, 2, 2, 2, 2].map(|host| slots.take([10, 0, 0, host].into()));
        let is_evicted =
            |slot: &mut HttpSlot<'_>| block_on(poll_once(slot.run_unless_evicted(pending::<()>()))).is_some();
        assert_eq!(held.each_mut().map(is_evicted), [false, true, true, false, false]);
        drop(held);
        assert!(slots.taken.borrow().is_empty());
    }
}
