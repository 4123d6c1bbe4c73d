//! A coordinator's place on its core: where requests meet it, or wait for it to load.

use std::cell::RefCell;
use std::mem;
use std::task::{Poll, Waker};
use std::time::Instant;

use futures_lite::future::poll_fn;
use slab::Slab;

use super::Coordinated;
use crate::coordinator::{Now, RequestId, StateMachine};
use crate::metadata::PartitionId;
use crate::shard::Responder;
use crate::wire::ErrorCode;
use crate::wire::batch::Batch;

pub struct Seat<M: StateMachine> {
    pub partition: PartitionId,
    pub leader_epoch: i32,
    inner: RefCell<Inner<M>>,
}

struct Inner<M: StateMachine> {
    state: State<M>,
    /// Who waits for each ticket.
    askers: Slab<Responder<Coordinated<M::Answer>>>,
    /// The task that loads, writes and keeps time for this seat.
    driver: Option<Waker>,
    /// When the driver will wake by itself.
    alarm: Option<Instant>,
}

enum State<M: StateMachine> {
    /// A coordinator is expected shortly.
    Holding(Vec<(RequestId, M::Command)>),
    Serving(Box<M>),
    Refusing(ErrorCode),
    Resigned,
}

impl<M: StateMachine> Seat<M> {
    pub fn new(partition: PartitionId, leader_epoch: i32) -> Self {
        let inner =
            Inner { state: State::Holding(Vec::new()), askers: Slab::new(), driver: None, alarm: None };
        Self { partition, leader_epoch, inner: RefCell::new(inner) }
    }

    pub fn submit(&self, now: Now, command: M::Command, reply: Responder<Coordinated<M::Answer>>) {
        let inner = &mut *self.inner.borrow_mut();
        match &mut inner.state {
            State::Holding(held) => held.push((RequestId(inner.askers.insert(reply)), command)),
            State::Serving(coordinator) => {
                coordinator.handle(now, RequestId(inner.askers.insert(reply)), command)
            }
            State::Refusing(error) => reply.send(Err(*error)),
            State::Resigned => reply.send(Err(ErrorCode::NotCoordinator)),
        }
        inner.settle();
    }

    /// Does nothing unless a coordinator is serving.
    pub fn with_coordinator(&self, step: impl FnOnce(&mut M)) {
        let mut inner = self.inner.borrow_mut();
        if let Some(coordinator) = inner.coordinator() {
            step(coordinator);
        }
        inner.settle();
    }

    /// Hands the coordinator the requests that were held for it.
    pub fn serve(&self, now: Now, mut coordinator: M) {
        let mut inner = self.inner.borrow_mut();
        if let State::Holding(held) = &mut inner.state {
            held.drain(..).for_each(|(ticket, command)| coordinator.handle(now, ticket, command));
        }
        inner.state = State::Serving(Box::new(coordinator));
        inner.settle();
    }

    /// Drops the coordinator and fails all that waits. Later requests are held for the next one.
    pub fn vacate(&self, error: ErrorCode) {
        self.inner.borrow_mut().fail_all(error, State::Holding(Vec::new()));
    }

    /// Like `vacate`, and later requests fail too.
    pub fn refuse(&self, error: ErrorCode) {
        self.inner.borrow_mut().fail_all(error, State::Refusing(error));
    }

    pub fn resign(&self) {
        let mut inner = self.inner.borrow_mut();
        inner.fail_all(ErrorCode::NotCoordinator, State::Resigned);
        inner.wake_driver();
    }

    pub async fn resigned(&self) {
        self.until(|inner| matches!(inner.state, State::Resigned).then_some(())).await
    }

    pub async fn next_batch(&self) -> Batch {
        self.until(|inner| inner.coordinator()?.take_batch()).await
    }

    pub async fn next_errand(&self) -> M::BackgroundTask {
        self.until(|inner| inner.coordinator()?.take_task()).await
    }

    /// The coordinator's deadline, which the driver undertakes to wake for.
    pub fn set_alarm(&self) -> Option<Instant> {
        let mut inner = self.inner.borrow_mut();
        inner.alarm = inner.coordinator().and_then(|coordinator| coordinator.deadline());
        inner.alarm
    }

    /// A deadline that moves later, as with every heartbeat, costs nothing until the alarm goes off.
    pub async fn alarm_is_late(&self) {
        self.until(|inner| inner.alarm_is_late().then_some(())).await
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
        if let State::Serving(coordinator) = &mut self.state { Some(coordinator) } else { None }
    }

    fn alarm_is_late(&mut self) -> bool {
        let deadline = self.coordinator().and_then(|coordinator| coordinator.deadline());
        deadline.is_some_and(|deadline| self.alarm.is_none_or(|alarm| deadline < alarm))
    }

    /// Sends the answers that are ready, and leaves the rest to the driver.
    fn settle(&mut self) {
        let State::Serving(coordinator) = &mut self.state else { return };
        for (RequestId(ticket), answer) in coordinator.output().take_answers() {
            self.askers.remove(ticket).send(Ok(answer));
        }
        if coordinator.has_batch() || coordinator.has_task() || self.alarm_is_late() {
            self.wake_driver();
        }
    }

    fn fail_all(&mut self, error: ErrorCode, next: State<M>) {
        self.state = next;
        mem::take(&mut self.askers).drain().for_each(|asker| asker.send(Err(error)));
    }

    fn wake_driver(&mut self) {
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }
}
