//! The group coordinators of a core: their requests, their long jobs and their metrics.

use std::rc::Rc;

use futures_lite::future::yield_now;

use super::{Coordinate, Coordinated, Seat, Seated, Seats, now};
use crate::coordinator::group::{BackgroundTask, GroupCoordinator};
use crate::coordinator::{Operation, StateMachine};
use crate::metrics::{GroupCounts, PartitionLag};
use crate::shard::{Shard, Stopped};

pub type CoordinateGroup = Coordinate<GroupCoordinator>;

impl Seated for GroupCoordinator {
    type Message = CoordinateGroup;

    fn seats(shard: &Shard) -> &Seats<Self> {
        &shard.groups
    }

    /// One job at a time, so that a coordinator takes at most one helper thread.
    async fn run_errands(shard: &Rc<Shard>, seat: &Rc<Seat<Self>>) {
        loop {
            match seat.next_errand().await {
                BackgroundTask::Run(job) => {
                    let finished = shard.runtime.offload(job.work(), move || job.run()).await;
                    seat.with_coordinator(|coordinator| coordinator.finish(now(shard), finished));
                }
                BackgroundTask::RecordRebalance(protocol, duration) => {
                    shard.metrics.record_rebalance(protocol, duration)
                }
            }
        }
    }
}

impl Shard {
    /// Asks a group's coordinator, on whichever core it is. As with `ask`, the request is sent at the call.
    pub fn ask_group<O: Operation<StateMachine = GroupCoordinator>>(
        self: &Rc<Self>,
        group_id: &str,
        operation: O,
    ) -> impl Future<Output = Result<Coordinated<O::Output>, Stopped>> + use<O> {
        self.ask_coordinator(GroupCoordinator::partition_of(&self.image(), group_id), operation)
    }

    /// Up to `room` of the commits that this core's coordinators hold, and how many more there are.
    pub(in crate::shard) async fn list_commits(&self, room: usize) -> (Vec<PartitionLag>, usize) {
        let (mut commits, mut total) = (Vec::new(), 0);
        let seats: Vec<_> = self.groups.0.borrow().values().cloned().collect();
        for seat in seats {
            seat.with_coordinator(|coordinator| total += coordinator.list_commits(&mut commits, room));
            yield_now().await;
        }
        let omitted = total - commits.len();
        (commits, omitted)
    }

    pub(in crate::shard) fn count_groups(&self) -> GroupCounts {
        let mut counts = GroupCounts::default();
        for seat in self.groups.0.borrow().values() {
            seat.with_coordinator(|coordinator| counts.add(coordinator.states()));
        }
        counts
    }
}
