//! Checks that the internal topics have as many replicas as the settings ask for.

use super::ClusterState;
use crate::metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::text::counted;

/// Each topic, with the setting for its replicas.
pub(super) const INTERNAL_TOPICS: [(&str, &str); 2] = [
    (OFFSETS_TOPIC, "offsets.topic.replication.factor"),
    (TRANSACTIONS_TOPIC, "transaction.state.log.replication.factor"),
];

impl ClusterState {
    pub(super) fn under_replicated_internal_topics(&self) -> impl Iterator<Item = String> {
        let hosts = self
            .nodes
            .values()
            .filter(|node| node.address.is_some() && node.is_up && !node.is_cordoned)
            .count();
        INTERNAL_TOPICS.into_iter().enumerate().filter_map(move |(at, (topic, key))| {
            let wanted = self.nodes.values().map(|node| node.internal_replicas[at]).max()?;
            let partitions =
                self.partitions.iter().filter(|partition| partition.topic_partition.topic == topic);
            let most = partitions
                .map(|partition| partition.replicas.len())
                .max()
                .filter(|&most| most < wanted.min(hosts))?;
            let replicas = counted(most, "replica");
            Some(format!(
                "{topic} has only {replicas}; with {key}={wanted} on the controllers, they add the rest"
            ))
        })
    }
}
