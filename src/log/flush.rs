//! The work behind appends: writing indexes, moving the recovery point, and removing old segments.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::aborts::TxnIndexWrite;
use super::directory::CheckpointOffsets;
use super::home::PartitionDir;
use super::names::{self, FileKind};
use super::segment::IndexWrites;
use super::snapshots::{self, SnapshotDecision, StateSnapshot};
use super::{DurableOffset, Log, LogDir, StartOffset, epochs, is_out_of_space};
use crate::runtime::File;

/// Write-back is started each time that this much has been appended.
const WRITE_BACK_BYTES: u64 = 8 << 20;
/// Write-back stops at a multiple of this, short of the pages that are still being filled.
const WRITE_BACK_ALIGNMENT: u64 = 2 << 20;
pub(super) const MAX_UNWRITTEN_ENTRIES: usize = 2048;
/// For more logs than this, one sync of the file system is cheaper than half a dozen for each.
const MAX_SEPARATE_SYNCS: usize = 16;

/// Keeps a busy log's dirty pages and unwritten index entries few. It waits for no sync.
pub struct WriteBehind {
    home: Arc<PartitionDir>,
    file: Arc<dyn File>,
    range: Range<u64>,
    indexes: IndexWrites,
    aborts: Option<TxnIndexWrite>,
}

pub struct WrittenBehind {
    home: Arc<PartitionDir>,
    indexes: io::Result<(IndexWrites, Option<TxnIndexWrite>)>,
}

impl WriteBehind {
    /// Blocks.
    pub fn run(self) -> WrittenBehind {
        if !self.range.is_empty() {
            self.file.start_write_back(self.range.start, self.range.end - self.range.start);
        }
        let written = self.home.pin().and_then(|_inside| {
            self.indexes.run()?;
            self.aborts.iter().try_for_each(|write| write.run(&self.home).map(drop))
        });
        WrittenBehind { home: self.home, indexes: written.map(|()| (self.indexes, self.aborts)) }
    }
}

/// Makes a log durable, records its recovery point and start offset, and only then removes files.
pub struct Flush {
    home: Arc<PartitionDir>,
    points: CheckpointOffsets,
    active: i64,
    is_new: bool,
    indexes: Vec<IndexWrites>,
    aborts: Vec<TxnIndexWrite>,
    /// What the next round of syncs covers.
    files: Vec<Arc<dyn File>>,
    active_file: Arc<dyn File>,
    /// With its trailer, until it has been written.
    snapshot: Option<(Box<dyn StateSnapshot>, Vec<u8>)>,
    has_snapshot: bool,
    snapshot_decision: SnapshotDecision,
    epochs: Option<(epochs::SavedEpochs, Vec<u8>)>,
    deletable_segments: Vec<i64>,
    /// How many of those lie below the last recovery point, and so can go with nothing written first.
    deletable_early: usize,
    /// How many went that way.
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
        let mut all: Vec<_> = flushes.into_iter().map(|flush| Flushed { flush, outcome: Ok(()) }).collect();
        Self::attempt(dir, &mut all);
        for flushed in all.iter_mut().filter(|it| it.flush.deletable_early > 0) {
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

    /// For when its records have been synced since this flush was made.
    pub fn skip_active_segment(&mut self) {
        self.files.retain(|file| !Arc::ptr_eq(file, &self.active_file));
    }

    fn attempt(dir: &LogDir, all: &mut [Flushed]) {
        for_each(all, Self::write);
        sync_all(dir, all);
        // A snapshot vouches for all before it, so a partition moved by hand brings its recovery point along.
        for_each(all, Self::write_snapshot);
        sync_all(dir, all);
        for_each(all, Self::record);
        for_all(all, dir.write_checkpoints());
        for_each(all, Self::delete_files);
    }

    /// Oldest first and each durably, so that a crash finds a log that starts later but has no hole.
    fn free_space(&mut self) -> io::Result<()> {
        let _inside = self.home.pin()?;
        for &base in &self.deletable_segments[..self.deletable_early] {
            self.indexes.retain(|writes| writes.base() != base);
            self.home.remove_segment(base)?;
            self.home.sync_names()?;
            self.deleted_early += 1;
        }
        Ok(())
    }

    fn write(&mut self) -> io::Result<()> {
        self.indexes.iter().try_for_each(IndexWrites::run)?;
        let home = &self.home;
        for write in &self.aborts {
            self.files.push(write.run(home)?);
        }
        if let Some((_, epochs)) = &self.epochs {
            self.files.push(home.disk().write(&home.path.join(names::LEADER_EPOCHS), epochs)?);
        }
        Ok(())
    }

    fn write_snapshot(&mut self) -> io::Result<()> {
        let path = self.home.file(FileKind::Snapshot, self.points.recovery);
        self.files.clear();
        if let Some((snapshot, trailer)) = &self.snapshot {
            self.files.push(self.home.disk().write(&path, &snapshot.encode(trailer))?);
        }
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.files.iter().try_for_each(|file| self.home.sync(&**file))?;
        self.home.sync_names()?;
        if std::mem::take(&mut self.is_new) { self.home.sync_identity() } else { Ok(()) }
    }

    fn record(&mut self) -> io::Result<()> {
        self.files.clear();
        // Freeing it takes as long as the state has changed meanwhile, so not on a core.
        self.snapshot = None;
        self.home.log_dir.record(&self.home.name, self.points);
        Ok(())
    }

    fn delete_files(&mut self) -> io::Result<()> {
        // A file that is held when it is removed costs a descriptor.
        self.indexes.retain(|writes| self.deletable_segments.binary_search(&writes.base()).is_err());
        self.deletable_segments.iter().try_for_each(|&base| self.home.remove_segment(base))?;
        self.deletable_snapshots.iter().try_for_each(|&offset| self.home.remove(FileKind::Snapshot, offset))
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
        let home = flushed.flush.home.clone();
        flushed.outcome = home.pin().and_then(|_inside| step(&mut flushed.flush));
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
        let behind = self.active.size - self.written_back >= WRITE_BACK_BYTES
            || self.active.unwritten_entries().max(self.txn_indexes.newest_unwritten())
                >= MAX_UNWRITTEN_ENTRIES;
        behind && !self.running.write_behind
    }

    pub fn write_behind(&mut self) -> Option<WriteBehind> {
        if !self.wants_write_behind() {
            return None;
        }
        self.running.write_behind = true;
        let aligned = self.active.size - self.active.size % WRITE_BACK_ALIGNMENT;
        let range = self.written_back..aligned.max(self.written_back);
        self.written_back = range.end;
        let (file, indexes) = (self.active.file.clone(), self.active.pending_writes());
        Some(WriteBehind {
            home: self.home.clone(),
            file,
            range,
            indexes,
            aborts: self.txn_indexes.newest_write(),
        })
    }

    pub fn written_behind(&mut self, written: WrittenBehind) -> io::Result<()> {
        if self.is_same_generation(&written.home) {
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

    /// Cuts off what a failed write left past the end. For a log that takes no more writes. Blocks.
    pub fn truncate_partial_write(&mut self) -> io::Result<()> {
        if self.has_partial_write {
            let _inside = self.home.pin()?;
            self.active.file.truncate(self.active.size)?;
            self.home.sync(&*self.active.file)?;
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

    /// `None` if the log is not dirty, or a flush is running. `snapshot` gives the state at its end.
    ///
    /// To stop cleanly, flush and then drop the log.
    pub fn flush<S: StateSnapshot + 'static>(&mut self, snapshot: impl FnOnce() -> S) -> Option<Flush> {
        if self.running.flush || !self.is_dirty() {
            return None;
        }
        self.running.flush = true;
        let unsettled = self.sealed.iter().filter(|segment| !self.is_flushed(segment));
        let (mut indexes, mut files) = (Vec::new(), Vec::new());
        for segment in unsettled.chain([&self.active]) {
            let writes = segment.pending_writes();
            files.push(segment.file.clone());
            files.extend(writes.files());
            indexes.push(writes);
        }
        // Letting go now means that their removal keeps no descriptor open.
        let spent = self.deletable_segments();
        self.pending_deletion.extend(self.sealed.drain(..spent).map(|segment| segment.base));
        let ends = self.pending_deletion.iter().copied().chain(self.segment_offsets().next()).skip(1);
        let expendable = ends.take_while(|&end| end <= self.recovery_point).count();
        let snapshot: Box<dyn StateSnapshot> = Box::new(snapshot());
        let spacing = snapshots::spacing(&*snapshot);
        let (has_snapshot, decided) = self.decide_on_snapshot(spacing);
        Some(Flush {
            home: self.home.clone(),
            points: CheckpointOffsets { recovery: self.active.end, start: self.start.0 },
            active: self.active.base,
            is_new: self.durable_name.is_none(),
            indexes,
            aborts: self.txn_indexes.unsynced_writes(),
            files,
            active_file: self.active.file.clone(),
            snapshot: has_snapshot.then(|| (snapshot, self.txn_indexes.trailer())),
            has_snapshot,
            snapshot_decision: decided,
            epochs: self.epochs.unsaved(self.active.end),
            deletable_snapshots: self.deletable_snapshots(spacing, has_snapshot),
            deletable_segments: self.pending_deletion.clone(),
            deletable_early: expendable,
            deleted_early: 0,
        })
    }

    /// After a failure the log is still dirty. Unless the directory has failed, flush it again.
    pub fn flushed(&mut self, Flushed { flush, outcome }: Flushed) -> io::Result<()> {
        if !self.is_same_generation(&flush.home) {
            return Ok(());
        }
        self.running.flush = false;
        if let Some((saved, _)) = flush.epochs {
            self.epochs.mark_saved(outcome.is_ok().then_some(saved));
        }
        self.pending_deletion.drain(..flush.deleted_early);
        outcome?;
        flush.indexes.iter().for_each(|writes| self.mark_written(writes));
        flush.aborts.iter().for_each(|write| self.txn_indexes.mark_written(write, true));
        // No sooner, or a snapshot could leave out the aborts of segments that a restart finds.
        self.txn_indexes.remove_below(self.sealed.front().unwrap_or(&self.active).base);
        self.recovery_point = flush.points.recovery;
        self.saved_start = StartOffset(flush.points.start);
        // No sooner, or the epochs' file could start later than the log that a restart finds.
        self.epochs.truncate_from_start(flush.points.start);
        self.durable = self.durable.max(DurableOffset(flush.points.recovery));
        self.durable_name = self.durable_name.max(Some(flush.active));
        self.snapshots.retain(|offset| flush.deletable_snapshots.binary_search(offset).is_err());
        self.snapshots.extend(flush.has_snapshot.then_some(flush.points.recovery));
        self.snapshot_decision = flush.snapshot_decision;
        self.pending_deletion.clear();
        Ok(())
    }
}
