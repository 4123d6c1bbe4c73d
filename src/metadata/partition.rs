//! A partition's replicas, ISR and leader, as both the metadata log and the image hold them. Kafka's
//! counterpart is `PartitionRegistration`.

use super::{BrokerId, ReplicaEnd, Replicas};
use crate::wire::{Uuid, structs};

pub const NO_LEADER: BrokerId = -1;
/// What the recovery of a quorum adds to Raft terms, leader epochs and partition epochs. It is modest because
/// clients hold those in 32 bits.
pub const RECOVERY_LEAP: i32 = 100_000;

/// Identifies a partition by topic id, so a topic that is deleted and created again has different partitions.
/// Kafka's counterpart is `TopicIdPartition`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    pub topic: Uuid,
    pub index: i32,
}

structs! {
    flexible from 0;

    /// Every other list of brokers here is a subset of `replicas`.
    pub struct Partition {
        /// A member of `isr` or, if that is empty, [`NO_LEADER`].
        leader: BrokerId,
        /// Rises when the leader changes, and when a replica is taken away.
        leader_epoch: i32,
        /// Rises with every change.
        partition_epoch: i32,
        /// The preferred leader comes first.
        replicas: Replicas,
        /// No member is fenced, in controlled shutdown or offline.
        isr: Replicas,
        /// The eligible leader replicas (ELR, KIP-966). They are out of the ISR but have every committed
        /// record, because the ISR has been too small to commit any since they left.
        eligible: Replicas,
        /// The last leader, kept only while the partition has none.
        last_leader: Option<BrokerId>,
        /// What a reassignment under way will have added and removed.
        adding: Replicas,
        removing: Replicas,
        /// Replicas that cannot take writes. Each stays listed until its broker reports it back, or registers
        /// again.
        offline: Replicas,
        /// The leader may lack committed records, and has not yet said that it is ready for followers.
        is_recovering: bool,
        /// The log end of each absent replica and, while there is no leader, of the others too. Empty if the
        /// partition has a single replica.
        log_ends: Vec<ReplicaEnd> [0.., tag 0],
        /// Set if the broker of the only replica registered with none of its previous log directories, of
        /// which this is one. The disk may only be unmounted.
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
        self.log_ends.iter().find(|known| known.broker == broker)
    }

    /// The replicas that have been asked where their own logs end, and have yet to say.
    pub fn unreported_replicas(&self) -> impl Iterator<Item = BrokerId> {
        self.log_ends.iter().filter(|known| !known.is_absent && known.end.is_none()).map(|known| known.broker)
    }

    /// The replicas whose log ends `broker` has to report: the absent replicas' if it leads, or else its own.
    pub fn log_ends_asked_of(&self, broker: BrokerId) -> impl Iterator<Item = BrokerId> {
        let answerer = |known: &ReplicaEnd| if known.is_absent { self.leader } else { known.broker };
        self.log_ends
            .iter()
            .filter(move |known| known.end.is_none() && answerer(known) == broker)
            .map(|known| known.broker)
    }

    /// Whether the leader is in the ISR (or there is neither), the ISR and the ELR are disjoint, and every
    /// list is a subset of `replicas`. The controller preserves this, but replaying a record does not check
    /// it.
    pub fn is_consistent(&self) -> bool {
        let Self { leader, replicas, isr, eligible, adding, removing, offline, .. } = self;
        (isr.contains(leader) || (!self.has_leader() && isr.is_empty()))
            && !eligible.iter().any(|id| isr.contains(id))
            && [isr, eligible, adding, removing, offline]
                .into_iter()
                .flatten()
                .all(|id| replicas.contains(id))
    }

    pub fn is_reassigning(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// How many replicas it has once any reassignment is done.
    pub fn replication_factor(&self) -> usize {
        self.replicas.len().saturating_sub(self.removing.len())
    }
}
