//! What the cluster knows about itself: the records of the metadata log, and the [`Image`] that
//! replaying them builds.
//!
//! Kafka's counterparts are its metadata records and `MetadataImage` (KIP-500, KIP-631). The records here
//! have a layout of their own.

mod acl;
mod acls;
mod broker;
mod delta;
mod distribution;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod image;
mod log_end;
mod partition;
mod quotas;
pub mod records;
mod replay;
mod replicas;
mod scram;
mod size;
#[cfg(test)]
mod tests;
mod topic;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

pub use acl::{Acl, AclEntry, Operation, PatternType, Permission, ResourceType, WILDCARD};
pub use acls::{AclPattern, Acls};
pub use broker::{Broker, BrokerId, Endpoint};
pub use delta::TopicChange;
pub use distribution::{DistributionKey, ReplicaDistribution, ReplicaRank};
pub use image::Image;
#[cfg(test)]
pub use image::visits;
pub use log_end::ReplicaEnd;
pub use partition::{NO_LEADER, Partition, PartitionId, RECOVERY_LEAP};
pub use quotas::{ClientQuotas, ClientQuotasRecord, EntityName, QuotaEntity};
pub use records::{Record, RecordError};
pub use replicas::Replicas;
pub use topic::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC, Topic, is_internal};

/// The feature that says which records and peer messages a cluster uses.
pub const METADATA_VERSION: &str = "metadata.version";
/// The levels of [`METADATA_VERSION`] that this release supports.
pub const METADATA_VERSIONS: RangeInclusive<i16> = 1..=1;

/// Settings that were changed at run time, by name.
pub type Configs = BTreeMap<String, String>;

#[cfg(any(test, fuzzing))]
impl Image {
    /// Adds a topic whose partitions all have their one replica on broker 1.
    pub fn with_topic(mut self, name: &str, topic_id: crate::wire::Uuid, partitions: i32) -> Self {
        let partition = Partition::new([1].into(), [1].into());
        let partitions =
            (0..partitions).map(|index| records::PartitionState::new(index, &partition)).collect();
        self.replay(&Record::Topic(records::TopicRecord { name: name.into(), topic_id })).unwrap();
        self.replay(&Record::Partitions(records::PartitionsRecord { topic_id, partitions })).unwrap();
        self
    }
}
