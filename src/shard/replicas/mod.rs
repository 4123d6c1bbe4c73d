//! The partitions that this core owns, and all that changes their logs' ends: appends, commits and roles.
//!
//! This is Kafka's `ReplicaManager`. The rules are in `crate::partition`; this service moves the bytes, and
//! keeps what must follow each change in one order (`changes.rs`).
//!
//! Opening, flushing and deleting logs is for `log_dirs`, and fetching from leaders for `fetcher`. Both come
//! after this service, and hear from it through [`ReplicaManager::log_events`] and
//! [`ReplicaManager::role_changes`].

mod activity;
mod alter_partition;
mod appends;
mod callback;
mod changes;
mod deferred;
mod delayed_produce;
mod disk_errors;
mod disk_writer;
mod hosted;
mod isr_expiration;
mod journal_writer;
mod log_ends;
mod metadata_delta;
mod notifier;
mod pipeline;
mod roles;
mod syncs;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod transit;
mod verification;
mod watches;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

pub use self::appends::{AppendRecords, ImportRecords, PartitionRecords};
pub use self::callback::{AppendOutcome, RequiredAcks};
pub use self::disk_errors::{mark_dir_if_at_fault, read_failed};
pub use self::hosted::{HostedPartition, LogState, PartitionRef, PendingMove, disk_of};
pub use self::notifier::ReadResults;
pub use self::pipeline::WriteGuard;
pub use self::transit::{CarriedPartition, Offer, Transit};
pub use self::verification::{TransactionVerification, VerifyTransaction};
pub use self::watches::{Unwatch, Watch, Watcher};

use self::activity::Activity;
use self::alter_partition::IsrUpdates;
use self::disk_writer::DiskWriter;
use self::isr_expiration::IsrExpiration;
use self::log_ends::LogEndReports;
use self::syncs::JournalQueues;
use self::verification::TransactionVerifier;
use super::cluster::ClusterServices;
use super::core::{Core, Events, sends};
use super::health::Health;
use crate::metadata::PartitionId;
use crate::partition::producers::RejectedBatches;
use crate::wire::ErrorCode;

sends!(ReplicaSender: ReadResults, VerifyTransaction);

/// What has happened to a log that calls for work on its directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogEvent {
    /// A segment has been sealed, and is due to be flushed.
    Rolled,
    /// A follower has taken on a later start offset from its leader.
    StartOffsetMoved,
    /// A read has met corruption in a log that had none known.
    Corrupt,
}

pub struct ReplicaManager {
    core: Rc<Core>,
    health: Rc<Health>,
    cluster: Rc<ClusterServices>,
    sender: Rc<dyn ReplicaSender>,

    pub log_events: Events<(PartitionRef, LogEvent)>,
    /// Partitions whose leader, leader epoch or state has changed, or whose start offset has become durable.
    pub role_changes: Events<PartitionRef>,
    pub activity: Activity,

    partitions: RefCell<FxHashMap<PartitionId, PartitionRef>>,
    /// Not kept in the partitions, since a batch is also rejected when its partition is closed or not here.
    rejected: Rc<RefCell<RejectedBatches>>,
    deferred: RefCell<Vec<PartitionRef>>,
    disk_writer: Rc<DiskWriter>,
    journal_queues: JournalQueues,
    verifier: TransactionVerifier,
    isr_expiration: IsrExpiration,
    isr_updates: IsrUpdates,
    log_ends: LogEndReports,
    has_seen_offline: Cell<bool>,
    is_shutting_down: Cell<bool>,
}

impl ReplicaManager {
    pub fn new(
        core: &Rc<Core>,
        health: &Rc<Health>,
        cluster: &Rc<ClusterServices>,
        sender: Rc<dyn ReplicaSender>,
    ) -> Rc<Self> {
        Rc::new(Self {
            disk_writer: DiskWriter::new(core.clone(), health.clone()),
            verifier: TransactionVerifier::new(core.clone(), cluster, sender.clone()),
            core: core.clone(),
            health: health.clone(),
            cluster: cluster.clone(),
            sender,
            log_events: Events::default(),
            role_changes: Events::default(),
            activity: Activity::new(core),
            partitions: RefCell::default(),
            rejected: Rc::default(),
            deferred: RefCell::default(),
            journal_queues: RefCell::default(),
            isr_expiration: IsrExpiration::default(),
            isr_updates: IsrUpdates::default(),
            log_ends: LogEndReports::default(),
            has_seen_offline: Cell::default(),
            is_shutting_down: Cell::default(),
        })
    }

    /// A partition of this core, or what clients are told in its absence.
    pub fn get(&self, id: PartitionId) -> Result<PartitionRef, ErrorCode> {
        self.partitions.borrow().get(&id).cloned().ok_or_else(|| {
            match self.core.borrow_image().partition(id) {
                Some(_) => ErrorCode::NotLeaderOrFollower,
                None => ErrorCode::UnknownTopicOrPartition,
            }
        })
    }

    /// Like [`Self::get`], once the partition's log has been opened or has failed to be.
    ///
    /// It takes hold of the partition at the call. A handler has to do that before it spawns a task, or the partition
    /// could leave for another core first.
    pub fn get_opened(
        self: &Rc<Self>,
        id: PartitionId,
    ) -> impl Future<Output = Result<PartitionRef, ErrorCode>> + use<> {
        let (manager, partition) = (self.clone(), self.get(id));
        async move {
            let partition = partition?;
            if partition.is_opening() {
                manager.await_writes(&partition).await?;
            }
            Ok(partition)
        }
    }

    /// Every partition of this core, in no order.
    pub fn all(&self) -> Vec<PartitionRef> {
        self.partitions.borrow().values().cloned().collect()
    }

    fn count_partitions(&self) {
        self.core.metrics.counts.partitions.set(self.partitions.borrow().len());
    }

    /// From here on followers append nothing, and other services expect to find logs closed.
    pub fn begin_shutdown(&self) {
        self.is_shutting_down.set(true);
    }

    pub fn is_shutting_down(&self) -> bool {
        self.is_shutting_down.get()
    }
}
