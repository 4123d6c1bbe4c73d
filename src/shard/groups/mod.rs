//! Runs a group coordinator for each partition of `__consumer_offsets` that this core leads.

mod driver;
mod errands;
mod seat;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use self::seat::Seat;
use super::{Ask, Responder, Shard, Stopped};
use crate::group::{self, Answer, Cluster, Command, Now, Operation};
use crate::metadata::{OFFSETS_TOPIC, PartitionId};
use crate::wire::ErrorCode;

/// An error means that no coordinator took the request, or that it could not finish it.
pub type Coordinated<T> = Result<T, ErrorCode>;

#[derive(Default)]
pub struct Groups {
    seats: RefCell<BTreeMap<PartitionId, Rc<Seat>>>,
}

/// A request for the coordinator of one offsets partition.
pub struct Coordinate {
    partition: PartitionId,
    command: Command,
}

impl Ask for Coordinate {
    type Reply = Coordinated<Answer>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        match shard.groups.seats.borrow().get(&self.partition) {
            Some(seat) => seat.submit(now(shard), self.command, reply),
            None => reply.send(Err(ErrorCode::NotCoordinator)),
        }
    }
}

impl Shard {
    /// Asks a group's coordinator, on whichever core it is. As with `ask`, the request is sent at the call.
    pub fn ask_group<O: Operation>(
        self: &Rc<Self>,
        group_id: &str,
        operation: O,
    ) -> impl Future<Output = Result<Coordinated<O::Output>, Stopped>> + use<O> {
        self.ask_coordinator(group::partition_of(&self.image(), group_id), operation)
    }

    /// Asks each of this broker's coordinators, and leaves out those that have just moved away.
    pub async fn ask_coordinators<O: Operation + Clone>(
        self: &Rc<Self>,
        operation: O,
    ) -> Result<Coordinated<Vec<O::Output>>, Stopped> {
        let led = self.led_offsets_partitions();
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

    /// Starts, stops and informs coordinators to match the image. Their partitions must be reconciled first.
    pub(super) fn reconcile_groups(self: &Rc<Self>) {
        let mut led = self.led_offsets_partitions();
        led.retain(|&id, _| self.owner(id) == Some(self.core()));
        let mut seats = self.groups.seats.borrow_mut();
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

    fn ask_coordinator<O: Operation>(
        self: &Rc<Self>,
        partition: Option<PartitionId>,
        operation: O,
    ) -> impl Future<Output = Result<Coordinated<O::Output>, Stopped>> + use<O> {
        let asked = partition.and_then(|partition| {
            Some(self.ask(self.owner(partition)?, Coordinate { partition, command: operation.into() }))
        });
        async move {
            let Some(asked) = asked else { return Ok(Err(ErrorCode::NotCoordinator)) };
            Ok(asked.await?.and_then(|answer| O::output(answer).ok_or(ErrorCode::UnknownServerError)))
        }
    }

    /// With their leader epochs.
    fn led_offsets_partitions(&self) -> BTreeMap<PartitionId, i32> {
        let image = self.image();
        let partitions = image.topic(OFFSETS_TOPIC).into_iter().flat_map(|topic| topic.iter());
        let led = partitions.filter(|(_, partition)| partition.leader == self.config.node_id);
        led.map(|(id, partition)| (id, partition.leader_epoch)).collect()
    }
}

fn now(shard: &Shard) -> Now {
    Now { instant: shard.runtime.now(), unix_ms: shard.runtime.unix_ms() }
}

fn cluster(shard: &Shard, seat: &Seat) -> Cluster {
    let max_batch_bytes = shard.hosted(seat.partition).map_or(0, |log| log.borrow().config.max_message_bytes);
    Cluster { image: shard.image(), max_batch_bytes }
}
