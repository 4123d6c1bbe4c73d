//! The log directory's part in truncating a log, partly or fully.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::partitions::RemovalCause;
use super::{CheckpointOffsets, LogDir, lock};
use crate::log::partition_dir::PartitionDir;
use crate::log::partition_dir::PartitionUnavailable::Removed;
use crate::log::recovery::RecoveryParams;
use crate::log::{Log, LogConfig, PartitionName};
use crate::wire::Uuid;

impl LogDir {
    /// Passes a partition's directory from `old`, which has been retired, to a new generation.
    pub(in crate::log) fn reopen(self: &Arc<Self>, old: &Arc<PartitionDir>) -> io::Result<Arc<PartitionDir>> {
        debug_assert!(old.is_retired(), "two generations would share a directory");
        let _guard = lock(&self.discarding);
        self.topic_of(old)?;
        let partition_dir = Arc::new(PartitionDir::new(self.clone(), old.name.clone()));
        self.table().partitions.get_mut(&old.name).ok_or(Removed)?.partition_dir =
            Arc::downgrade(&partition_dir);
        Ok(partition_dir)
    }

    /// Durably lowers the partition's recovery point and high watermark to `end`, if they are higher.
    pub(in crate::log) fn lower_checkpoints(
        &self,
        name: &PartitionName,
        end: i64,
    ) -> io::Result<RecoveryParams> {
        let known = {
            let table = &mut *self.table();
            let partition = table.partitions.get_mut(name).ok_or(Removed)?;
            table.recovery_points_changed |= partition.recovery_point > Some(end);
            table.high_watermarks_changed |= partition.high_watermark > end;
            partition.recovery_point = partition.recovery_point.min(Some(end));
            partition.high_watermark = partition.high_watermark.min(end);
            RecoveryParams {
                start: partition.start,
                recovery_point: partition.recovery_point,
                was_open: false,
            }
        };
        self.retry_with_reserve(|| self.write_checkpoints()).map(|()| known)
    }

    /// Discards `old` or moves it `aside`, and creates an empty log that starts at `offset`. A crash in
    /// between leaves no log.
    pub(in crate::log) fn replace_log(
        self: &Arc<Self>,
        old: Log,
        offset: i64,
        config: LogConfig,
        aside: Option<&Path>,
    ) -> io::Result<Log> {
        let name = old.name().clone();
        let topic_id = self.topic_of(&old.partition_dir)?;
        let cause = aside.map_or(RemovalCause::Obsolete, RemovalCause::Stray);
        let discarded =
            self.remove_partition(&name, cause, |partition| partition.topic_id == Some(topic_id))?;
        drop(old);
        match discarded {
            Some(discarded) => self.purge(&discarded)?,
            None if aside.is_some_and(|aside| self.disk.list(aside).is_ok()) => {}
            None => return Err(Removed.into()),
        }
        self.retry_with_reserve(|| self.write_checkpoints())?;

        let partition_dir = Arc::new(PartitionDir::new(self.clone(), name));
        let _pinned = partition_dir.pin()?;
        if self.register(&partition_dir, topic_id)?.is_some() {
            return Err(Removed.into());
        }
        let log = self.create_log(&partition_dir, topic_id, offset, config)?;
        partition_dir.sync(&*log.active.file)?;
        partition_dir.sync_names()?;
        partition_dir.sync_identity()?;
        self.record(&partition_dir.name, CheckpointOffsets { recovery: offset, start: offset });
        self.retry_with_reserve(|| self.write_checkpoints()).map(|()| log)
    }

    fn topic_of(&self, partition_dir: &Arc<PartitionDir>) -> io::Result<Uuid> {
        let table = self.table();
        let partition = table
            .partitions
            .get(&partition_dir.name)
            .filter(|entry| entry.partition_dir.as_ptr() == Arc::as_ptr(partition_dir));
        partition.and_then(|partition| partition.topic_id).ok_or_else(|| Removed.into())
    }
}
