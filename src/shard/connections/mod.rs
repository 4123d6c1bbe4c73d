//! Which core serves which connection, and the connections that are on their way to this one.
//!
//! A new connection goes to the core that has the fewest, as Kafka's `Acceptor` hands it to a `Processor`. From there
//! it follows its partitions, as far as the cores' loads allow.

mod affinity;
mod departures;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

pub use self::affinity::CoreAffinity;

use self::departures::Departures;
use super::core::{Ask, Core, Events, Handler, ReplyTo};
use super::health::Health;
use crate::runtime::{Accepted, CoreId};

/// Hands a connection to the core that is to serve it.
pub struct NewConnection {
    pub accepted: Accepted,
    /// An index into the configured listeners.
    pub listener: usize,
    /// `None` on a controller's listener, whose connections stay on the first core.
    pub slot: Option<CoreSlot>,
    pub permits: ConnectionPermits,
    /// Whether it is a follower's, and has said so with JoinCore.
    pub is_follower: bool,
}

/// How many connections each core has. Each [`CoreSlot`] holds a reference, so closing one needs no message.
#[derive(Debug, Clone)]
pub struct ConnectionCounts(Arc<[Arc<()>]>);

/// Held while a connection is on a core.
#[derive(Debug)]
pub struct CoreSlot {
    pub core: CoreId,
    _held: Arc<()>,
    counts: ConnectionCounts,
}

impl ConnectionCounts {
    pub fn new(cores: usize) -> Self {
        Self((0..cores).map(|_| Arc::new(())).collect())
    }

    /// A slot at the core with the fewest connections, among those that are not stuck.
    pub fn take(&self, is_stuck: impl Fn(CoreId) -> bool) -> CoreSlot {
        let core =
            (0..self.0.len()).min_by_key(|&core| (is_stuck(CoreId(core)), self.count(core))).unwrap_or(0);
        CoreSlot { core: CoreId(core), _held: self.0[core].clone(), counts: self.clone() }
    }

    fn count(&self, core: usize) -> usize {
        Arc::strong_count(&self.0[core]) - 1
    }
}

impl CoreSlot {
    pub fn move_to(&mut self, core: CoreId) {
        (self.core, self._held) = (core, self.counts.0[core.0].clone());
    }
}

/// A connection's reference to each limit that it counts toward, such as `max.connections.per.ip`. It keeps them
/// on any core until it closes.
pub type ConnectionPermits = Box<[Arc<()>]>;

pub struct Connections {
    core: Rc<Core>,
    health: Rc<Health>,
    /// Those that have been handed to this core, until the server takes them.
    arrivals: Events<NewConnection>,
    departures: RefCell<Departures>,
    next_id: Cell<u64>,
}

impl Ask for NewConnection {
    type Reply = ();
}

impl Handler<NewConnection> for Connections {
    fn handle(self: &Rc<Self>, message: NewConnection, _: ReplyTo<NewConnection>) {
        self.arrivals.push(message);
    }
}

impl Connections {
    pub fn new(core: &Rc<Core>, health: &Rc<Health>) -> Rc<Self> {
        Rc::new(Self {
            core: core.clone(),
            health: health.clone(),
            arrivals: Events::default(),
            departures: RefCell::new(Departures::new(core.id, core.cores().len(), core.runtime.now())),
            next_id: Cell::default(),
        })
    }

    /// The core that one of this core's connections is to move to now, if any.
    pub fn next_core(&self, affinity: &mut CoreAffinity, now: Instant) -> Option<CoreId> {
        if !affinity.take_traffic() {
            return None;
        }
        #[cfg(test)]
        if let Some(core) = crate::runtime::sim::stray_core(&*self.core.runtime, self.core.cores().len()) {
            return Some(core).filter(|&core| !self.health.is_stuck(core));
        }
        if !affinity.is_due(self.core.id, now) {
            return None;
        }
        let loads = |core| (!self.health.is_stuck(core)).then(|| self.core.load(core).busy);
        self.departures.borrow_mut().review(affinity, &loads, now)
    }

    /// A number that no other connection of this core has had.
    pub fn next_id(&self) -> u64 {
        self.next_id.replace(self.next_id.get() + 1)
    }

    pub async fn next(&self) -> NewConnection {
        self.arrivals.next().await
    }
}
