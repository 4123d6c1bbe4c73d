//! The group coordinators of a core: their requests, their long jobs and their metrics.
//!
//! Kafka's `GroupCoordinatorService` (KIP-848).

use std::rc::Rc;

use super::context::CoordinatorContext;
use super::runtime::{CoordinatorRequest, TaskRunner, now};
use super::{Coordinated, Coordinators};
use crate::coordinator::group::{BackgroundTask, GroupCoordinator};
use crate::coordinator::{Operation, StateMachine};
use crate::metrics::{GroupCounts, PartitionLag};
use crate::runtime::LocalFuture;
use crate::shard::cluster::{ClusterClock, ClusterServices};
use crate::shard::core::{Ask, Core, Handler, ReplyTo, Stopped};

pub type GroupRequest = CoordinatorRequest<GroupCoordinator>;

/// Asks a core for up to this many of its groups' committed offsets, and for how many more there are.
pub struct ListCommits(pub usize);

impl Ask for ListCommits {
    type Reply = (Vec<PartitionLag>, usize);
}

impl Handler<ListCommits> for Coordinators {
    fn handle(self: &Rc<Self>, ListCommits(limit): ListCommits, reply: ReplyTo<ListCommits>) {
        let coordinators = self.clone();
        self.core.spawn_background(async move {
            let mut commits = Vec::new();
            let mut total = 0;
            let list = |context: Rc<CoordinatorContext<GroupCoordinator>>| {
                context
                    .with_coordinator(|coordinator| total += coordinator.list_commits(&mut commits, limit));
            };
            coordinators.core.for_each(coordinators.groups.contexts(), list).await;
            let omitted = total - commits.len();
            reply.send((commits, omitted));
        });
    }
}

impl Coordinators {
    /// Asks a group's coordinator, if it is on this broker. The request is sent at the call.
    pub fn ask_group<O: Operation<StateMachine = GroupCoordinator>>(
        &self,
        group_id: &str,
        operation: O,
    ) -> impl Future<Output = Result<Coordinated<O::Output>, Stopped>> + use<O> {
        let partition = GroupCoordinator::partition_of(&self.core.borrow_image(), group_id);
        self.groups.ask(partition, operation)
    }

    pub fn count_groups(&self) -> GroupCounts {
        let mut counts = GroupCounts::default();
        for context in self.groups.contexts() {
            context.with_coordinator(|coordinator| counts.add(coordinator.states()));
        }
        counts
    }
}

/// Runs assignors and regular expressions off the core.
pub(super) struct GroupTasks {
    core: Rc<Core>,
    clock: Rc<ClusterClock>,
}

impl GroupTasks {
    pub fn new(core: &Rc<Core>, cluster: &ClusterServices) -> Self {
        Self { core: core.clone(), clock: cluster.clock.clone() }
    }
}

impl TaskRunner<GroupCoordinator> for GroupTasks {
    /// One job at a time, so that a coordinator takes at most one helper thread.
    fn run(self: Rc<Self>, context: Rc<CoordinatorContext<GroupCoordinator>>) -> LocalFuture<()> {
        Box::pin(async move {
            let Self { core, clock } = &*self;
            loop {
                match context.next_task().await {
                    BackgroundTask::Run(job) => {
                        let finished = core.runtime.offload(job.work(), move || job.run()).await;
                        context
                            .with_coordinator(|coordinator| coordinator.finish(now(core, clock), finished));
                    }
                    BackgroundTask::RecordRebalance(protocol, duration) => {
                        core.metrics.record_rebalance(protocol, duration)
                    }
                }
            }
        })
    }
}
