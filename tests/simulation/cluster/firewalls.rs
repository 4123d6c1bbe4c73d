//! Controllers that cannot dial brokers, as Kafka's never need to.

use std::time::Duration;

use super::Cluster;
use super::layout::ISOLATED;
use super::quorum::play;
use crate::runtime::sim::{Cut, NetworkCut};
use crate::simulation::node::{Settings, host};
use crate::simulation::seeds::for_seeds;
use crate::simulation::workload::admin;

/// No session ends, and no leader is moved back.
const PATIENT: Settings =
    &[("broker.session.timeout.ms", "3600000"), ("auto.leader.rebalance.enable", "false")];

impl Cluster<'_> {
    fn wall_off_brokers(&self, barrier: NetworkCut) -> Vec<Cut> {
        let pairs =
            ISOLATED.controllers.iter().flat_map(|from| ISOLATED.brokers.iter().map(move |to| (from, to)));
        pairs.map(|(&from, &to)| self.sim.cut(&host(from), &host(to), barrier)).collect()
    }

    /// Once there has been time for a fence.
    async fn leader_epochs(&self) -> Vec<i32> {
        self.clients.runtime.sleep(Duration::from_millis(1500)).await;
        let view = admin::view(&self.clients, 1).await;
        view.topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.leader_epoch).collect()
    }
}

#[test]
fn no_broker_is_fenced_for_a_firewall_whenever_it_was_put_up() {
    for_seeds(4, |seed| {
        play(seed, ISOLATED, PATIENT, async |cluster| {
            let early = (seed % 2 == 0).then(|| cluster.wall_off_brokers(NetworkCut::Inbound));
            cluster.await_healing().await.unwrap();
            admin::ensure(&cluster.clients, admin::topic("led-by-each", 3, &[])).await;
            let epochs = cluster.leader_epochs().await;
            let _walls = early.unwrap_or_else(|| cluster.wall_off_brokers(NetworkCut::Inbound));

            let active = cluster.await_caught_up_voters().await;
            cluster.kill(active).await;
            assert_eq!(cluster.leader_epochs().await, epochs, "after a change of controller");

            let outage = cluster.wall_off_brokers(NetworkCut::Refusing);
            cluster.clients.runtime.sleep(Duration::from_millis(1500)).await;
            drop(outage);
            assert_eq!(cluster.leader_epochs().await, epochs, "after every connection was reset");
        });
    });
}

#[test]
fn a_broker_that_dies_with_the_active_controller_is_fenced_without_a_timeout() {
    for_seeds(4, |seed| {
        play(seed, ISOLATED, PATIENT, async |cluster| {
            let _walls = (seed % 2 == 0).then(|| cluster.wall_off_brokers(NetworkCut::Inbound));
            cluster.await_healing().await.unwrap();
            cluster.let_things_settle().await;
            let active = cluster.await_caught_up_voters().await;
            cluster.kill(active).await;
            cluster.kill(3).await;
            while admin::view(&cluster.clients, 1).await.brokers.len() == 3 {
                cluster.clients.dawdle(1).await;
            }
        });
    });
}
