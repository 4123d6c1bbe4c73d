//! The checkpoint of high watermarks. It only spares readers a step back after a restart: no truncation
//! goes by it, and a missing one costs nothing.

use std::io;
use std::sync::Arc;

use super::LogDir;
use crate::log::Log;
use crate::log::home::PartitionDir;

impl Log {
    /// What was last noted, in this run or the one before, within the log's range.
    pub fn checkpointed_high_watermark(&self) -> i64 {
        self.noted_high_watermark.max(self.start.0)
    }

    /// Notes the high watermark for the directory's next checkpoint, and says whether it is news.
    pub fn note_high_watermark(&mut self, offset: i64) -> bool {
        if std::mem::replace(&mut self.noted_high_watermark, offset) == offset {
            return false;
        }
        let table = &mut *self.home.log_dir.table();
        let partition = table.partitions.get_mut(&self.home.name);
        if let Some(partition) = partition.filter(|it| it.home.as_ptr() == Arc::as_ptr(&self.home)) {
            partition.high_watermark = offset;
            table.high_watermarks_changed = true;
        }
        true
    }
}

impl LogDir {
    /// For a log that has been recovered up to `end`. A claim past that would soon cover other records.
    pub(in crate::log) fn restore_high_watermark(&self, home: &PartitionDir, end: i64) -> io::Result<i64> {
        let noted = self.table().partitions.get(&home.name).map_or(0, |partition| partition.high_watermark);
        if noted > end {
            self.lower_checkpoints(&home.name, end)?;
        }
        Ok(noted.min(end))
    }
}
