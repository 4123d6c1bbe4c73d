//! What the controller has decided about a partition, as far as its leader needs it. Kafka's counterpart is
//! `LeaderAndIsr`.

use smallvec::SmallVec;

use crate::metadata::{BrokerId, Image, Partition};

#[derive(Debug, Clone)]
pub struct LeaderAndIsr {
    pub leader_epoch: i32,
    pub partition_epoch: i32,
    /// `min.insync.replicas`, as it is set.
    pub min_isr: usize,
    /// `millrace.sync.lone.replica`.
    pub syncs_alone: bool,
    /// The leader was elected uncleanly, and has not said that it is ready.
    pub is_recovering: bool,
    pub followers: SmallVec<[AssignedFollower; 4]>,
}

#[derive(Debug, Clone, Copy)]
pub struct AssignedFollower {
    pub id: BrokerId,
    pub is_in_sync: bool,
    /// The epoch of its broker's registration, or -1.
    pub broker_epoch: i64,
    /// Its broker is neither fenced nor stopping, and the replica is not offline.
    pub is_live: bool,
}

impl LeaderAndIsr {
    pub fn new(partition: &Partition, image: &Image, min_in_sync: usize, syncs_alone: bool) -> Self {
        let member = |&id: &BrokerId| AssignedFollower {
            id,
            is_in_sync: partition.isr.contains(&id),
            broker_epoch: image.broker(id).map_or(-1, |broker| broker.epoch),
            is_live: image.is_usable(id) && !partition.offline.contains(&id),
        };
        Self {
            leader_epoch: partition.leader_epoch,
            partition_epoch: partition.partition_epoch,
            min_isr: min_in_sync,
            syncs_alone,
            is_recovering: partition.is_recovering,
            followers: partition.replicas.iter().filter(|&&id| id != partition.leader).map(member).collect(),
        }
    }
}
