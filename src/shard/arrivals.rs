//! New connections, on their way from the core that accepted them to the one that will serve them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::{Ask, Responder, Shard};
use crate::runtime::{Accepted, CoreId, Signal};

pub struct Arrival {
    pub accepted: Accepted,
    /// Its place among the configured listeners.
    pub listener: usize,
    /// `None` for a connection between nodes, whose core is not for the acceptor to choose.
    pub seat: Option<Seat>,
    pub pass: Pass,
    /// A follower has asked for this core.
    pub is_follower: bool,
}

/// Counts each core's connections, as the holders of its seats.
#[derive(Debug, Clone)]
pub struct Seating(Arc<[Arc<()>]>);

/// Held while a connection is on a core.
#[derive(Debug)]
pub struct Seat {
    pub core: CoreId,
    _held: Arc<()>,
    /// `None` once it has moved, so that a client which changes its partitions is not sent to and fro.
    seating: Option<Seating>,
}

impl Seating {
    pub fn new(cores: usize) -> Self {
        Self((0..cores).map(|_| Arc::new(())).collect())
    }

    /// A seat at the running core that has the fewest.
    pub fn take(&self, is_stuck: impl Fn(CoreId) -> bool) -> Seat {
        let core =
            (0..self.0.len()).min_by_key(|&core| (is_stuck(CoreId(core)), self.taken(core))).unwrap_or(0);
        Seat { core: CoreId(core), _held: self.0[core].clone(), seating: Some(self.clone()) }
    }

    fn taken(&self, core: usize) -> usize {
        Arc::strong_count(&self.0[core]) - 1
    }
}

impl Seat {
    /// A seat at `core` instead, unless that would give it more than twice its share.
    pub fn exchange(&self, core: CoreId) -> Option<Self> {
        let seating = self.seating.as_ref()?;
        let cores = seating.0.len();
        let share = (0..cores).map(|core| seating.taken(core)).sum::<usize>().div_ceil(cores);
        (seating.taken(core.0) < 2 * share).then(|| Self {
            core,
            _held: seating.0[core.0].clone(),
            seating: None,
        })
    }
}

/// A connection's place under each limit, which it keeps on any core until it ends. The holders are counted.
pub type Pass = Box<[Arc<()>]>;

#[derive(Default)]
pub(super) struct Arrivals {
    queue: RefCell<VecDeque<Arrival>>,
    arrived: Signal,
    count: Cell<u64>,
}

impl Ask for Arrival {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, _: Responder<()>) {
        shard.arrivals.queue.borrow_mut().push_back(self);
        shard.arrivals.arrived.raise();
    }
}

impl Shard {
    /// A number that no other connection of this core has had.
    pub fn number_connection(&self) -> u64 {
        self.arrivals.count.replace(self.arrivals.count.get() + 1)
    }

    pub async fn next_arrival(&self) -> Arrival {
        loop {
            if let Some(arrival) = self.arrivals.queue.borrow_mut().pop_front() {
                return arrival;
            }
            self.arrivals.arrived.wait().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_takes_up_to_twice_its_share_and_a_connection_moves_once() {
        let seating = Seating::new(4);
        let mut seats: Vec<_> = (0..8).map(|_| seating.take(|_| false)).collect();
        for seat in seats.iter_mut().filter(|seat| seat.core != CoreId(0)) {
            if let Some(moved) = seat.exchange(CoreId(0)) {
                *seat = moved;
                assert!(seat.exchange(CoreId(3)).is_none());
            }
        }
        assert_eq!([0, 1, 2, 3].map(|core| seating.taken(core)), [4, 1, 1, 2]);
    }
}
