//! New connections, on their way from the core that accepted them to the one that will serve them.
//!
//! In Kafka, an `Acceptor` hands them to a `Processor`.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use super::core::{Ask, Events, Handler, ReplyTo};
use crate::runtime::{Accepted, CoreId};

/// Hands a connection to the core that is to serve it.
pub struct NewConnection {
    pub accepted: Accepted,
    /// An index into the configured listeners.
    pub listener: usize,
    /// `None` for a connection between nodes, whose core is not for the acceptor to choose.
    pub slot: Option<CoreSlot>,
    pub permits: ConnectionPermits,
    /// Whether it is a follower's, and has moved here at the follower's request.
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
    /// `None` once the connection has moved. It moves only once, even if its client turns to other partitions.
    counts: Option<ConnectionCounts>,
}

impl ConnectionCounts {
    pub fn new(cores: usize) -> Self {
        Self((0..cores).map(|_| Arc::new(())).collect())
    }

    /// A slot at the core with the fewest connections, among those that are not stuck.
    pub fn take(&self, is_stuck: impl Fn(CoreId) -> bool) -> CoreSlot {
        let core =
            (0..self.0.len()).min_by_key(|&core| (is_stuck(CoreId(core)), self.count(core))).unwrap_or(0);
        CoreSlot { core: CoreId(core), _held: self.0[core].clone(), counts: Some(self.clone()) }
    }

    fn count(&self, core: usize) -> usize {
        Arc::strong_count(&self.0[core]) - 1
    }
}

impl CoreSlot {
    /// A slot at `core` instead, unless that would give it more than twice its share.
    pub fn exchange(&self, core: CoreId) -> Option<Self> {
        let counts = self.counts.as_ref()?;
        let cores = counts.0.len();
        let share = (0..cores).map(|core| counts.count(core)).sum::<usize>().div_ceil(cores);
        (counts.count(core.0) < 2 * share).then(|| Self {
            core,
            _held: counts.0[core.0].clone(),
            counts: None,
        })
    }
}

/// A connection's reference to each limit that it counts toward, such as `max.connections.per.ip`. It keeps them
/// on any core until it closes.
pub type ConnectionPermits = Box<[Arc<()>]>;

/// The connections that have been handed to this core, until the server takes them.
#[derive(Default)]
pub struct Connections {
    arrivals: Events<NewConnection>,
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
    /// A number that no other connection of this core has had.
    pub fn next_id(&self) -> u64 {
        self.next_id.replace(self.next_id.get() + 1)
    }

    pub async fn next(&self) -> NewConnection {
        self.arrivals.next().await
    }
}

#[cfg(test)]
mod tests {
    use futures_lite::future::{poll_fn, poll_once};

    use super::*;
    use crate::shard::core::testing::TestCore;

    #[test]
    fn connections_wait_for_the_server_in_the_order_that_they_were_handed_over() {
        let test = TestCore::new(&[]);
        let runtime = &test.core.runtime;
        let socket = runtime.listen(([0, 0, 0, 0], 9092).into(), Default::default()).unwrap();
        let connections = Rc::new(Connections::default());
        test.sim.block_on(async {
            for listener in [2, 0, 1] {
                let _client = runtime.connect("node", 9092).await.unwrap();
                let accepted = poll_fn(|cx| socket.poll_accept(cx)).await.unwrap();
                let connection =
                    NewConnection { accepted, listener, slot: None, permits: [].into(), is_follower: false };
                connections.handle(connection, ReplyTo::<NewConnection>::new().0);
            }
        });
        let next =
            |()| test.sim.block_on(poll_once(connections.next())).map(|connection| connection.listener);
        assert_eq!([(); 4].map(next), [Some(2), Some(0), Some(1), None]);
    }

    #[test]
    fn a_connection_goes_to_the_least_loaded_core_that_is_not_stuck() {
        let counts = ConnectionCounts::new(3);
        let take = || counts.take(|core| core == CoreId(0));
        let mut slots = Vec::from([(); 4].map(|()| take()));
        assert_eq!(slots.iter().map(|slot| slot.core.0).collect::<Vec<_>>(), [1, 2, 1, 2]);
        slots.pop();
        assert_eq!(take().core, CoreId(2));
    }

    #[test]
    fn a_core_takes_up_to_twice_its_share_and_a_connection_moves_once() {
        let counts = ConnectionCounts::new(4);
        let mut slots: Vec<_> = (0..8).map(|_| counts.take(|_| false)).collect();
        for slot in slots.iter_mut().filter(|slot| slot.core != CoreId(0)) {
            if let Some(moved) = slot.exchange(CoreId(0)) {
                *slot = moved;
                assert!(slot.exchange(CoreId(3)).is_none());
            }
        }
        assert_eq!([0, 1, 2, 3].map(|core| counts.count(core)), [4, 1, 1, 2]);
    }
}
