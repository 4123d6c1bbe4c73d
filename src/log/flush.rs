//! The background work that follows appends: writing indexes, advancing the recovery point, and deleting old
//! segments. Kafka's counterpart is `UnifiedLog.flush`, with the checkpointing in `LogManager`.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::directory::CheckpointOffsets;
use super::names::{self, FileKind};
use super::partition_dir::PartitionDir;
use super::segment::IndexWrites;
use super::snapshots::{self, SnapshotDecision, StateSnapshot};
use super::sync::TailPosition;
use super::txn_index::TxnIndexWrite;
use super::{Log, LogDir, StartOffset, epochs, is_out_of_space, page_cache};
use crate::runtime::File;

/// Write-back is started each time that this much has been appended.
const WRITE_BACK_BYTES: u64 = 8 << 20;
/// Write-back stops at a multiple of this, short of the pages that are still being filled.
const WRITE_BACK_ALIGNMENT: u64 = 2 << 20;
/// Stands for both in a log that uses the journal, whose writes would otherwise wait behind megabytes.
const JOURNALED_WRITE_BACK_BYTES: u64 = 256 << 10;
pub(super) const MAX_UNWRITTEN_ENTRIES: usize = 2048;
/// For more logs than this, one sync of the file system is cheaper than half a dozen for each.
pub(super) const MAX_SEPARATE_SYNCS: usize = 16;

/// A job that starts write-back and writes index entries, so that a busy log holds few dirty pages and
/// unwritten entries. It also gives up the pages that readers have finished with. It waits for no sync.
pub struct WriteBehind {
    partition_dir: Arc<PartitionDir>,
    file: Arc<dyn File>,
    range: Range<u64>,
    evict_before: u64,
    indexes: IndexWrites,
    aborts: Option<TxnIndexWrite>,
}

pub struct WrittenBehind {
    partition_dir: Arc<PartitionDir>,
    indexes: io::Result<(IndexWrites, Option<TxnIndexWrite>)>,
}

impl WriteBehind {
    /// Blocks.
    pub fn run(self) -> WrittenBehind {
        self.file.evict(0..self.evict_before);
        if !self.range.is_empty() {
            self.file.start_write_back(self.range.start, self.range.end - self.range.start);
        }
        let written = self.partition_dir.pin().and_then(|_pinned| {
            self.indexes.run()?;
            self.aborts.iter().try_for_each(|write| write.run(&self.partition_dir).map(drop))
        });
        WrittenBehind {
            partition_dir: self.partition_dir,
            indexes: written.map(|()| (self.indexes, self.aborts)),
        }
    }
}

/// A job that makes a log durable, checkpoints its recovery point and start offset, and only then deletes
/// files.
pub struct Flush {
    partition_dir: Arc<PartitionDir>,
    points: CheckpointOffsets,
    active: i64,
    end: TailPosition,
    is_new: bool,
    indexes: Vec<IndexWrites>,
    aborts: Vec<TxnIndexWrite>,
    /// What the next round of syncs covers.
    files: Vec<Arc<dyn File>>,
    /// The producer snapshot and its trailer, until they have been written.
    snapshot: Option<(Box<dyn StateSnapshot>, Vec<u8>)>,
    has_snapshot: bool,
    snapshot_decision: SnapshotDecision,
    epochs: Option<(epochs::SavedEpochs, Vec<u8>)>,
    deletable_segments: Vec<i64>,
    /// How many of the deletable segments lie below the last recovery point. On a full disk they can be
    /// deleted before anything is written.
    deletable_early: usize,
    /// How many segments were deleted early in that way.
    deleted_early: usize,
    deletable_snapshots: Vec<i64>,
}

pub struct Flushed {
    flush: Flush,
    outcome: io::Result<()>,
}

impl Flush {
    /// Runs the flushes of logs in one directory, sharing their syncs. Blocks.
    ///
    /// The outcomes come in the same order.
    pub fn run_all(dir: &LogDir, flushes: Vec<Self>) -> Vec<Flushed> {
        debug_assert!(
            flushes.iter().all(|flush| std::ptr::eq(&*flush.partition_dir.log_dir, dir)),
            "a flush belongs to another log directory"
        );
        let mut all: Vec<_> = flushes.into_iter().map(|flush| Flushed { flush, outcome: Ok(()) }).collect();
        Self::attempt(dir, &mut all);
        for flushed in all.iter_mut().filter(|flushed| flushed.flush.deletable_early > 0) {
            if flushed.outcome.as_ref().is_err_and(is_out_of_space) {
                flushed.outcome = flushed.flush.free_space();
                Self::attempt(dir, std::slice::from_mut(flushed));
            }
        }
        all
    }

    /// Leaves old snapshots to a later flush. Removing thousands of files would hold up a stop.
    pub fn for_shutdown(self) -> Self {
        Self { deletable_snapshots: Vec::new(), ..self }
    }

    fn attempt(dir: &LogDir, all: &mut [Flushed]) {
        for_each(all, Self::write);
        sync_all(dir, all);
        // The snapshot is written only once the records before it are durable. It thus serves as a recovery
        // point, even in a partition that is moved by hand.
        for_each(all, Self::write_snapshot);
        sync_all(dir, all);
        for_each(all, Self::record);
        for_all(all, dir.write_checkpoints());
        for_each(all, Self::delete_files);
    }

    /// Deletes segments before the checkpoint is written, oldest first and each durably, so that a crash
    /// leaves a log that starts later but has no hole.
    fn free_space(&mut self) -> io::Result<()> {
        let _pinned = self.partition_dir.pin()?;
        for &base in &self.deletable_segments[..self.deletable_early] {
            self.indexes.retain(|writes| writes.base() != base);
            self.partition_dir.remove_segment(base)?;
            self.partition_dir.sync_names()?;
            self.deleted_early += 1;
        }
        Ok(())
    }

    fn write(&mut self) -> io::Result<()> {
        self.indexes.iter().try_for_each(IndexWrites::run)?;
        let partition_dir = &self.partition_dir;
        for write in &self.aborts {
            self.files.push(write.run(partition_dir)?);
        }
        if let Some((_, epochs)) = &self.epochs {
            self.files
                .push(partition_dir.disk().write(&partition_dir.path.join(names::LEADER_EPOCHS), epochs)?);
        }
        Ok(())
    }

    fn write_snapshot(&mut self) -> io::Result<()> {
        let path = self.partition_dir.file(FileKind::Snapshot, self.points.recovery);
        self.files.clear();
        if let Some((snapshot, trailer)) = &self.snapshot {
            self.files.push(self.partition_dir.disk().write(&path, &snapshot.encode(trailer))?);
        }
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.files.iter().try_for_each(|file| self.partition_dir.sync(&**file))?;
        self.partition_dir.sync_names()?;
        if std::mem::take(&mut self.is_new) { self.partition_dir.sync_identity() } else { Ok(()) }
    }

    fn record(&mut self) -> io::Result<()> {
        self.files.clear();
        // Freeing the snapshot takes time in proportion to how much the state has changed since, so it is
        // done here and not on a core.
        self.snapshot = None;
        self.partition_dir.log_dir.record(&self.partition_dir.name, self.points);
        Ok(())
    }

    fn delete_files(&mut self) -> io::Result<()> {
        // A file that is still referenced when it is deleted has to be kept open, which costs a descriptor.
        self.indexes.retain(|writes| self.deletable_segments.binary_search(&writes.base()).is_err());
        self.deletable_segments.iter().try_for_each(|&base| self.partition_dir.remove_segment(base))?;
        self.deletable_snapshots
            .iter()
            .try_for_each(|&offset| self.partition_dir.remove(FileKind::Snapshot, offset))
    }
}

fn sync_all(dir: &LogDir, all: &mut [Flushed]) {
    if all.len() > MAX_SEPARATE_SYNCS {
        for_all(all, dir.check_sync(dir.disk().sync_file_system(dir.path())));
    } else {
        for_each(all, Flush::sync);
    }
}

/// Takes one step of each flush that has not failed.
fn for_each(all: &mut [Flushed], step: fn(&mut Flush) -> io::Result<()>) {
    for flushed in all.iter_mut().filter(|flushed| flushed.outcome.is_ok()) {
        let partition_dir = flushed.flush.partition_dir.clone();
        flushed.outcome = partition_dir.pin().and_then(|_pinned| step(&mut flushed.flush));
    }
}

/// Gives each flush the outcome of a step that they shared.
fn for_all(all: &mut [Flushed], outcome: io::Result<()>) {
    if let Err(error) = outcome {
        all.iter_mut()
            .for_each(|flushed| flushed.outcome = Err(io::Error::new(error.kind(), error.to_string())));
    }
}

impl Log {
    pub fn wants_write_behind(&self) -> bool {
        // A page can be given up only once it has been written back.
        let step = if self.readers.has_consumer() { page_cache::STEP } else { WRITE_BACK_BYTES };
        let behind = self.active.size - self.written_back >= self.write_back_step(step)
            || self.active.unwritten_entries().max(self.txn_indexes.newest_unwritten())
                >= MAX_UNWRITTEN_ENTRIES;
        behind && !self.running.write_behind
    }

    fn write_back_step(&self, usual: u64) -> u64 {
        if self.syncs.is_journaled { JOURNALED_WRITE_BACK_BYTES } else { usual }
    }

    /// `may_evict` is the caller's word that nobody but the log's present readers will want its records soon.
    pub fn write_behind(&mut self, may_evict: bool, now_ms: i64) -> Option<WriteBehind> {
        if !self.wants_write_behind() {
            return None;
        }
        self.running.write_behind = true;
        let aligned = self.active.size - self.active.size % self.write_back_step(WRITE_BACK_ALIGNMENT);
        let range = self.written_back..aligned.max(self.written_back);
        self.written_back = range.end;
        let unneeded = self.readers.unneeded_before(self.active.size, now_ms);
        let evict_before =
            if may_evict { unneeded.min(range.start - range.start % WRITE_BACK_ALIGNMENT) } else { 0 };
        let file = self.active.file.clone();
        let indexes = self.active.pending_writes();
        Some(WriteBehind {
            partition_dir: self.partition_dir.clone(),
            file,
            range,
            evict_before,
            indexes,
            aborts: self.txn_indexes.newest_write(),
        })
    }

    pub fn written_behind(&mut self, written: WrittenBehind) -> io::Result<()> {
        if self.is_same_generation(&written.partition_dir) {
            debug_assert!(self.running.write_behind, "no write-behind was running");
            self.running.write_behind = false;
            let (indexes, aborts) = written.indexes?;
            self.mark_written(&indexes);
            aborts.iter().for_each(|write| self.txn_indexes.mark_written(write, false));
        }
        Ok(())
    }

    fn mark_written(&mut self, writes: &IndexWrites) {
        if let Some(segment) = self.segment_mut(writes.base()) {
            segment.mark_written(writes);
        }
    }

    /// Whether a flush is worth having soon: after a roll, or to delete records.
    pub fn wants_flush(&self) -> bool {
        let rolled = self.sealed.back().is_some_and(|last| !self.is_flushed(last))
            || self.owes_snapshot()
            || self.txn_indexes.first_unsynced().is_some_and(|base| base < self.active.base);
        rolled
            || self.saved_start < self.start
            || self.deletable_segments() > 0
            || !self.pending_deletion.is_empty()
    }

    /// Whether a flush would do anything. A log that is not dirty needs no recovery.
    pub fn is_dirty(&self) -> bool {
        let lacks_files =
            self.start.0 < self.active.end && (self.lacks_snapshot() || !self.epochs.has_file());
        self.recovery_point < self.active.end
            || lacks_files
            || self.txn_indexes.first_unsynced().is_some()
            || self.wants_flush()
    }

    /// Truncates the bytes that a failed write left past the end of the log. The log must take no more
    /// writes. Blocks.
    pub fn truncate_partial_write(&mut self) -> io::Result<()> {
        if self.has_partial_write {
            let _pinned = self.partition_dir.pin()?;
            self.active.file.truncate(self.active.size)?;
            self.partition_dir.sync(&*self.active.file)?;
            self.has_partial_write = false;
        }
        Ok(())
    }

    /// The start offset that a restart would find.
    pub fn saved_start_offset(&self) -> StartOffset {
        self.saved_start
    }

    /// Whether nothing is left to write or sync for a sealed segment.
    pub(super) fn is_flushed(&self, segment: &super::Segment) -> bool {
        segment.end <= self.recovery_point && segment.unwritten_entries() == 0
    }

    /// Begins a flush. `None` if the log is not dirty, or a flush is running. `snapshot` gives the state at
    /// the log end offset.
    ///
    /// To shut down cleanly, flush and then drop the log.
    pub fn flush<S: StateSnapshot + 'static>(&mut self, snapshot: impl FnOnce() -> S) -> Option<Flush> {
        if self.running.flush || !self.is_dirty() {
            return None;
        }
        self.running.flush = true;
        let unflushed = self.sealed.iter().filter(|segment| !self.is_flushed(segment));
        let mut indexes = Vec::new();
        let mut files = Vec::new();
        for segment in unflushed.chain([&self.active]) {
            let writes = segment.pending_writes();
            files.push(segment.file.clone());
            files.extend(writes.files());
            indexes.push(writes);
        }
        // Dropping the segments now means that no descriptor has to stay open when their files are deleted.
        let deletable = self.deletable_segments();
        let unsynced = self.sealed.range(..deletable).filter(|segment| segment.end > self.durable.0);
        self.syncs.deleted.extend(unsynced.map(|segment| segment.file.clone()));
        self.pending_deletion.extend(self.sealed.drain(..deletable).map(|segment| segment.base));
        let ends = self.pending_deletion.iter().copied().chain(self.segment_offsets().next()).skip(1);
        let deletable_early = ends.take_while(|&end| end <= self.recovery_point).count();
        let snapshot: Box<dyn StateSnapshot> = Box::new(snapshot());
        let spacing = snapshots::spacing(&*snapshot);
        let (has_snapshot, decision) = self.decide_on_snapshot(spacing);
        Some(Flush {
            partition_dir: self.partition_dir.clone(),
            points: CheckpointOffsets { recovery: self.active.end, start: self.start.0 },
            active: self.active.base,
            end: TailPosition::of(&self.active),
            is_new: self.durable_name.is_none(),
            indexes,
            aborts: self.txn_indexes.unsynced_writes(),
            files,
            snapshot: has_snapshot.then(|| (snapshot, self.txn_indexes.trailer())),
            has_snapshot,
            snapshot_decision: decision,
            epochs: self.epochs.unsaved(self.active.end),
            deletable_snapshots: self.deletable_snapshots(spacing, has_snapshot),
            deletable_segments: self.pending_deletion.clone(),
            deletable_early,
            deleted_early: 0,
        })
    }

    /// Takes the outcome of a flush. After a failure the log is still dirty, and should be flushed again
    /// unless the directory has failed.
    pub fn flushed(&mut self, Flushed { flush, outcome }: Flushed) -> io::Result<()> {
        if !self.is_same_generation(&flush.partition_dir) {
            return Ok(());
        }
        debug_assert!(self.running.flush, "no flush was running");
        debug_assert!(flush.points.recovery >= self.recovery_point, "the recovery point would move back");
        self.running.flush = false;
        if let Some((saved, _)) = flush.epochs {
            self.epochs.mark_saved(outcome.is_ok().then_some(saved));
        }
        self.pending_deletion.drain(..flush.deleted_early);
        outcome?;
        flush.indexes.iter().for_each(|writes| self.mark_written(writes));
        flush.aborts.iter().for_each(|write| self.txn_indexes.mark_written(write, true));
        // Only now, or a snapshot could leave out the aborted transactions of segments that a restart still
        // finds.
        self.txn_indexes.remove_below(self.sealed.front().unwrap_or(&self.active).base);
        self.recovery_point = flush.points.recovery;
        self.saved_start = StartOffset(flush.points.start);
        // Only now, or the leader epoch checkpoint could start later than the log that a restart finds.
        self.epochs.truncate_from_start(flush.points.start);
        self.advance_durable(flush.end);
        self.syncs.deleted.clear();
        self.syncs.is_journaled = false;
        self.durable_name = self.durable_name.max(Some(flush.active));
        self.snapshots.retain(|offset| flush.deletable_snapshots.binary_search(offset).is_err());
        self.snapshots.extend(flush.has_snapshot.then_some(flush.points.recovery));
        self.snapshot_decision = flush.snapshot_decision;
        self.pending_deletion.clear();
        debug_assert!(
            self.snapshots.is_sorted_by(|offset, next| offset < next),
            "snapshots are out of order"
        );
        self.assert_segments();
        Ok(())
    }
}
