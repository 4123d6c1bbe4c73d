//! This core's logs on their disks: placing and opening them, flushes, retention, compaction, moves, deletion
//! and the clean shutdown.
//!
//! This is Kafka's `LogManager`, with its handling of several directories (KIP-112, KIP-113). Whatever may
//! block runs on a directory's helper threads. The first core also claims and watches the directories for all.

mod alter_log_dirs;
mod assignment;
mod checkpoints;
mod claiming;
mod cleaner;
mod corruption;
mod delete_records;
mod deletion;
mod dir_checks;
mod flushing;
mod frozen;
mod lost_replicas;
mod opening;
mod reassigned;
mod retention;
mod shutdown;
mod startup;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod transit;
mod truncation;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use self::alter_log_dirs::MovePartition;
pub use self::claiming::{InstallLogDirs, open_directories};
pub use self::cleaner::{CleanLog, FindDirtyLogs};
pub use self::delete_records::DeleteRecords;
pub use self::dir_checks::LogDirChanged;
pub use self::shutdown::CloseLogs;
pub use self::startup::{AwaitRecovery, CountOpeningLogs};

use self::assignment::PartitionCounts;
use self::cleaner::{CleanerSender, LogCleaner};
use self::flushing::Flusher;
use self::lost_replicas::LostReplicas;
use super::cluster::ClusterServices;
use super::core::{Core, sends};
use super::health::Health;
use super::replicas::{LogEvent, PartitionRef, ReplicaManager};
use crate::log::LogDir;
use crate::metadata::PartitionId;

sends!(LogDirSender: InstallLogDirs, AwaitRecovery, CountOpeningLogs, LogDirChanged, MovePartition, DeleteRecords, CloseLogs);

/// Keeps a periodic task with an interval of zero from spinning.
const MIN_INTERVAL: Duration = Duration::from_millis(100);

pub struct LogManager {
    core: Rc<Core>,
    health: Rc<Health>,
    cluster: Rc<ClusterServices>,
    replicas: Rc<ReplicaManager>,
    sender: Rc<dyn LogDirSender>,

    pub(super) cleaner: Rc<LogCleaner>,
    lost_replicas: Rc<LostReplicas>,
    /// By number: `log.dirs`, and then `metadata.log.dir` if it is not one of them.
    dirs: OnceCell<Vec<LocalDir>>,
    partition_counts: OnceCell<PartitionCounts>,
    /// How many logs are being made or recovered.
    opening: Cell<usize>,
    /// How many logs are being truncated.
    truncating: Cell<usize>,
    /// Partitions whose logs had records and were not found at the start, until new ones have been made.
    missing: RefCell<BTreeSet<PartitionId>>,
    /// Whether the partitions of the first image have been given directories.
    has_started: Cell<bool>,
}

/// A log directory as one core sees it.
struct LocalDir {
    shared: Arc<LogDir>,
    flusher: Flusher,
    /// Partitions that could not be opened for lack of space.
    awaiting_space: RefCell<Vec<PartitionRef>>,
}

impl LocalDir {
    fn new(shared: Arc<LogDir>) -> Self {
        Self { shared, flusher: Flusher::default(), awaiting_space: RefCell::default() }
    }
}

impl LogManager {
    pub fn start<S: LogDirSender + CleanerSender + 'static>(
        core: &Rc<Core>,
        health: &Rc<Health>,
        cluster: &Rc<ClusterServices>,
        replicas: &Rc<ReplicaManager>,
        sender: Rc<S>,
    ) -> Rc<Self> {
        let manager = Rc::new(Self {
            core: core.clone(),
            health: health.clone(),
            cluster: cluster.clone(),
            replicas: replicas.clone(),
            cleaner: LogCleaner::start(core, health, cluster, replicas, sender.clone()),
            sender,
            lost_replicas: LostReplicas::new(core, cluster, replicas),
            dirs: OnceCell::new(),
            partition_counts: OnceCell::new(),
            opening: Cell::default(),
            truncating: Cell::default(),
            missing: RefCell::default(),
            has_started: Cell::default(),
        });
        core.spawn(manager.clone().handle_log_events());
        manager
    }

    /// In order of number, including the metadata log's directory.
    pub fn all_dirs(&self) -> impl Iterator<Item = &Arc<LogDir>> {
        self.dirs().iter().map(|dir| &dir.shared)
    }

    /// The directories that may hold partitions.
    pub fn data_dirs(&self) -> impl Iterator<Item = &Arc<LogDir>> {
        self.all_dirs().take(self.core.config.log_dirs.len())
    }

    fn dirs(&self) -> &[LocalDir] {
        self.dirs.get().map_or(&[], Vec::as_slice)
    }

    async fn handle_log_events(self: Rc<Self>) {
        loop {
            match self.replicas.log_events.next().await {
                (partition, LogEvent::Rolled) => self.flush_soon(&partition),
                (partition, LogEvent::StartOffsetMoved) => self.roll_and_flush_if_due(&partition),
                (partition, LogEvent::Corrupt) => self.repair_if_corrupt(&partition),
            }
            self.core.runtime.yield_if_needed().await;
        }
    }

    /// Starts the roll and the flush that free the space of deleted records, or that a recovery has left to do.
    fn roll_and_flush_if_due(self: &Rc<Self>, partition: &PartitionRef) {
        let due = partition.with_replica(|replica| (replica.log.wants_roll(), replica.log.wants_flush()));
        let (roll, flush) = due.unwrap_or_default();
        if roll {
            self.replicas.request_roll(partition);
        }
        if flush {
            self.flush_soon(partition);
        }
    }
}
