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
