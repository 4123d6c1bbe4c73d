//! The cleaner's checkpoint: how far a log has been compacted. Kafka keeps this in one
//! `cleaner-offset-checkpoint` for each log directory.
//!
//! Here the file is in the partition's own directory, so it is moved and deleted with the partition. It is
//! written once the cleaned segments are durable, and is synced too. The next pass may remove transaction
//! markers below the checkpoint, and then only this file shows that the transactions which an older producer
//! snapshot lists there are gone.

use std::io;

use crate::log::partition_dir::{PartitionDir, optional};

const FILE_NAME: &str = "cleaner-checkpoint";
const VERSION: &str = "0";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CleanerCheckpoint {
    /// Before this offset, no key occurs twice.
    pub first_dirty: i64,
    /// When all the tombstones before `first_dirty` will have passed their horizons.
    pub tombstones_due_ms: Option<i64>,
}

impl CleanerCheckpoint {
    /// `None` if the file is missing or corrupt.
    pub fn read(partition_dir: &PartitionDir) -> io::Result<Option<Self>> {
        let bytes = optional(partition_dir.disk().read(&partition_dir.path.join(FILE_NAME)))?;
        Ok(bytes.and_then(|bytes| Self::parse(str::from_utf8(&bytes).ok()?)))
    }

    pub fn write(&self, partition_dir: &PartitionDir) -> io::Result<()> {
        let text = format!("{VERSION}\n{} {}\n", self.first_dirty, self.tombstones_due_ms.unwrap_or(-1));
        let _pinned = partition_dir.pin()?;
        let path = partition_dir.path.join(FILE_NAME);
        let temporary = path.with_added_extension("tmp");
        partition_dir.sync(&*partition_dir.disk().write(&temporary, text.as_bytes())?)?;
        partition_dir.disk().rename(&temporary, &path)?;
        partition_dir.sync_names()
    }

    /// Removes the file durably. This is for a checkpoint past the end of its log, which would look valid
    /// once the log had grown.
    pub fn remove(partition_dir: &PartitionDir) -> io::Result<()> {
        partition_dir.disk().remove_file(&partition_dir.path.join(FILE_NAME))?;
        partition_dir.sync_names()
    }

    fn parse(text: &str) -> Option<Self> {
        let (VERSION, line) = text.strip_suffix('\n')?.split_once('\n')? else { return None };
        let (first_dirty, due) = line.split_once(' ')?;
        let due: i64 = due.parse().ok()?;
        Some(Self { first_dirty: first_dirty.parse().ok()?, tombstones_due_ms: (due >= 0).then_some(due) })
    }
}
