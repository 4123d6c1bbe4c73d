//! What the image says of this broker's replica of a partition.

use super::Core;
use crate::metadata::PartitionId;

impl Core {
    /// Whether the partition has more replicas than one.
    pub fn is_replicated(&self, id: PartitionId) -> bool {
        self.borrow_image().partition(id).is_some_and(|partition| partition.replicas.len() > 1)
    }

    pub fn is_in_isr(&self, id: PartitionId) -> bool {
        self.borrow_image()
            .partition(id)
            .is_some_and(|partition| partition.isr.contains(&self.config.node_id))
    }

    /// Whether the controller takes this replica for one that holds all committed records, or the most of them.
    pub fn could_be_elected(&self, id: PartitionId) -> bool {
        let me = self.config.node_id;
        self.borrow_image().partition(id).is_some_and(|partition| {
            partition.isr.contains(&me)
                || partition.eligible.contains(&me)
                || partition.last_leader == Some(me)
        })
    }
}
