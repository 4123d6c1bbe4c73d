//! One kind of coordinator on one core: a context for each partition that the core leads. Kafka's
//! `CoordinatorRuntime`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::Coordinated;
use super::context::CoordinatorContext;
use super::driver;
use crate::coordinator::{ClusterView, Now, Operation, StateMachine};
use crate::metadata::PartitionId;
use crate::runtime::LocalFuture;
use crate::shard::cluster::{ClusterClock, ClusterServices};
use crate::shard::core::{Ask, Core, Handler, ReplyTo, Sends, Stopped};
use crate::shard::lookups::LogLookups;
use crate::shard::replicas::ReplicaManager;
use crate::wire::ErrorCode;

/// A request for the coordinator of one partition.
pub struct CoordinatorRequest<M: StateMachine> {
    partition: PartitionId,
    command: M::Command,
}

impl<M: StateMachine> Ask for CoordinatorRequest<M> {
    type Reply = Coordinated<M::Answer>;
}

/// Carries out what a kind of coordinator needs done, apart from writing its log.
pub(super) trait TaskRunner<M: StateMachine> {
    /// Never resolves, and is dropped with the coordinator.
    fn run(self: Rc<Self>, context: Rc<CoordinatorContext<M>>) -> LocalFuture<()>;
}

pub struct CoordinatorRuntime<M: StateMachine> {
    pub(super) core: Rc<Core>,
    clock: Rc<ClusterClock>,
    pub(super) replicas: Rc<ReplicaManager>,
    pub(super) lookups: Rc<LogLookups>,
    sender: Rc<dyn Sends<CoordinatorRequest<M>>>,
    pub(super) tasks: Rc<dyn TaskRunner<M>>,
    contexts: RefCell<BTreeMap<PartitionId, Rc<CoordinatorContext<M>>>>,
}

impl<M: StateMachine> Handler<CoordinatorRequest<M>> for CoordinatorRuntime<M> {
    fn handle(self: &Rc<Self>, request: CoordinatorRequest<M>, reply: ReplyTo<CoordinatorRequest<M>>) {
        match self.contexts.borrow().get(&request.partition) {
            Some(context) => context.submit(self.now(), request.command, reply),
            None => reply.send(Err(ErrorCode::NotCoordinator)),
        }
    }
}

impl<M: StateMachine> CoordinatorRuntime<M> {
    pub(super) fn new(
        core: &Rc<Core>,
        cluster: &ClusterServices,
        replicas: &Rc<ReplicaManager>,
        lookups: &Rc<LogLookups>,
        sender: Rc<dyn Sends<CoordinatorRequest<M>>>,
        tasks: Rc<dyn TaskRunner<M>>,
    ) -> Rc<Self> {
        Rc::new(Self {
            core: core.clone(),
            clock: cluster.clock.clone(),
            replicas: replicas.clone(),
            lookups: lookups.clone(),
            sender,
            tasks,
            contexts: RefCell::default(),
        })
    }

    /// Asks each of this broker's coordinators, and leaves out those that have just moved away.
    pub async fn ask_all<O: Operation<StateMachine = M> + Clone>(
        &self,
        operation: O,
    ) -> Result<Coordinated<Vec<O::Output>>, Stopped> {
        let asked: Vec<_> =
            self.led_partitions().keys().map(|&id| self.ask(Some(id), operation.clone())).collect();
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

    /// Asks the coordinator of a partition, on whichever core it is. The request is sent at the call.
    pub(super) fn ask<O: Operation<StateMachine = M>>(
        &self,
        partition: Option<PartitionId>,
        operation: O,
    ) -> impl Future<Output = Result<Coordinated<O::Output>, Stopped>> + use<M, O> {
        let asked = partition.and_then(|partition| {
            let request = CoordinatorRequest { partition, command: operation.into() };
            Some(self.sender.ask(self.core.owner(partition)?, request))
        });
        async move {
            let Some(asked) = asked else { return Ok(Err(ErrorCode::NotCoordinator)) };
            Ok(asked.await?.and_then(|answer| O::output(answer).ok_or(ErrorCode::UnknownServerError)))
        }
    }

    pub(super) fn contexts(&self) -> Vec<Rc<CoordinatorContext<M>>> {
        self.contexts.borrow().values().cloned().collect()
    }

    pub(super) fn apply_image(self: &Rc<Self>) {
        let mut led = self.led_partitions();
        led.retain(|&id, _| self.core.owner(id) == Some(self.core.id));
        let mut contexts = self.contexts.borrow_mut();
        // In a new epoch, another leader may have written to the log.
        let outdated = contexts.extract_if(.., |id, context| led.get(id) != Some(&context.leader_epoch));
        outdated.for_each(|(_, context)| context.resign());
        for context in contexts.values() {
            context.with_coordinator(|coordinator| {
                coordinator.set_cluster(self.now(), self.cluster_view(context))
            });
        }
        for (partition, leader_epoch) in led {
            contexts.entry(partition).or_insert_with(|| {
                debug_assert!(
                    self.replicas.get(partition).is_ok(),
                    "a coordinator runs on its partition's core"
                );
                let context = Rc::new(CoordinatorContext::new(partition, leader_epoch));
                self.core.spawn(driver::run(self.clone(), context.clone()));
                context
            });
        }
    }

    pub(super) fn now(&self) -> Now {
        now(&self.core, &self.clock)
    }

    pub(super) fn cluster_view(&self, context: &CoordinatorContext<M>) -> ClusterView {
        let partition = self.replicas.get(context.partition);
        let max_batch_bytes = partition.map_or(0, |partition| partition.borrow().config.max_message_bytes);
        ClusterView { image: self.core.image(), max_batch_bytes, epoch: context.leader_epoch }
    }

    /// The partitions of the coordinator's topic that this broker leads on any core, with their leader epochs.
    fn led_partitions(&self) -> BTreeMap<PartitionId, i32> {
        let image = self.core.image();
        let partitions = image.topic(M::TOPIC).into_iter().flat_map(|topic| topic.iter());
        let led = partitions.filter(|(_, partition)| partition.leader == self.core.config.node_id);
        led.map(|(id, partition)| (id, partition.leader_epoch)).collect()
    }
}

pub(super) fn now(core: &Core, clock: &ClusterClock) -> Now {
    Now { instant: core.runtime.now(), unix_ms: clock.unix_ms() }
}
