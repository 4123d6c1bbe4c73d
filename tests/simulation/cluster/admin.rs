//! What an operator asks of a cluster, at the worst of times. Nobody waits for a request to succeed.

use super::Cluster;
use crate::metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::simulation::workload::routing::{Connections, TIMEOUT_MS};
use crate::simulation::workload::transactions::{BALANCES, JOURNAL};
use crate::simulation::workload::{PARTITIONS, TOPIC, table, trimmer};
use crate::wire::Request;
use crate::wire::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};
use crate::wire::messages::elect_leaders::{ElectLeadersRequest, PREFERRED};

impl Cluster<'_> {
    /// Gives some partitions two to four replicas, and may think better of it.
    pub(super) async fn reassign(&self) {
        let mut rng = self.clients.rng();
        let topics: &[(&str, i32)] = if self.has_transactions() && rng.bool() {
            &[(JOURNAL, 2), (BALANCES, 1), (TRANSACTIONS_TOPIC, 2)]
        } else {
            &[
                (TOPIC, PARTITIONS),
                (TOPIC, PARTITIONS),
                (table::NAME, 1),
                (trimmer::NAME, 1),
                (OFFSETS_TOPIC, 2),
            ]
        };
        let &(topic, partitions) = rng.choice(topics).unwrap();
        let partitions = rng.choose_multiple(0..partitions, 2);
        self.ask_to_move(topic, &partitions, || Some(self.some_brokers())).await;
        self.clients.dawdle(rng.choice([0, 1, 20]).unwrap()).await;
        match rng.u8(..3) {
            0 => self.ask_to_move(topic, &partitions, || None).await,
            1 => self.ask_to_move(topic, &partitions, || Some(self.some_brokers())).await,
            _ => {}
        }
    }

    pub(super) async fn elect_preferred_leaders(&self) {
        tracing::warn!("the operator asks for the preferred leaders");
        self.ask(&ElectLeadersRequest {
            election_type: PREFERRED,
            topic_partitions: None,
            timeout_ms: TIMEOUT_MS,
        })
        .await;
    }

    fn some_brokers(&self) -> Vec<i32> {
        let (mut rng, mut brokers) = (self.clients.rng(), self.clients.brokers.clone());
        rng.shuffle(&mut brokers);
        brokers.truncate(rng.choice([2, 3, 3, 4]).unwrap());
        brokers
    }

    /// A target of `None` cancels.
    pub(super) async fn ask_to_move(
        &self,
        topic: &str,
        partitions: &[i32],
        target: impl Fn() -> Option<Vec<i32>>,
    ) {
        let moves = partitions
            .iter()
            .map(|&partition_index| ReassignablePartition { partition_index, replicas: target() });
        let topics = vec![ReassignableTopic { name: topic.into(), partitions: moves.collect() }];
        tracing::warn!("the operator asks for {topics:?}");
        self.ask(&AlterPartitionReassignmentsRequest {
            timeout_ms: TIMEOUT_MS,
            topics,
            ..Default::default()
        })
        .await;
    }

    pub(super) async fn ask<R: Request>(&self, request: &R) -> Option<R::Response> {
        let mut connections = Connections::new(&self.clients);
        let asked = connections
            .visit(self.clients.any_broker(), async |connection| Ok(connection.call(request).await?));
        asked.await.ok()
    }
}
