//! The driver's queue of jobs, and the replies that wait for a commit. Kafka's `KafkaEventQueue` and
//! `DeferredEventQueue`.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use super::RaftManager;
use super::driver::QuorumDriver;
use crate::controller::{ApiError, Command, IndexAndTerm};
use crate::runtime::Signal;
use crate::shard::core::{Ask, FIRST_CORE, Handler, ReplyTo, Responder};

/// A command, a peer's messages, or news from the disk or the network.
type DriverJob = Box<dyn FnOnce(&mut QuorumDriver)>;

/// A reply that may be sent once the log has been committed up to `awaited`, in the same term.
pub(super) struct DeferredReply {
    pub awaited: IndexAndTerm,
    /// For the commit latency. `None` if all was committed already.
    pub deferred_at: Option<Instant>,
    pub complete: Box<dyn FnOnce(Result<(), ApiError>)>,
}

/// It needs no bound, since the driver waits for nothing else.
#[derive(Default)]
pub(super) struct Inbox {
    jobs: RefCell<Vec<DriverJob>>,
    arrived: Signal,
}

impl Inbox {
    pub fn push(&self, job: impl FnOnce(&mut QuorumDriver) + 'static) {
        self.jobs.borrow_mut().push(Box::new(job));
        self.arrived.raise();
    }

    pub async fn take(&self) -> Vec<DriverJob> {
        self.arrived.wait().await;
        self.jobs.take()
    }
}

impl RaftManager {
    /// Runs `job` in the controller's task, from the first core. `None` on a node without that role.
    pub(super) async fn with_driver<T: 'static>(
        &self,
        job: impl FnOnce(&mut QuorumDriver) -> T + 'static,
    ) -> Option<T> {
        if !self.core.config.roles.controller {
            return None;
        }
        let (responder, output) = Responder::new();
        self.inbox.push(|driver| responder.send(job(driver)));
        output.await.ok()
    }
}

impl<C: Command<Reply: Send> + Send + 'static> Ask for C {
    type Reply = Result<C::Reply, ApiError>;
}

impl<C: Command<Reply: Send> + Send + 'static> Handler<C> for RaftManager {
    fn handle(self: &Rc<Self>, message: C, responder: ReplyTo<C>) {
        if !self.core.config.roles.controller {
            return responder.send(Err(ApiError::not_controller()));
        }
        debug_assert_eq!(self.core.id, FIRST_CORE, "only the first core has a driver");
        self.inbox.push(|driver| match driver.execute(message) {
            Ok((reply, awaited)) => {
                let complete = Box::new(|outcome: Result<(), _>| responder.send(outcome.map(|()| reply)));
                let deferred_at =
                    (!driver.controller.has_committed(awaited)).then(|| driver.raft.core.runtime.now());
                driver.deferred.push(DeferredReply { awaited, deferred_at, complete });
            }
            Err(refusal) => responder.send(Err(refusal)),
        });
    }
}
