//! Whatever is on its way to the controller's task, and replies that wait for a commit.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use super::driver::Driver;
use crate::controller::{ApiError, Command, IndexAndTerm};
use crate::runtime::Signal;
use crate::shard::{Ask, Responder, Shard};

/// A command, a peer's messages, or news from the disk or the network.
type Job = Box<dyn FnOnce(&mut Driver)>;

/// A reply that holds only if its receipt is honoured.
pub(super) struct Parked {
    pub receipt: IndexAndTerm,
    /// `None` if it has nothing to wait for.
    pub since: Option<Instant>,
    pub settle: Box<dyn FnOnce(Result<(), ApiError>)>,
}

/// The task never waits for anything else, so nothing gathers here.
#[derive(Default)]
pub(super) struct Inbox {
    jobs: RefCell<Vec<Job>>,
    arrived: Signal,
}

impl Inbox {
    pub fn push(&self, job: impl FnOnce(&mut Driver) + 'static) {
        self.jobs.borrow_mut().push(Box::new(job));
        self.arrived.raise();
    }

    pub async fn take(&self) -> Vec<Job> {
        self.arrived.wait().await;
        self.jobs.take()
    }
}

impl Shard {
    /// Runs `job` in the controller's task, from the first core. `None` on a node without that role.
    pub(super) async fn drive<T: 'static>(&self, job: impl FnOnce(&mut Driver) -> T + 'static) -> Option<T> {
        if !self.config.roles.controller {
            return None;
        }
        let (responder, output) = Responder::new();
        self.controller.inbox.push(|driver| responder.send(job(driver)));
        output.await.ok()
    }
}

impl<C: Command<Reply: Send> + Send + 'static> Ask for C {
    type Reply = Result<C::Reply, ApiError>;

    fn handle(self, shard: &Rc<Shard>, responder: Responder<Self::Reply>) {
        if !shard.config.roles.controller {
            return responder.send(Err(ApiError::not_controller()));
        }
        shard.controller.inbox.push(|driver| match driver.execute(self) {
            Ok((reply, receipt)) => {
                let settle = Box::new(|outcome: Result<(), _>| responder.send(outcome.map(|()| reply)));
                let since = (!driver.controller.has_committed(receipt)).then(|| driver.shard.runtime.now());
                driver.parked.push(Parked { receipt, since, settle });
            }
            Err(refusal) => responder.send(Err(refusal)),
        });
    }
}
