//! The checkpoint of high watermarks, Kafka's `replication-offset-checkpoint`.
//!
//! It only keeps the high watermark that consumers see from falling back after a restart. Truncation never
//! depends on it, and a missing file loses no records.

use std::io;
use std::sync::Arc;

use super::LogDir;
use crate::log::Log;
use crate::log::partition_dir::PartitionDir;

impl Log {
    /// The high watermark that was last noted, in this run or the one before, and no lower than the log start
    /// offset.
    pub fn checkpointed_high_watermark(&self) -> i64 {
        self.noted_high_watermark.max(self.start.0)
    }

    /// Notes the high watermark for the directory's next checkpoint. Returns whether it has changed.
    pub fn note_high_watermark(&mut self, offset: i64) -> bool {
        debug_assert!(offset <= self.active.end, "the high watermark is past the log end");
        if std::mem::replace(&mut self.noted_high_watermark, offset) == offset {
            return false;
        }
        let table = &mut *self.partition_dir.log_dir.table();
        let partition = table.partitions.get_mut(&self.partition_dir.name);
        if let Some(partition) =
            partition.filter(|entry| entry.partition_dir.as_ptr() == Arc::as_ptr(&self.partition_dir))
        {
            partition.high_watermark = offset;
            table.high_watermarks_changed = true;
        }
        true
    }
}

impl LogDir {
    /// The checkpointed high watermark of a log that has been recovered up to `end`. A higher checkpoint is
    /// lowered on disk, or it would come to cover new, uncommitted records.
    pub(in crate::log) fn restore_high_watermark(
        &self,
        partition_dir: &PartitionDir,
        end: i64,
    ) -> io::Result<i64> {
        let noted =
            self.table().partitions.get(&partition_dir.name).map_or(0, |partition| partition.high_watermark);
        if noted > end {
            self.lower_checkpoints(&partition_dir.name, end)?;
        }
        Ok(noted.min(end))
    }
}
