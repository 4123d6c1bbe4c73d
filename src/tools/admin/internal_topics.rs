//! Whether groups and transactions are kept on as many brokers as the settings ask.

use super::Survey;
use crate::metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::text::counted;

/// Each topic, with the setting for its replicas.
pub(super) const INTERNAL_TOPICS: [(&str, &str); 2] = [
    (OFFSETS_TOPIC, "offsets.topic.replication.factor"),
    (TRANSACTIONS_TOPIC, "transaction.state.log.replication.factor"),
];

impl Survey {
    pub(super) fn thin_internal_topics(&self) -> impl Iterator<Item = String> {
        let hosts =
            self.nodes.values().filter(|it| it.address.is_some() && it.is_up && !it.is_cordoned).count();
        INTERNAL_TOPICS.into_iter().enumerate().filter_map(move |(at, (topic, key))| {
            let wanted = self.nodes.values().map(|node| node.internal_replicas[at]).max()?;
            let partitions = self.partitions.iter().filter(|it| it.place.topic == topic);
            let most =
                partitions.map(|it| it.replicas.len()).max().filter(|&most| most < wanted.min(hosts))?;
            let replicas = counted(most, "replica");
            Some(format!(
                "{topic} has only {replicas}; with {key}={wanted} on the controllers, they add the rest"
            ))
        })
    }
}
