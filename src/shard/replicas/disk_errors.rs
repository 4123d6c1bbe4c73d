//! What a failed read or write says about its log and its directory, and what the client is told.
//!
//! Every code here is one that clients retry after. Marking a directory as failed is what Kafka's
//! `LogDirFailureChannel` does (KIP-112).

use std::io;

use tracing::error;

use super::hosted::PartitionRef;
use super::{LogEvent, ReplicaManager};
use crate::log::{LogDir, is_out_of_space};
use crate::metadata::PartitionId;
use crate::wire::ErrorCode;

/// Marks `dir` as full or as failed, if `error` shows that it is. Returns whether it does.
pub fn mark_dir_if_at_fault(dir: &LogDir, error: &io::Error) -> bool {
    let is_broken =
        error.raw_os_error() == Some(libc::EIO) || error.kind() == io::ErrorKind::ReadOnlyFilesystem;
    if is_broken {
        dir.fail(error);
    } else if is_out_of_space(error) {
        dir.mark_full();
    }
    is_broken || is_out_of_space(error)
}

/// Logs a failed read, and returns what the client is told.
pub fn read_failed(error: &io::Error) -> ErrorCode {
    error!("cannot read a log: {error}");
    ErrorCode::KafkaStorageError
}

impl PartitionRef {
    /// For a failed write, roll, sync or flush.
    pub fn storage_failed(&self, error: &io::Error) -> ErrorCode {
        let hosted = self.borrow();
        // A full or failed directory is logged once, not for each of its partitions.
        if hosted.dir.as_ref().is_some_and(|dir| !mark_dir_if_at_fault(dir, error) && dir.check().is_ok()) {
            error!(partition = %hosted.name, "cannot write to the log: {error}");
        }
        ErrorCode::KafkaStorageError
    }
}

impl ReplicaManager {
    /// For a read that failed on a helper thread.
    pub fn lookup_failed(&self, id: PartitionId, error: &io::Error) -> ErrorCode {
        let is_corrupt = self.get(id).is_ok_and(|partition| self.record_corruption(&partition, error));
        if is_corrupt { ErrorCode::KafkaStorageError } else { read_failed(error) }
    }

    /// Returns whether `error` shows that the log is corrupt.
    pub fn record_corruption(&self, partition: &PartitionRef, error: &io::Error) -> bool {
        let was_corrupt = partition.is_corrupt();
        let shows_corruption =
            partition.with_replica(|replica| replica.log.record_corruption(error)) == Ok(true);
        if !was_corrupt && partition.is_corrupt() {
            self.log_events.push((partition.clone(), LogEvent::Corrupt));
        }
        shows_corruption
    }

    /// Like [`PartitionRef::storage_failed`], for an append or a roll, whose repeated failures count as a fault.
    pub(super) fn write_failed(&self, partition: &PartitionRef, error: &io::Error) -> ErrorCode {
        if let Some(log_end) = partition.log_end_offset() {
            self.health.record_write_failure(partition.id(), log_end);
        }
        partition.storage_failed(error)
    }
}
