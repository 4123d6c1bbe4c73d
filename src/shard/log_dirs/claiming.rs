//! Locks the log directories, and reads and writes what they say about the node: its ids, and whether its last
//! shutdown was clean (KIP-966). Kafka's `LogManager.lockLogDirs`, and its `meta.properties`.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use tracing::warn;

use super::assignment::PartitionCounts;
use super::frozen::find_frozen;
use super::{LocalDir, LogManager};
use crate::config::BrokerConfig;
use crate::log::{DirError, LogDir, LogDirs};
use crate::runtime::{Runtime, Work};
use crate::shard::cluster::DiskIdentity;
use crate::shard::core::{Ask, Handler, ReplyTo};
use crate::wire::{Str, Uuid};

/// Gives a core the directories that the first core has claimed.
pub struct InstallLogDirs {
    dirs: Vec<Arc<LogDir>>,
    partition_counts: PartitionCounts,
}

impl Ask for InstallLogDirs {
    type Reply = ();
}

impl Handler<InstallLogDirs> for LogManager {
    fn handle(self: &Rc<Self>, message: InstallLogDirs, reply: ReplyTo<InstallLogDirs>) {
        let InstallLogDirs { dirs, partition_counts } = message;
        debug_assert!(self.dirs.get().is_none(), "the directories are claimed once");
        debug_assert!(
            dirs.iter().enumerate().all(|(index, dir)| dir.number() == index),
            "a directory's number is its index"
        );
        self.partition_counts.get_or_init(|| partition_counts);
        self.dirs.get_or_init(|| dirs.into_iter().map(LocalDir::new).collect());
        reply.send(());
    }
}

/// Locks and reads every directory. One that does not respond counts as failed, if the node can do without it.
pub async fn open_directories(
    runtime: &Rc<dyn Runtime>,
    config: &Arc<BrokerConfig>,
) -> Result<LogDirs, DirError> {
    let disk = runtime.disk();
    let config = config.clone();
    let paths = config.directories();
    let mut random = fastrand::Rng::with_seed(runtime.random());
    let frozen = find_frozen(runtime, &config, paths.iter().map(PathBuf::as_path).enumerate()).await;
    let open = move || {
        let new_id = || Uuid::from_random(random.u64(..), random.u64(..));
        if config.log_dirs.len() > 1 {
            disk.isolate_log_dirs(&paths);
        }
        let cluster_id = config.cluster_id.as_deref();
        let opened = LogDirs::open(
            &disk,
            &paths,
            &frozen,
            &config.metadata_log_dir,
            config.node_id,
            cluster_id,
            new_id,
        )?;
        // On a full disk, this frees the reserve for recovery and for the metadata log.
        for dir in opened.dirs.iter().filter(|dir| dir.check().is_ok()) {
            dir.check_space(config.storage.disk_reserve_bytes).unwrap_or_else(|error| dir.fail(&error));
        }
        Ok(opened)
    };
    runtime.offload(Work::Disk(0), open).await
}

impl LogManager {
    /// Claims the directories for every core. Returns the cluster's id if it is known, and the id of the
    /// metadata log's directory.
    pub async fn claim_directories(self: &Rc<Self>) -> Result<(Option<Str>, Uuid), DirError> {
        let LogDirs { cluster_id, dirs } = open_directories(&self.core.runtime, &self.core.config).await?;
        for dir in dirs.iter().filter(|dir| !dir.had_clean_shutdown()) {
            warn!(directory = ?dir.path(), "the last stop was not clean; recovering the logs past their recovery points");
        }
        let partition_counts = PartitionCounts::new(dirs.len());
        for core in self.core.cores() {
            // Lanes keep their order, so this arrives before the first image.
            self.sender.tell(
                core,
                InstallLogDirs { dirs: dirs.clone(), partition_counts: partition_counts.clone() },
            );
        }
        let for_metadata = dirs.iter().find(|dir| dir.path() == self.core.config.metadata_log_dir);
        Ok((cluster_id, for_metadata.and_then(|dir| dir.id()).unwrap_or_default()))
    }

    /// Writes the cluster's id wherever it is missing.
    pub async fn identify_directories(&self, cluster_id: Str) -> Result<(), DirError> {
        let dirs: Vec<_> = self.all_dirs().cloned().collect();
        let node_id = self.core.config.node_id;
        self.core.runtime.offload(Work::Disk(0), move || LogDirs::identify(&dirs, node_id, &cluster_id)).await
    }

    /// For a node with no logs to recover: frees a disk's reserve for the metadata log when the disk fills.
    pub fn watch_directories(self: &Rc<Self>) {
        for dir in self.all_dirs() {
            self.core.spawn(self.clone().check_dir_periodically(dir.clone()));
        }
    }

    /// The ids include that of the metadata log's directory, so a node whose other disks were all replaced is not
    /// taken for a new one.
    pub fn disk_identity(&self) -> DiskIdentity {
        let mut epochs = self.data_dirs().map(|dir| dir.clean_shutdown_epoch());
        let first = epochs.next().flatten();
        DiskIdentity {
            directory_ids: self.all_dirs().filter_map(|dir| dir.id()).collect(),
            clean_shutdown_epoch: first.filter(|_| epochs.all(|epoch| epoch == first)),
        }
    }

    /// Writes the clean shutdown markers again, after a start that has opened no log.
    pub async fn restore_clean_shutdown(&self) {
        for dir in self.all_dirs() {
            let Some(epoch) = dir.clean_shutdown_epoch() else { continue };
            let dir = dir.clone();
            if let Err(error) =
                self.core.runtime.offload(Work::Disk(0), move || dir.mark_clean_shutdown(epoch)).await
            {
                warn!("the next start will take the last stop for unclean: {error}");
            }
        }
    }
}
