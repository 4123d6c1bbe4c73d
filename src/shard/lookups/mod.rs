//! Reads of a partition that are not fetches: its offsets, its producers, a consumer's backlog, and a
//! coordinator's own log.
//!
//! Each is answered on the owning core, and changes nothing. In Kafka these are `ReplicaManager`'s `fetchOffset`,
//! `lastOffsetForLeaderEpoch` and `activeProducerState`, and the reads of its `CoordinatorLoader`.

mod backlog;
mod batches;
mod offsets;
mod producers;
#[cfg(test)]
mod tests;

use std::rc::Rc;

pub use self::offsets::{FindOffsets, OffsetCaller, OffsetQuery, OffsetTarget, TimestampAndOffset};
pub use self::producers::DescribeProducers;

use super::core::{Core, sends};
use super::replicas::ReplicaManager;

sends!(LookupSender: FindOffsets, DescribeProducers);

pub struct LogLookups {
    core: Rc<Core>,
    replicas: Rc<ReplicaManager>,
    sender: Rc<dyn LookupSender>,
}

impl LogLookups {
    pub fn new(core: &Rc<Core>, replicas: &Rc<ReplicaManager>, sender: Rc<dyn LookupSender>) -> Rc<Self> {
        Rc::new(Self { core: core.clone(), replicas: replicas.clone(), sender })
    }
}
