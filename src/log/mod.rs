//! A partition's log: its segments, indexes and leader epochs, in Kafka's layout on disk. Kafka's
//! counterparts are `UnifiedLog` and `LocalLog`. docs/internals/storage.md describes the files.
//!
//! A [`Log`] is opened on a helper thread and then belongs to one core. Its methods write to the page cache
//! and read what is already there, and never wait for a disk. Work that would wait is handed out as a *job*:
//! a value whose `run` blocks, and whose outcome is passed back to the log. Each opening of a log is a
//! *generation*. A job from an earlier generation touches no file, and its outcome is ignored.
//!
//! [`Log::assert_offsets`] states how a log's offsets are ordered.

pub mod cleaner;
mod corruption;
mod directory;
mod epochs;
mod files;
mod flush;
mod follower_append;
mod header_check;
mod index;
pub mod journal;
mod names;
mod page_cache;
mod partition_dir;
mod read;
mod recovery;
mod retention;
mod roll;
mod scan;
mod search;
mod segment;
mod snapshots;
mod swap;
mod sync;
#[cfg(test)]
mod tests;
mod truncation;
mod txn_index;

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::Arc;

pub use corruption::HolePolicy;
use corruption::LogCorruption;
pub use directory::{
    DirError, FutureLog, LOCK_FILE, LogDir, LogDirs, LogExtent, LogRange, METADATA_TOPIC, NEARLY_FULL,
    RESERVE, is_out_of_space,
};
use epochs::LeaderEpochCache;
pub use flush::Flush;
pub use follower_append::ReplicatedBatches;
pub use header_check::HeaderCheck;
use header_check::TrustedHeaders;
pub use journal::{JournalBlock, JournalFile, JournalLimits, JournalRefusal};
pub use names::PartitionName;
use page_cache::ReaderWindow;
use partition_dir::PartitionDir;
use read::RecentBatches;
pub use read::{ColdRead, LogRead, LogSlice};
pub use retention::RetentionLimits;
use segment::Segment;
pub use snapshots::StateSnapshot;
pub use sync::SyncPoint;
use txn_index::TransactionIndexes;
pub use txn_index::{AbortedTxn, AbortedTxnSearch, OverlappingTxns};

use crate::config::TopicConfig;
use crate::runtime::File;
use crate::wire::batch::{Batch, BatchHeader, Marker};

/// The log start offset: the first offset that may be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StartOffset(pub i64);

/// The log end offset, which the next record will get. Every earlier record has reached the page cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EndOffset(pub i64);

/// Every record before this offset survives a loss of power, in its segment or in the journal.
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

/// State that is derived from a log's batch headers and transaction markers, such as producer state. The log
/// stores snapshots of the state, and replays the batches after the last snapshot when it is opened.
pub trait ReplayState {
    /// Loads a snapshot. If the snapshot is corrupt, changes nothing and returns false.
    fn restore(&mut self, snapshot: &[u8]) -> bool;
    /// What [`StateSnapshot::encode`] was given to keep. `None` if the snapshot is corrupt.
    fn trailer<'a>(&self, _snapshot: &'a [u8]) -> Option<&'a [u8]> {
        Some(&[])
    }
    /// Applies the next batch after the snapshot. Returns the transaction that the batch aborts, if any.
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

/// The file and position at which the next batch is written. It can be sent to a helper thread.
pub struct LogTail {
    file: Arc<dyn File>,
    position: u64,
}

impl LogTail {
    /// Blocks only if the disk is in trouble. `None` if opening the file would mean a wait.
    pub fn try_write<'a>(&self, batches: impl Iterator<Item = &'a Batch>) -> Option<io::Result<()>> {
        let written = self.write_parts(batches, |parts| self.file.try_write_at(self.position, parts));
        written.map(|done| done.then_some(())).transpose()
    }

    /// Blocks.
    pub fn write<'a>(self, batches: impl IntoIterator<Item = &'a Batch>) -> io::Result<()> {
        self.write_parts(batches.into_iter(), |parts| self.file.write_at(self.position, parts))
    }

    fn write_parts<'a, T>(
        &self,
        mut batches: impl Iterator<Item = &'a Batch>,
        write: impl FnOnce(&[IoSlice<'_>]) -> io::Result<T>,
    ) -> io::Result<T> {
        let split = |batch: &'a Batch| (batch.header.to_bytes(), &batch.body[..]);
        let Some(first) = batches.next().map(split) else { return write(&[]) };
        let later: Vec<_> = batches.map(split).collect();
        if later.is_empty() {
            return write(&[&first.0[..], first.1].map(IoSlice::new));
        }
        let parts = std::iter::once(&first).chain(&later).flat_map(|(header, body)| [&header[..], body]);
        self.undo_if_failed(write(&parts.map(IoSlice::new).collect::<Vec<_>>()))
    }

    /// Truncates the file after a failed write of several batches. The write may have left whole ones, which
    /// recovery would otherwise find behind later appends.
    fn undo_if_failed<T>(&self, written: io::Result<T>) -> io::Result<T> {
        written.inspect_err(|_| drop(self.file.truncate(self.position)))
    }
}

/// One partition's log, in one generation.
pub struct Log {
    partition_dir: Arc<PartitionDir>,
    config: LogConfig,
    /// Every segment but the active one, oldest first.
    sealed: VecDeque<Segment>,
    active: Segment,
    /// When the active segment got its first batch.
    first_append: Option<roll::FirstAppend>,
    recent: RecentBatches,
    trusted: TrustedHeaders,
    readers: ReaderWindow,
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
    syncs: sync::SyncState,
    /// Below this offset the indexes and snapshots are durable too, so a restart checks nothing there.
    recovery_point: i64,
    /// The end of the last gap in offsets that a follower has appended. Compaction on the leader leaves such
    /// gaps.
    last_gap_end: i64,
    corruption: LogCorruption,
    noted_high_watermark: i64,
    /// The base offset of the newest segment whose directory entry is known to be durable.
    durable_name: Option<i64>,
    /// How many bytes of the active segment the kernel has been asked to write back.
    written_back: u64,
    /// A failed write may have left bytes past the end of the active segment.
    has_partial_write: bool,
    running: RunningJobs,
    cleaner: cleaner::CleanerState,
}

/// The jobs that have been handed out and have not come back. There is at most one of each kind.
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

    /// The offset after the last readable record. It is below the log end offset if the last records were
    /// lost to corruption.
    pub fn end_of_records(&self) -> i64 {
        self.segments()
            .rev()
            .find(|segment| segment.size > 0)
            .map_or(self.start.0, |segment| segment.end.max(self.start.0))
    }

    pub fn durable_offset(&self) -> DurableOffset {
        self.durable
    }

    pub fn name(&self) -> &PartitionName {
        &self.partition_dir.name
    }

    pub fn dir(&self) -> &Arc<LogDir> {
        &self.partition_dir.log_dir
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

    /// Stamps `batch` with the next offset and `leader_epoch`. The caller writes it to [`Log::tail`] and
    /// calls [`Log::appended_as_leader`] or [`Log::append_failed`], and must neither append nor roll in between.
    pub fn prepare_as_leader(
        &self,
        batch: &mut Batch,
        leader_epoch: i32,
        now_ms: i64,
    ) -> Result<(), AppendError> {
        self.partition_dir.log_dir.check()?;
        batch.stamp(self.active.end, leader_epoch);
        if self.running.roll || self.must_roll_for(&batch.header, now_ms) {
            return Err(AppendError::NeedsRoll);
        }
        Ok(())
    }

    /// Stamps `batch` to follow `previous`, and returns true, if the segment has room for it behind the `joined`
    /// bytes that have been prepared for the same write.
    pub fn join_as_leader(
        &self,
        batch: &mut Batch,
        previous: &BatchHeader,
        joined: usize,
        now_ms: i64,
    ) -> bool {
        let mut header = batch.header;
        header.base_offset = previous.next_offset();
        // A segment's first batch goes alone, since the others' ages are measured from it.
        let fits = self.first_append.is_some() && self.fits_behind(joined, &header, now_ms);
        if fits {
            batch.stamp(header.base_offset, previous.leader_epoch);
        }
        fits
    }

    /// When the last batch was appended, by this broker's clock.
    pub fn last_modified_ms(&self) -> i64 {
        self.active.last_modified_ms
    }

    pub fn tail(&self) -> LogTail {
        LogTail { file: self.active.file.clone(), position: self.active.size }
    }

    /// For a batch that [`Log::prepare_as_leader`] stamped, once it has been written.
    pub fn appended_as_leader(&mut self, header: &BatchHeader, now_ms: i64) {
        debug_assert_eq!(
            header.base_offset, self.active.end,
            "the log has moved since the batch was stamped"
        );
        self.push(header, now_ms);
    }

    /// For a write to the tail that has failed.
    pub fn append_failed(&mut self) {
        self.has_partial_write = true;
    }

    /// Accounts for a batch that has been written to the tail.
    fn push(&mut self, header: &BatchHeader, now_ms: i64) {
        debug_assert!(!self.running.roll, "a batch was appended during a roll");
        let position = self.active.size;
        self.active.push(header, self.config.index_interval_bytes);
        self.first_append
            .get_or_insert(roll::FirstAppend { timestamp: header.max_timestamp, clock_ms: now_ms });
        self.active.last_modified_ms = now_ms;
        self.recent.push(header, position, now_ms);
        self.trusted.note_append(header.base_offset, now_ms);
        self.epochs.assign(header.leader_epoch, header.base_offset);
        self.assert_offsets();
    }

    /// All three steps of an append.
    #[cfg(any(test, fuzzing))]
    pub fn append(&mut self, batch: &mut Batch, leader_epoch: i32, now_ms: i64) -> Result<(), AppendError> {
        self.prepare_as_leader(batch, leader_epoch, now_ms)?;
        self.tail().write([&*batch]).inspect_err(|_| self.append_failed())?;
        self.appended_as_leader(&batch.header, now_ms);
        Ok(())
    }

    /// Checks the order of the log's offsets. It holds after any recovery, whatever was on the disk.
    fn assert_offsets(&self) {
        debug_assert!(self.saved_start <= self.start, "the checkpoint is ahead of the log start offset");
        debug_assert!(self.start.0 <= self.active.end, "the log starts after its end");
        debug_assert!(
            self.recovery_point <= self.durable.0,
            "the recovery point is above the durable offset"
        );
        debug_assert!(self.durable.0 <= self.active.end, "the durable offset is past the log end");
        debug_assert!(
            self.written_back <= self.active.size,
            "write-back is past the end of the active segment"
        );
    }

    /// Like [`Log::assert_offsets`], for when the list of segments has changed.
    fn assert_segments(&self) {
        debug_assert!(
            self.segments().is_sorted_by(|segment, next| segment.end <= next.base),
            "segments overlap"
        );
        self.assert_offsets();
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

    /// Whether a job came from this log, and not from an earlier generation of the same partition.
    fn is_same_generation(&self, partition_dir: &Arc<PartitionDir>) -> bool {
        Arc::ptr_eq(&self.partition_dir, partition_dir)
    }
}
