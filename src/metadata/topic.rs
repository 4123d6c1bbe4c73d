//! Topics and their partitions.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{BrokerId, Configs};
use crate::wire::{Str, Uuid};

/// Where groups keep their members and committed offsets.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

pub const NO_LEADER: BrokerId = -1;

/// Whether Kafka reserves the name for a coordinator's own state.
pub fn is_internal(topic: &str) -> bool {
    matches!(topic, OFFSETS_TOPIC | "__transaction_state" | "__share_group_state")
}

/// Names a partition for good: a topic that is deleted and made again has another id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    pub topic: Uuid,
    pub index: i32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Topic {
    pub name: Str,
    pub id: Uuid,
    /// By index. A topic gains partitions, and never loses one.
    pub partitions: Vec<Partition>,
    pub configs: Arc<Configs>,
}

pub type Replicas = SmallVec<[BrokerId; 4]>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Partition {
    /// A member of `isr`, or [`NO_LEADER`].
    pub leader: BrokerId,
    pub leader_epoch: i32,
    /// The preferred leader comes first.
    pub replicas: Replicas,
    pub isr: Replicas,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub fn replication_factor(&self) -> usize {
        self.partitions.first().map_or(0, |partition| partition.replicas.len())
    }

    /// Each partition with its id, in order of index.
    pub fn iter(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        (0..).map(|index| PartitionId { topic: self.id, index }).zip(&self.partitions)
    }
}
