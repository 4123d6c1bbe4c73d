//! A cluster for directed tests. One controller stands apart, so that all that brokers tell it can be caught.

use std::rc::Rc;
use std::time::Duration;

use super::Cluster;
use super::layout::{Layout, ONE_CONTROLLER};
use super::moment::Moment;
use crate::runtime::sim::{Sim, Trap};
use crate::simulation::checkers::Verdict;
use crate::simulation::node::{Settings, host};
use crate::simulation::scenario::Outcome;
use crate::simulation::seeds::for_each_seed;
use crate::simulation::workload::client_set::ClientSet;
use crate::simulation::workload::plain_producer::PlainProducer;
use crate::simulation::workload::{PARTITIONS, TOPIC, admin};
use crate::wire::messages::create_topics::{CreatableReplicaAssignment, CreatableTopic};
use crate::wire::messages::metadata::MetadataResponsePartition;

/// The partition that the tests are about. Its replicas are 1, 2 and 3, in that order. Broker 3 leads the others.
pub const PARTITION: i32 = 0;
const STEADY: Settings = &[("auto.leader.rebalance.enable", "false")];

/// Plays `schedule` once `PARTITION` has one committed record, and then checks everything.
pub fn play(seed: u64, settings: Settings, schedule: impl AsyncFnOnce(&Cluster<'_>)) -> Verdict {
    let sim = Sim::new(seed);
    let cluster = Cluster::start(
        &sim,
        Layout { shape: ONE_CONTROLLER, variations: [STEADY, settings].concat(), changes_voters: false },
    );
    let clients = &cluster.clients;
    let outcome = Outcome::of(&sim, clients, async {
        cluster.await_healing().await?;
        clients.topic_id.set(clients.in_time("making the topic", admin::ensure(clients, topic())).await?);
        clients.in_time("the first write", cluster.write()).await?;
        clients.in_time("the schedule", schedule(&cluster)).await?;
        ClientSet::new(clients).finish().await
    });
    outcome.verdict
}

/// The same for several seeds, none of which may fail.
pub fn check(settings: Settings, schedule: impl AsyncFn(&Cluster<'_>) + Sync) {
    for_each_seed(|seed| assert_eq!(play(seed, settings, &schedule), Ok(())));
}

fn topic() -> CreatableTopic {
    let assign = |partition_index| {
        let broker_ids = if partition_index == PARTITION { vec![1, 2, 3] } else { vec![3, 2, 1] };
        CreatableReplicaAssignment { partition_index, broker_ids }
    };
    CreatableTopic { assignments: (0..PARTITIONS).map(assign).collect(), ..admin::topic(TOPIC, -1, &[]) }
}

impl Cluster<'_> {
    pub(super) fn trap_from(&self, node: i32, moment: Moment) -> Rc<Trap> {
        self.sim.trap(move |request| request.from == host(node) && moment.is_marked_by(request))
    }

    pub(super) async fn write(&self) {
        PlainProducer::new(&self.clients).get_one_through(PARTITION).await;
    }

    pub(super) async fn await_isr(&self, wanted: &[i32]) {
        let holds = |isr: &[i32]| isr.len() == wanted.len() && wanted.iter().all(|id| isr.contains(id));
        self.await_partition(wanted[0], |partition| holds(&partition.isr_nodes)).await;
    }

    pub(super) async fn stop(&self, broker: i32) {
        self.with_node(broker, async |node| node.stop().await).await;
    }

    pub(super) async fn kill(&self, id: i32) {
        self.with_node(id, async |node| node.kill()).await;
    }

    pub(super) async fn restart(&self, id: i32) {
        self.with_node(id, async |node| node.restart(2)).await;
    }

    /// Long enough for messages to arrive, and too short for any timeout.
    pub(super) async fn let_things_settle(&self) {
        self.clients.runtime.sleep(Duration::from_millis(60)).await;
    }

    /// Waits until `broker` says of `PARTITION` what `condition` wants.
    pub(super) async fn await_partition(
        &self,
        broker: i32,
        condition: impl Fn(&MetadataResponsePartition) -> bool,
    ) {
        loop {
            let view = admin::view(&self.clients, broker).await;
            let topic = view.topics.iter().find(|topic| topic.topic_id == self.clients.topic_id.get());
            if topic.is_some_and(|topic| condition(&topic.partitions[PARTITION as usize])) {
                return;
            }
            self.clients.dawdle(1).await;
        }
    }
}
