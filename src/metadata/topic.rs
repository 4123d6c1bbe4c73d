//! Topics and their partitions. Kafka's counterpart is `TopicImage`; topic ids are from KIP-516.

use std::sync::Arc;

use super::{Configs, Partition, PartitionId};
use crate::wire::{Str, Uuid};

/// Where groups keep their members and committed offsets.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";

/// Whether Kafka reserves the name for a coordinator's own state.
pub fn is_internal(topic: &str) -> bool {
    matches!(topic, OFFSETS_TOPIC | TRANSACTIONS_TOPIC | "__share_group_state")
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Topic {
    pub name: Str,
    pub id: Uuid,
    /// By index. A topic gains partitions, and never loses one.
    pub partitions: Vec<Partition>,
    pub configs: Arc<Configs>,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub fn replication_factor(&self) -> usize {
        self.partitions.first().map_or(0, Partition::replication_factor)
    }

    /// Each partition with its id, in order of index.
    pub fn iter(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        (0..).map(|index| PartitionId { topic: self.id, index }).zip(&self.partitions)
    }
}
