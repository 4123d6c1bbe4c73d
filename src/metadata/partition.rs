//! Where a partition lives and who leads it. The image holds it as the log does.

use super::{BrokerId, ReplicaEnd, Replicas};
use crate::wire::{Uuid, structs};

pub const NO_LEADER: BrokerId = -1;
/// What the recovery of a quorum adds to terms and to partitions' epochs, which clients hold in 32 bits.
pub const RECOVERY_LEAP: i32 = 100_000;

/// Names a partition for good: a topic that is deleted and made again has another id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    pub topic: Uuid,
    pub index: i32,
}

structs! {
    flexible from 0;

    /// Every list but `replicas` is a part of `replicas`.
    pub struct Partition {
        /// A member of `isr` or, if that is empty, [`NO_LEADER`].
        leader: BrokerId,
        /// Rises when the leader changes, and when a replica is taken away.
        leader_epoch: i32,
        /// Rises with every change.
        partition_epoch: i32,
        /// The preferred leader comes first.
        replicas: Replicas,
        /// None is fenced, stopping or offline.
        isr: Replicas,
        /// Out of `isr`, but with every committed record, because it has been too small to commit any since.
        eligible: Replicas,
        /// Who led last, while nobody does.
        last_leader: Option<BrokerId>,
        /// What a reassignment under way will have added and removed.
        adding: Replicas,
        removing: Replicas,
        /// They cannot take writes. Each stays here until its broker says that it can, or registers again.
        offline: Replicas,
        /// The leader may lack committed records, and has not yet said that it is ready for followers.
        is_recovering: bool,
        /// Of each absent replica and, while nobody leads, of the others too. A sole replica has none.
        log_ends: Vec<ReplicaEnd> [0.., tag 0],
        /// Its only replica came back with none of its directories, of which this was one. The disk may be unmounted.
        awaited_disk: Uuid [0.., tag 1],
    }
}

impl Partition {
    /// A new partition. Empty replicas are all in sync, so the first can lead.
    pub fn new(replicas: Replicas, isr: Replicas) -> Self {
        Self { leader: isr.first().copied().unwrap_or(NO_LEADER), replicas, isr, ..Self::default() }
    }

    pub fn has_leader(&self) -> bool {
        self.leader != NO_LEADER
    }

    pub fn awaits_disk(&self) -> bool {
        self.awaited_disk != Uuid::default()
    }

    pub fn has_preferred_leader(&self) -> bool {
        self.replicas.first() == Some(&self.leader)
    }

    pub fn has_other_in_sync(&self, id: BrokerId) -> bool {
        self.isr.iter().any(|&other| other != id)
    }

    pub fn log_end_of(&self, broker: BrokerId) -> Option<&ReplicaEnd> {
        self.log_ends.iter().find(|it| it.broker == broker)
    }

    /// The replicas that have been asked where their own logs end, and have yet to say.
    pub fn unreported_replicas(&self) -> impl Iterator<Item = BrokerId> {
        self.log_ends.iter().filter(|it| !it.is_absent && it.end.is_none()).map(|it| it.broker)
    }

    /// The replicas whose ends `broker` is asked for: a leader for the absent ones, and any other for its own.
    pub fn log_ends_asked_of(&self, broker: BrokerId) -> impl Iterator<Item = BrokerId> {
        let answerer = |it: &ReplicaEnd| if it.is_absent { self.leader } else { it.broker };
        self.log_ends.iter().filter(move |it| it.end.is_none() && answerer(it) == broker).map(|it| it.broker)
    }

    pub fn is_reassigning(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// How many replicas it has once any reassignment is done.
    pub fn replication_factor(&self) -> usize {
        self.replicas.len().saturating_sub(self.removing.len())
    }
}
