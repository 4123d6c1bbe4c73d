//! New connections, on their way from the core that accepted them to the one that will serve them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::{Ask, Responder, Shard};
use crate::runtime::{Accepted, Signal};

pub struct Arrival {
    pub accepted: Accepted,
    /// Its place among the configured listeners.
    pub listener: usize,
    /// Held while the connection lives. The acceptor counts the holders to find the least busy core.
    pub seat: Arc<()>,
    pub pass: Pass,
    /// A follower has asked for this core.
    pub is_follower: bool,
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
