//! Sends one core's small requests to other brokers. Items that find every connection busy share the next request.
//!
//! Kafka's `InterBrokerSendThread`, which carries transaction markers and verifications.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::peers::Peers;
use crate::client::Connection;
use crate::metadata::BrokerId;
use crate::shard::core::{Core, Responder};
use crate::wire::Request;

/// A response can be slow, as when a partition lacks replicas. With several connections it delays few others.
const CONNECTIONS_PER_BROKER: usize = 8;
const ITEMS_PER_REQUEST: usize = 256;

/// One item of a request between brokers. The response has the results in the same order.
pub trait RequestItem: Sized + 'static {
    type Request: Request;
    type Result;

    fn into_request(items: Vec<Self>) -> Self::Request;
    fn results(response: <Self::Request as Request>::Response) -> Vec<Self::Result>;
}

pub struct InterBrokerSender<T: RequestItem> {
    core: Rc<Core>,
    peers: Rc<Peers>,
    queues: RefCell<BTreeMap<BrokerId, Rc<BrokerQueue<T>>>>,
}

/// What is on its way to one broker.
struct BrokerQueue<T: RequestItem> {
    core: Rc<Core>,
    peers: Rc<Peers>,
    to: BrokerId,
    waiting: RefCell<Vec<(T, Responder<T::Result>)>>,
    idle: RefCell<Vec<Connection>>,
    /// How many tasks are sending. Each uses one connection.
    tasks: Cell<usize>,
}

impl<T: RequestItem> InterBrokerSender<T> {
    pub fn new(core: Rc<Core>, peers: Rc<Peers>) -> Self {
        Self { core, peers, queues: RefCell::default() }
    }

    /// Sends `item` now. `None` means that it may or may not have arrived.
    pub fn send(&self, to: BrokerId, item: T) -> impl Future<Output = Option<T::Result>> + use<T> {
        let mut queues = self.queues.borrow_mut();
        let queue = queues.entry(to).or_insert_with(|| {
            Rc::new(BrokerQueue {
                core: self.core.clone(),
                peers: self.peers.clone(),
                to,
                waiting: RefCell::default(),
                idle: RefCell::default(),
                tasks: Cell::default(),
            })
        });
        if queue.waiting.borrow().is_empty() && queue.tasks.get() < CONNECTIONS_PER_BROKER {
            queue.tasks.update(|tasks| tasks + 1);
            self.core.spawn(queue.clone().drain());
        }
        let (reply, result) = Responder::new();
        queue.waiting.borrow_mut().push((item, reply));
        async { result.await.ok() }
    }
}

impl<T: RequestItem> BrokerQueue<T> {
    async fn drain(self: Rc<Self>) {
        let runtime = &self.core.runtime;
        while !self.waiting.borrow().is_empty() {
            let count = self.waiting.borrow().len().min(ITEMS_PER_REQUEST);
            let (items, replies): (Vec<_>, Vec<_>) = self.waiting.borrow_mut().drain(..count).unzip();
            let deadline = runtime.now() + 2 * self.core.config.transaction.log.write_timeout;
            match runtime.before(deadline, self.call(items)).await.flatten() {
                Some(results) => {
                    replies.into_iter().zip(results).for_each(|(reply, result)| reply.send(result))
                }
                // The other connections to that broker are probably dead too.
                None => self.idle.borrow_mut().clear(),
            }
        }
        debug_assert!(self.tasks.get() <= CONNECTIONS_PER_BROKER);
        self.tasks.update(|tasks| tasks - 1);
    }

    async fn call(&self, items: Vec<T>) -> Option<Vec<T::Result>> {
        let idle = self.idle.borrow_mut().pop();
        let mut connection = match idle {
            Some(connection) => connection,
            None => self.peers.dial_broker(self.to).await.ok()?,
        };
        let response = connection.call(&T::into_request(items)).await.ok()?;
        self.idle.borrow_mut().push(connection);
        Some(T::results(response))
    }
}
