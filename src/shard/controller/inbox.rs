//! Commands on their way to the controller's task, and replies that wait for a commit.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Poll, Waker};

use futures_lite::future::poll_fn;

use crate::controller::{Command, Controller, Refusal};
use crate::quorum::Index;
use crate::shard::{Ask, Responder, Shard};

/// Executes one command, of whatever type. It returns nothing if it has already been answered.
type Job = Box<dyn FnOnce(&mut Controller) -> Option<Parked>>;

/// A reply that holds only if the log commits up to `index`.
pub(super) struct Parked {
    pub index: Index,
    pub settle: Box<dyn FnOnce(Result<(), Refusal>)>,
}

/// Raft takes no proposals while it waits for the disk. Those that gather here meanwhile share a sync.
#[derive(Default)]
pub(super) struct Inbox {
    jobs: RefCell<Vec<Job>>,
    waker: Cell<Option<Waker>>,
}

impl Inbox {
    fn push(&self, job: Job) {
        self.jobs.borrow_mut().push(job);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    /// Waits for at least one job.
    pub async fn take(&self) -> Vec<Job> {
        poll_fn(|cx| {
            let jobs = self.jobs.take();
            if jobs.is_empty() {
                self.waker.set(Some(cx.waker().clone()));
                return Poll::Pending;
            }
            Poll::Ready(jobs)
        })
        .await
    }
}

impl<C: Command<Reply: Send> + Send + 'static> Ask for C {
    type Reply = Result<C::Reply, Refusal>;

    fn handle(self, shard: &Rc<Shard>, responder: Responder<Self::Reply>) {
        shard.controller.inbox.push(Box::new(|controller| match controller.execute(self) {
            Ok((reply, index)) => {
                Some(Parked { index, settle: Box::new(|outcome| responder.send(outcome.map(|()| reply))) })
            }
            Err(refusal) => {
                responder.send(Err(refusal));
                None
            }
        }));
    }
}
