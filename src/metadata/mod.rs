//! What the cluster knows about itself: the records of the metadata log, and the [`Image`] that
//! replaying them builds.

mod broker;
mod image;
pub mod records;
mod replay;
#[cfg(test)]
mod tests;
mod topic;

use std::collections::BTreeMap;

pub use broker::{Broker, BrokerId, Endpoint};
pub use image::Image;
pub use records::{Record, RecordError};
pub use topic::{NO_LEADER, OFFSETS_TOPIC, Partition, PartitionId, Topic, is_internal};

/// Settings that were changed at run time, by name.
pub type Configs = BTreeMap<String, String>;

#[cfg(test)]
impl Image {
    /// Adds a topic whose partitions all have their one replica on broker 1.
    pub fn with_topic(mut self, name: &str, topic_id: crate::wire::Uuid, partitions: i32) -> Self {
        let only = || [1].into_iter().collect();
        let partition = Partition { leader: 1, leader_epoch: 0, replicas: only(), isr: only() };
        let partitions =
            (0..partitions).map(|index| records::PartitionState::new(index, &partition)).collect();
        self.replay(&Record::Topic(records::TopicRecord { name: name.into(), topic_id })).unwrap();
        self.replay(&Record::Partitions(records::PartitionsRecord { topic_id, partitions })).unwrap();
        self
    }
}
