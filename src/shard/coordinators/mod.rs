//! Runs a coordinator for each partition of the internal topics that this core leads.

mod driver;
mod groups;
mod seat;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

pub use self::groups::CoordinateGroup;
pub use self::seat::Seat;
use super::messages::Listed;
use super::{Ask, Responder, Shard, Stopped};
use crate::coordinator::{ClusterView, Now, Operation, StateMachine};
use crate::coordinator::{group, transaction};
use crate::metadata::PartitionId;
use crate::wire::ErrorCode;

/// An error means that no coordinator took the request, or that it could not finish it.
pub type Coordinated<T> = Result<T, ErrorCode>;

/// A kind of coordinator that cores run.
pub trait Seated: StateMachine {
    type Message: Listed<Reply = Coordinated<Self::Answer>> + From<Coordinate<Self>>;

    fn seats(shard: &Shard) -> &Seats<Self>;

    /// Never returns, and is dropped with the coordinator.
    async fn run_errands(shard: &Rc<Shard>, seat: &Rc<Seat<Self>>);
}

pub struct Seats<M: StateMachine>(RefCell<BTreeMap<PartitionId, Rc<Seat<M>>>>);

impl<M: StateMachine> Default for Seats<M> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

/// A request for the coordinator of one partition.
pub struct Coordinate<M: StateMachine> {
    partition: PartitionId,
    command: M::Command,
}

impl<M: Seated> Ask for Coordinate<M> {
    type Reply = Coordinated<M::Answer>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        match M::seats(shard).0.borrow().get(&self.partition) {
            Some(seat) => seat.submit(now(shard), self.command, reply),
            None => reply.send(Err(ErrorCode::NotCoordinator)),
        }
    }
}

impl Shard {
    /// Asks each of this broker's coordinators, and leaves out those that have just moved away.
    pub async fn ask_coordinators<O: Operation<StateMachine: Seated> + Clone>(
        self: &Rc<Self>,
        operation: O,
    ) -> Result<Coordinated<Vec<O::Output>>, Stopped> {
        let led = self.led_partitions(O::StateMachine::TOPIC);
        let asked: Vec<_> = led.keys().map(|&id| self.ask_coordinator(Some(id), operation.clone())).collect();
        let mut outputs = Vec::new();
        for answer in asked {
            match answer.await? {
                Ok(output) => outputs.push(output),
                Err(ErrorCode::NotCoordinator) => {}
                Err(error) => return Ok(Err(error)),
            }
        }
        Ok(Ok(outputs))
    }

    pub(super) fn ask_coordinator<O: Operation<StateMachine: Seated>>(
        self: &Rc<Self>,
        partition: Option<PartitionId>,
        operation: O,
    ) -> impl Future<Output = Result<Coordinated<O::Output>, Stopped>> + use<O> {
        let asked = partition.and_then(|partition| {
            let message = <O::StateMachine as Seated>::Message::from(Coordinate {
                partition,
                command: operation.into(),
            });
            Some(self.ask(self.owner(partition)?, message))
        });
        async move {
            let Some(asked) = asked else { return Ok(Err(ErrorCode::NotCoordinator)) };
            Ok(asked.await?.and_then(|answer| O::output(answer).ok_or(ErrorCode::UnknownServerError)))
        }
    }

    /// Starts, stops and informs coordinators to match the image. Their partitions must be reconciled first.
    pub(super) fn reconcile_coordinators(self: &Rc<Self>) {
        self.reconcile_seats::<group::GroupCoordinator>();
        self.reconcile_seats::<transaction::TransactionCoordinator>();
    }

    fn reconcile_seats<M: Seated>(self: &Rc<Self>) {
        let mut led = self.led_partitions(M::TOPIC);
        led.retain(|&id, _| self.owner(id) == Some(self.core()));
        let mut seats = M::seats(self).0.borrow_mut();
        // In a new epoch, another leader may have written to the log.
        for (_, seat) in seats.extract_if(.., |id, seat| led.get(id) != Some(&seat.leader_epoch)) {
            seat.resign();
        }
        for seat in seats.values() {
            seat.with_coordinator(|coordinator| coordinator.set_cluster(now(self), cluster(self, seat)));
        }
        for (partition, leader_epoch) in led {
            seats.entry(partition).or_insert_with(|| {
                let seat = Rc::new(Seat::new(partition, leader_epoch));
                self.spawn(driver::run(self.clone(), seat.clone()));
                seat
            });
        }
    }

    /// With their leader epochs.
    fn led_partitions(&self, topic: &str) -> BTreeMap<PartitionId, i32> {
        let image = self.image();
        let partitions = image.topic(topic).into_iter().flat_map(|topic| topic.iter());
        let led = partitions.filter(|(_, partition)| partition.leader == self.config.node_id);
        led.map(|(id, partition)| (id, partition.leader_epoch)).collect()
    }
}

pub(super) fn now(shard: &Shard) -> Now {
    Now { instant: shard.runtime.now(), unix_ms: shard.cluster_time_ms() }
}

fn cluster<M: StateMachine>(shard: &Shard, seat: &Seat<M>) -> ClusterView {
    let max_batch_bytes = shard.hosted(seat.partition).map_or(0, |log| log.borrow().config.max_message_bytes);
    ClusterView { image: shard.image(), max_batch_bytes, epoch: seat.leader_epoch }
}
