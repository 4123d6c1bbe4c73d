//! Where requests meet one partition's coordinator, or wait for it to load. Kafka's `CoordinatorContext`.

use std::cell::RefCell;
use std::mem;
use std::task::{Poll, Waker};
use std::time::Instant;

use futures_lite::future::poll_fn;
use slab::Slab;

use super::Coordinated;
use crate::coordinator::{Now, RequestId, StateMachine};
use crate::metadata::PartitionId;
use crate::shard::core::Responder;
use crate::wire::ErrorCode;
use crate::wire::batch::Batch;

pub(super) struct CoordinatorContext<M: StateMachine> {
    pub partition: PartitionId,
    pub leader_epoch: i32,
    inner: RefCell<Inner<M>>,
}

struct Inner<M: StateMachine> {
    state: CoordinatorState<M>,
    /// Who waits for each request.
    responders: Slab<Responder<Coordinated<M::Answer>>>,
    /// The task that loads, writes and keeps time for this context.
    driver: Option<Waker>,
    /// When the driver will wake by itself.
    timer: Option<Instant>,
}

enum CoordinatorState<M: StateMachine> {
    /// Holds the requests that wait for the load.
    Loading(Vec<(RequestId, M::Command)>),
    Active(Box<M>),
    Failed(ErrorCode),
    Closed,
}

impl<M: StateMachine> CoordinatorContext<M> {
    pub fn new(partition: PartitionId, leader_epoch: i32) -> Self {
        let inner = Inner {
            state: CoordinatorState::Loading(Vec::new()),
            responders: Slab::new(),
            driver: None,
            timer: None,
        };
        Self { partition, leader_epoch, inner: RefCell::new(inner) }
    }

    pub fn submit(&self, now: Now, command: M::Command, reply: Responder<Coordinated<M::Answer>>) {
        let inner = &mut *self.inner.borrow_mut();
        match &mut inner.state {
            CoordinatorState::Loading(held) => {
                held.push((RequestId(inner.responders.insert(reply)), command))
            }
            CoordinatorState::Active(coordinator) => {
                coordinator.handle(now, RequestId(inner.responders.insert(reply)), command)
            }
            CoordinatorState::Failed(error) => reply.send(Err(*error)),
            CoordinatorState::Closed => reply.send(Err(ErrorCode::NotCoordinator)),
        }
        inner.send_answers();
    }

    /// Does nothing unless a coordinator is active.
    pub fn with_coordinator(&self, step: impl FnOnce(&mut M)) {
        let mut inner = self.inner.borrow_mut();
        if let Some(coordinator) = inner.coordinator() {
            step(coordinator);
        }
        inner.send_answers();
    }

    /// Hands the coordinator the requests that were held for it.
    pub fn activate(&self, now: Now, mut coordinator: M) {
        let mut inner = self.inner.borrow_mut();
        if let CoordinatorState::Loading(held) = &mut inner.state {
            held.drain(..).for_each(|(request, command)| coordinator.handle(now, request, command));
        }
        inner.state = CoordinatorState::Active(Box::new(coordinator));
        inner.send_answers();
    }

    /// Drops the coordinator and fails all that waits. Later requests are held for the next one.
    pub fn unload(&self, error: ErrorCode) {
        self.inner.borrow_mut().fail_all(error, CoordinatorState::Loading(Vec::new()));
    }

    /// Like [`Self::unload`], but later requests fail too, until a coordinator is activated.
    pub fn fail(&self, error: ErrorCode) {
        self.inner.borrow_mut().fail_all(error, CoordinatorState::Failed(error));
    }

    /// Ends the context for good, because this broker no longer leads the partition in its epoch.
    pub fn resign(&self) {
        let mut inner = self.inner.borrow_mut();
        inner.fail_all(ErrorCode::NotCoordinator, CoordinatorState::Closed);
        inner.wake_driver();
    }

    pub async fn resigned(&self) {
        self.until(|inner| matches!(inner.state, CoordinatorState::Closed).then_some(())).await
    }

    pub async fn next_batch(&self) -> Batch {
        self.until(|inner| inner.coordinator()?.take_batch()).await
    }

    pub async fn next_task(&self) -> M::BackgroundTask {
        self.until(|inner| inner.coordinator()?.take_task()).await
    }

    /// Returns the coordinator's deadline, and records that the driver will wake by then.
    pub fn set_timer(&self) -> Option<Instant> {
        let mut inner = self.inner.borrow_mut();
        inner.timer = inner.coordinator().and_then(|coordinator| coordinator.deadline());
        inner.timer
    }

    /// A deadline that moves later, as with every heartbeat, costs nothing until the timer goes off.
    pub async fn deadline_moved_earlier(&self) {
        self.until(|inner| inner.deadline_moved_earlier().then_some(())).await
    }

    async fn until<T>(&self, mut ready: impl FnMut(&mut Inner<M>) -> Option<T>) -> T {
        poll_fn(|cx| {
            let mut inner = self.inner.borrow_mut();
            inner.driver.get_or_insert_with(|| cx.waker().clone());
            ready(&mut inner).map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl<M: StateMachine> Inner<M> {
    fn coordinator(&mut self) -> Option<&mut M> {
        if let CoordinatorState::Active(coordinator) = &mut self.state { Some(coordinator) } else { None }
    }

    fn deadline_moved_earlier(&mut self) -> bool {
        let deadline = self.coordinator().and_then(|coordinator| coordinator.deadline());
        deadline.is_some_and(|deadline| self.timer.is_none_or(|timer| deadline < timer))
    }

    /// Sends the answers that are ready, and leaves the rest to the driver.
    fn send_answers(&mut self) {
        let CoordinatorState::Active(coordinator) = &mut self.state else { return };
        for (RequestId(request), answer) in coordinator.output().take_answers() {
            self.responders.remove(request).send(Ok(answer));
        }
        if coordinator.has_batch() || coordinator.has_task() || self.deadline_moved_earlier() {
            self.wake_driver();
        }
    }

    fn fail_all(&mut self, error: ErrorCode, next: CoordinatorState<M>) {
        self.state = next;
        mem::take(&mut self.responders).drain().for_each(|responder| responder.send(Err(error)));
    }

    fn wake_driver(&mut self) {
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }
}
