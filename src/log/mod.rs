//! A partition's log, in Kafka's layout. docs/internals/storage.md describes the files.
//!
//! A [`Log`] is opened on a helper thread and then belongs to one core. Its methods write to the page
//! cache and read what is already there, and never wait for a disk. Whatever would wait is handed out as
//! a job: a value whose `run` blocks, and whose outcome goes back to the log. A job that outlives its log
//! touches no file, and its outcome is ignored.

mod aborts;
pub mod cleaner;
mod copying;
mod damage;
mod directory;
mod epochs;
mod files;
mod flush;
mod home;
mod index;
mod names;
mod read;
mod recovery;
mod retention;
mod roll;
mod scan;
mod scrutiny;
mod search;
mod segment;
mod snapshots;
mod swap;
mod sync;
#[cfg(test)]
mod tests;
mod truncation;

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::Arc;

use aborts::TransactionIndexes;
pub use aborts::{AbortedTxn, AbortedTxnSearch, OverlappingTxns};
pub use copying::ReplicatedBatches;
pub use damage::Hole;
use damage::LogCorruption;
pub use directory::{
    DirError, FutureLog, LogDir, LogDirs, LogExtent, LogRange, METADATA_TOPIC, NEARLY_FULL, RESERVE,
    is_out_of_space,
};
use epochs::LeaderEpochCache;
pub use flush::Flush;
use home::PartitionDir;
pub use names::PartitionName;
use read::RecentBatches;
pub use read::{ColdRead, LogRead, LogSlice};
pub use retention::RetentionLimits;
pub use scrutiny::HeaderCheck;
use scrutiny::TrustedHeaders;
pub use search::TimestampSearch;
use segment::Segment;
pub use snapshots::StateSnapshot;

use crate::config::TopicConfig;
use crate::runtime::File;
use crate::wire::batch::{Batch, BatchHeader, Marker};

/// The first offset that may be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StartOffset(pub i64);

/// The offset that the next record will get. All before it has reached the page cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EndOffset(pub i64);

/// All before this offset survives a loss of power.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DurableOffset(pub i64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LogConfig {
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub index_interval_bytes: u64,
    /// A segment is rolled once either of its indexes is this large.
    pub max_index_bytes: u64,
}

impl LogConfig {
    /// `random` picks the jitter, which keeps a topic's partitions from all rolling at once.
    pub fn of(topic: &TopicConfig, random: u64) -> Self {
        let jitter = random.checked_rem(topic.segment_jitter_ms.min(topic.segment_ms) as u64).unwrap_or(0);
        Self {
            segment_bytes: topic.segment_bytes,
            segment_ms: topic.segment_ms - jitter as i64,
            index_interval_bytes: topic.index_interval_bytes,
            max_index_bytes: topic.segment_index_bytes as u64,
        }
    }
}

/// State that follows from a log's batch headers and markers, such as its producers'. The log keeps snapshots of it.
pub trait ReplayState {
    /// Starts from a snapshot. If that is damaged, changes nothing and returns false.
    fn restore(&mut self, snapshot: &[u8]) -> bool;
    /// What [`StateSnapshot::encode`] was given to keep. `None` if the snapshot is damaged.
    fn trailer<'a>(&self, _snapshot: &'a [u8]) -> Option<&'a [u8]> {
        Some(&[])
    }
    /// Takes in the next batch after the snapshot, and returns the transaction that it aborts.
    fn replay(&mut self, header: &BatchHeader, marker: Option<Marker>) -> Option<AbortedTxn>;
}

#[derive(Debug, thiserror::Error)]
pub enum AppendError {
    /// Run [`Log::roll`], or wait for the roll that is running, and append the batch again.
    #[error("the batch needs a new segment")]
    NeedsRoll,
    /// Nothing was appended. Unless the directory has failed, a later append may succeed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<AppendError> for io::Error {
    fn from(error: AppendError) -> Self {
        match error {
            AppendError::Io(error) => error,
            other => Self::other(other),
        }
    }
}

/// Where the next batch goes.
pub struct LogTail {
    file: Arc<dyn File>,
    position: u64,
}

impl LogTail {
    /// Blocks only if the disk is in trouble. `None` if opening the file would mean a wait.
    pub fn try_write(&self, batch: &Batch) -> Option<io::Result<()>> {
        let header = batch.header.to_bytes();
        let written = self.file.try_write_at(self.position, &[&header[..], &batch.body].map(IoSlice::new));
        written.map(|done| done.then_some(())).transpose()
    }

    /// Blocks.
    pub fn write(self, batch: &Batch) -> io::Result<()> {
        self.file.write_at(self.position, &[&batch.header.to_bytes()[..], &batch.body].map(IoSlice::new))
    }
}

pub struct Log {
    home: Arc<PartitionDir>,
    config: LogConfig,
    /// Oldest first.
    sealed: VecDeque<Segment>,
    active: Segment,
    /// When the active segment got its first batch.
    first_append: Option<roll::FirstAppend>,
    recent: RecentBatches,
    trusted: TrustedHeaders,
    epochs: LeaderEpochCache,
    /// The offsets of the snapshot files, ascending.
    snapshots: Vec<i64>,
    snapshot_decision: snapshots::SnapshotDecision,
    txn_indexes: TransactionIndexes,
    /// Segments that have left the log, and whose files the next flush removes.
    pending_deletion: Vec<i64>,

    start: StartOffset,
    /// The start offset as the directory's checkpoint has it.
    saved_start: StartOffset,
    durable: DurableOffset,
    /// Below this, indexes and snapshots are durable too, so a restart checks nothing.
    recovery_point: i64,
    /// Where the last gap that was appended ends.
    last_gap_end: i64,
    corruption: LogCorruption,
    noted_high_watermark: i64,
    /// The newest segment whose name is known to be durable.
    durable_name: Option<i64>,
    /// How much of the active segment has been sent on its way to the disk.
    written_back: u64,
    /// A failed write may have left bytes past the end of the active segment.
    has_partial_write: bool,
    running: RunningJobs,
    cleaner: cleaner::CleanerState,
}

/// The jobs that are out. At most one of each kind is.
#[derive(Default)]
struct RunningJobs {
    roll: bool,
    flush: bool,
    write_behind: bool,
    cleaning: bool,
}

impl Log {
    pub fn start_offset(&self) -> StartOffset {
        self.start
    }

    pub fn end_offset(&self) -> EndOffset {
        EndOffset(self.active.end)
    }

    /// Short of the end offset if the last records were lost to damage.
    pub fn end_of_records(&self) -> i64 {
        self.segments().rev().find(|it| it.size > 0).map_or(self.start.0, |it| it.end.max(self.start.0))
    }

    pub fn durable_offset(&self) -> DurableOffset {
        self.durable
    }

    pub fn name(&self) -> &PartitionName {
        &self.home.name
    }

    pub fn dir(&self) -> &Arc<LogDir> {
        &self.home.log_dir
    }

    /// The bytes in all segments, without their indexes.
    pub fn size(&self) -> u64 {
        self.segments().map(|segment| segment.size).sum()
    }

    /// Each segment's base offset, oldest first.
    pub fn segment_offsets(&self) -> impl DoubleEndedIterator<Item = i64> {
        self.segments().map(|segment| segment.base)
    }

    pub fn reconfigure(&mut self, config: LogConfig) {
        self.config = config;
    }

    /// Notes that a leader's epoch starts at the end of the log, whether or not it ever appends.
    pub fn assign_epoch_start_offset(&mut self, epoch: i32) {
        self.epochs.assign(epoch, self.active.end);
    }

    /// The greatest epoch that is not above `epoch`, and the offset at which it ends.
    /// `None` for a negative epoch, or one that the log has not reached.
    pub fn end_offset_for_epoch(&self, epoch: i32) -> Option<(i32, i64)> {
        self.epochs.end_offset_for(epoch, self.active.end).map(|(epoch, end)| (epoch, end.max(self.start.0)))
    }

    /// The epoch in which `offset` was written, or will be.
    pub fn epoch_at(&self, offset: i64) -> Option<i32> {
        self.epochs.at(offset)
    }

    /// Stamps `batch` with the next offset and `leader_epoch`. Write it to [`Log::tail`], tell
    /// [`Log::appended_as_leader`] how that went, and in between neither append nor roll.
    pub fn prepare_as_leader(
        &self,
        batch: &mut Batch,
        leader_epoch: i32,
        now_ms: i64,
    ) -> Result<(), AppendError> {
        self.home.log_dir.check()?;
        batch.stamp(self.active.end, leader_epoch);
        if self.running.roll || self.must_roll_for(&batch.header, now_ms) {
            return Err(AppendError::NeedsRoll);
        }
        Ok(())
    }

    pub fn tail(&self) -> LogTail {
        LogTail { file: self.active.file.clone(), position: self.active.size }
    }

    pub fn appended_as_leader(
        &mut self,
        header: &BatchHeader,
        written: io::Result<()>,
        now_ms: i64,
    ) -> io::Result<()> {
        written.inspect_err(|_| self.has_partial_write = true)?;
        self.push(header, now_ms);
        Ok(())
    }

    /// Accounts for a batch that has been written to the tail.
    fn push(&mut self, header: &BatchHeader, now_ms: i64) {
        let position = self.active.size;
        self.active.push(header, self.config.index_interval_bytes);
        self.first_append
            .get_or_insert(roll::FirstAppend { timestamp: header.max_timestamp, clock_ms: now_ms });
        self.active.last_modified_ms = now_ms;
        self.recent.push(header, position, now_ms);
        self.trusted.note_append(header.base_offset, now_ms);
        self.epochs.assign(header.leader_epoch, header.base_offset);
    }

    /// All three steps of an append.
    #[cfg(any(test, fuzzing))]
    pub fn append(&mut self, batch: &mut Batch, leader_epoch: i32, now_ms: i64) -> Result<(), AppendError> {
        self.prepare_as_leader(batch, leader_epoch, now_ms)?;
        Ok(self.appended_as_leader(&batch.header, self.tail().write(batch), now_ms)?)
    }

    fn segments(&self) -> impl DoubleEndedIterator<Item = &Segment> {
        self.sealed.iter().chain([&self.active])
    }

    /// The segments that hold a batch at or after `offset`.
    fn segments_from(&self, offset: i64) -> impl Iterator<Item = &Segment> {
        let first = self.sealed.partition_point(|segment| segment.end <= offset);
        let rest = self.sealed.range(first..).chain([&self.active]);
        rest.filter(move |segment| segment.size > 0 && segment.end > offset)
    }

    fn segment_mut(&mut self, base: i64) -> Option<&mut Segment> {
        if base == self.active.base {
            return Some(&mut self.active);
        }
        let found = self.sealed.binary_search_by_key(&base, |segment| segment.base).ok()?;
        self.sealed.get_mut(found)
    }

    /// Whether a job came from this log, and not from an earlier opening of the same partition.
    fn is_same_generation(&self, home: &Arc<PartitionDir>) -> bool {
        Arc::ptr_eq(&self.home, home)
    }
}
