//! Making records durable as soon as possible, for acknowledgements that wait for it.

use std::io;
use std::sync::Arc;

use smallvec::SmallVec;

use super::partition_dir::PartitionDir;
use super::{DurableOffset, Log};
use crate::runtime::File;

/// A sync of the records alone. Recovery can rebuild the indexes and snapshots, so the recovery point stays
/// where it is.
///
/// The caller syncs [`DataSync::files`], runs [`DataSync::names`] if that gives a job, and passes the outcome
/// to [`Log::synced`].
pub struct DataSync {
    partition_dir: Arc<PartitionDir>,
    files: SmallVec<[Arc<dyn File>; 2]>,
    end: i64,
    active: i64,
    durable_name: Option<i64>,
}

impl DataSync {
    pub fn files(&self) -> &[Arc<dyn File>] {
        &self.files
    }

    /// Takes the outcome when the log has been closed meanwhile. Linux reports a failed sync only once, so it
    /// must still fail the directory.
    pub fn abandon(self, outcome: io::Result<()>) -> io::Result<()> {
        self.partition_dir.log_dir.check_sync(outcome).or_else(|_| self.partition_dir.log_dir.check())
    }

    /// A blocking job that makes the segment's directory entry durable. Only the first sync of each segment
    /// needs one.
    pub fn names(&self) -> Option<impl FnOnce() -> io::Result<()> + Send + use<>> {
        let partition_dir = self.partition_dir.clone();
        let is_new = self.durable_name.is_none();
        (self.durable_name != Some(self.active)).then_some(move || {
            let _pinned = partition_dir.pin()?;
            partition_dir.sync_names()?;
            if is_new { partition_dir.sync_identity() } else { Ok(()) }
        })
    }
}

impl Log {
    /// What it takes to make everything so far durable. `None` if it already is.
    pub fn sync(&self) -> Option<DataSync> {
        (self.durable.0 < self.active.end).then(|| DataSync {
            partition_dir: self.partition_dir.clone(),
            files: self.segments_from(self.durable.0).map(|segment| segment.file.clone()).collect(),
            end: self.active.end,
            active: self.active.base,
            durable_name: self.durable_name,
        })
    }

    /// Makes everything so far durable. Blocks.
    pub fn sync_now(&mut self) -> io::Result<()> {
        let Some(sync) = self.sync() else { return Ok(()) };
        let outcome = sync.files().iter().try_for_each(|file| file.sync());
        let outcome = outcome.and_then(|()| sync.names().map_or(Ok(()), |job| job()));
        self.synced(sync, outcome)
    }

    /// Takes the outcome of all of a sync's parts. A failure is final for the whole directory.
    pub fn synced(&mut self, sync: DataSync, outcome: io::Result<()>) -> io::Result<()> {
        if !self.is_same_generation(&sync.partition_dir) {
            return sync.abandon(outcome);
        }
        self.partition_dir.log_dir.check_sync(outcome)?;
        self.durable = self.durable.max(DurableOffset(sync.end));
        self.durable_name = self.durable_name.max(Some(sync.active));
        self.assert_offsets();
        Ok(())
    }
}
