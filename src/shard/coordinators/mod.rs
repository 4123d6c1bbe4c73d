//! Runs a group or transaction coordinator for each partition of the internal topics that this core leads, and
//! takes requests to the right one.
//!
//! Kafka's `GroupCoordinatorService` and `TransactionCoordinator`, both on its `CoordinatorRuntime`. The rules
//! are in `crate::coordinator`.

mod context;
mod driver;
mod groups;
mod marker_channel;
mod markers;
mod offset_commits;
mod runtime;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod transactions;

use std::rc::Rc;

pub use self::groups::{GroupRequest, ListCommits};
pub use self::markers::{PartitionMarker, WriteMarkers};
pub use self::offset_commits::CommitInTransaction;
pub use self::transactions::TransactionRequest;

use self::groups::GroupTasks;
use self::marker_channel::TransactionMarkerChannel;
use self::runtime::CoordinatorRuntime;
use super::cluster::ClusterServices;
use super::core::{Core, sends};
use super::lookups::LogLookups;
use super::replicas::ReplicaManager;
use crate::coordinator::group::GroupCoordinator;
use crate::coordinator::transaction::TransactionCoordinator;
use crate::wire::ErrorCode;

sends!(CoordinatorSender: GroupRequest, TransactionRequest, CommitInTransaction, WriteMarkers);

/// An error means that no coordinator took the request, or that it could not finish it.
pub type Coordinated<T> = Result<T, ErrorCode>;

pub struct Coordinators {
    core: Rc<Core>,
    cluster: Rc<ClusterServices>,
    replicas: Rc<ReplicaManager>,
    sender: Rc<dyn CoordinatorSender>,
    pub groups: Rc<CoordinatorRuntime<GroupCoordinator>>,
    pub transactions: Rc<CoordinatorRuntime<TransactionCoordinator>>,
}

impl Coordinators {
    pub fn new(
        core: &Rc<Core>,
        cluster: &Rc<ClusterServices>,
        replicas: &Rc<ReplicaManager>,
        lookups: &Rc<LogLookups>,
        sender: Rc<dyn CoordinatorSender>,
    ) -> Rc<Self> {
        let markers = TransactionMarkerChannel::new(core, cluster, sender.clone());
        let groups = Rc::new(GroupTasks::new(core, cluster));
        Rc::new(Self {
            core: core.clone(),
            cluster: cluster.clone(),
            replicas: replicas.clone(),
            groups: CoordinatorRuntime::new(core, cluster, replicas, lookups, sender.clone(), groups),
            transactions: CoordinatorRuntime::new(core, cluster, replicas, lookups, sender.clone(), markers),
            sender,
        })
    }

    /// Starts, stops and informs coordinators to match the image. `replicas` must have been given it first.
    pub fn apply_image(&self) {
        self.groups.apply_image();
        self.transactions.apply_image();
    }
}
