//! Whatever is on its way to the controller's task, and replies that wait for a commit.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use super::RaftManager;
use super::driver::QuorumDriver;
use crate::controller::{ApiError, Command, IndexAndTerm};
use crate::runtime::Signal;
use crate::shard::core::{Ask, Handler, ReplyTo, Responder};

/// A command, a peer's messages, or news from the disk or the network.
type Job = Box<dyn FnOnce(&mut QuorumDriver)>;

/// A reply that holds only if its receipt is honoured.
pub(super) struct DeferredReply {
    pub receipt: IndexAndTerm,
    /// `None` if it has nothing to wait for.
    pub since: Option<Instant>,
    pub complete: Box<dyn FnOnce(Result<(), ApiError>)>,
}

/// The task never waits for anything else, so nothing gathers here.
#[derive(Default)]
pub(super) struct Inbox {
    jobs: RefCell<Vec<Job>>,
    arrived: Signal,
}

impl Inbox {
    pub fn push(&self, job: impl FnOnce(&mut QuorumDriver) + 'static) {
        self.jobs.borrow_mut().push(Box::new(job));
        self.arrived.raise();
    }

    pub async fn take(&self) -> Vec<Job> {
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
        self.inbox.push(|driver| match driver.execute(message) {
            Ok((reply, receipt)) => {
                let complete = Box::new(|outcome: Result<(), _>| responder.send(outcome.map(|()| reply)));
                let since =
                    (!driver.controller.has_committed(receipt)).then(|| driver.raft.core.runtime.now());
                driver.deferred.push(DeferredReply { receipt, since, complete });
            }
            Err(refusal) => responder.send(Err(refusal)),
        });
    }
}
