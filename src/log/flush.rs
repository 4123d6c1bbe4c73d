//! The work behind appends: writing indexes, moving the recovery point, and removing old segments.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::aborts::AbortWrite;
use super::directory::Points;
use super::home::Home;
use super::names::{self, Kind};
use super::segment::IndexWrites;
use super::snapshots::{self, Decided, Snapshot};
use super::{DurableOffset, Log, LogDir, StartOffset, epochs, is_out_of_room};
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
    home: Arc<Home>,
    file: Arc<dyn File>,
    range: Range<u64>,
    indexes: IndexWrites,
    aborts: Option<AbortWrite>,
}

pub struct WrittenBehind {
    home: Arc<Home>,
    indexes: io::Result<(IndexWrites, Option<AbortWrite>)>,
}

impl WriteBehind {
    /// Blocks.
    pub fn run(self) -> WrittenBehind {
        if !self.range.is_empty() {
            self.file.start_write_back(self.range.start, self.range.end - self.range.start);
        }
        let written = self.home.enter().and_then(|_inside| {
            self.indexes.run()?;
            self.aborts.iter().try_for_each(|write| write.run(&self.home).map(drop))
        });
        WrittenBehind { home: self.home, indexes: written.map(|()| (self.indexes, self.aborts)) }
    }
}

/// Makes a log durable, records its recovery point and start offset, and only then removes files.
pub struct Flush {
    home: Arc<Home>,
    points: Points,
    active: i64,
    is_new: bool,
    indexes: Vec<IndexWrites>,
    aborts: Vec<AbortWrite>,
    /// What the next round of syncs covers.
    files: Vec<Arc<dyn File>>,
    active_file: Arc<dyn File>,
    /// With its trailer, until it has been written.
    snapshot: Option<(Box<dyn Snapshot>, Vec<u8>)>,
    has_snapshot: bool,
    decided: Decided,
    epochs: Option<(epochs::Saved, Vec<u8>)>,
    spent_segments: Vec<i64>,
    /// How many of those lie below the last recovery point, and so can go with nothing written first.
    expendable: usize,
    /// How many went that way.
    expended: usize,
    spent_snapshots: Vec<i64>,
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
        for flushed in all.iter_mut().filter(|it| it.flush.expendable > 0) {
            if flushed.outcome.as_ref().is_err_and(is_out_of_room) {
                flushed.outcome = flushed.flush.make_room();
                Self::attempt(dir, std::slice::from_mut(flushed));
            }
        }
        all
    }

    /// Leaves old snapshots to a later flush. Removing thousands of files would hold up a stop.
    pub fn in_haste(self) -> Self {
        Self { spent_snapshots: Vec::new(), ..self }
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
        for_each(all, Self::remove_spent);
    }

    /// Oldest first and each durably, so that a crash finds a log that starts later but has no hole.
    fn make_room(&mut self) -> io::Result<()> {
        let _inside = self.home.enter()?;
        for &base in &self.spent_segments[..self.expendable] {
            self.indexes.retain(|writes| writes.base() != base);
            self.home.remove_segment(base)?;
            self.home.sync_names()?;
            self.expended += 1;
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
        let path = self.home.file(Kind::Snapshot, self.points.recovery);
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
        self.home.dir.record(&self.home.name, self.points);
        Ok(())
    }

    fn remove_spent(&mut self) -> io::Result<()> {
        // A file that is held when it is removed costs a descriptor.
        self.indexes.retain(|writes| self.spent_segments.binary_search(&writes.base()).is_err());
        self.spent_segments.iter().try_for_each(|&base| self.home.remove_segment(base))?;
        self.spent_snapshots.iter().try_for_each(|&offset| self.home.remove(Kind::Snapshot, offset))
    }
}

fn sync_all(dir: &LogDir, all: &mut [Flushed]) {
    if all.len() > MAX_SEPARATE_SYNCS {
        for_all(all, dir.synced(dir.disk().sync_file_system(dir.path())));
    } else {
        for_each(all, Flush::sync);
    }
}

/// Takes one step of each flush that has not failed.
fn for_each(all: &mut [Flushed], step: fn(&mut Flush) -> io::Result<()>) {
    for flushed in all.iter_mut().filter(|flushed| flushed.outcome.is_ok()) {
        let home = flushed.flush.home.clone();
        flushed.outcome = home.enter().and_then(|_inside| step(&mut flushed.flush));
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
            || self.active.unwritten_entries().max(self.aborts.newest_unwritten()) >= MAX_UNWRITTEN_ENTRIES;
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
            aborts: self.aborts.newest_write(),
        })
    }

    pub fn written_behind(&mut self, written: WrittenBehind) -> io::Result<()> {
        if self.issued(&written.home) {
            self.running.write_behind = false;
            let (indexes, aborts) = written.indexes?;
            self.mark_written(&indexes);
            aborts.iter().for_each(|write| self.aborts.mark_written(write, false));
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
        let rolled = self.sealed.back().is_some_and(|last| !self.is_settled(last))
            || self.owes_snapshot()
            || self.aborts.first_unsynced().is_some_and(|base| base < self.active.base);
        rolled || self.saved_start < self.start || self.spent_segments() > 0 || !self.unremoved.is_empty()
    }

    /// Whether a flush would do anything. A log that is not dirty needs no recovery.
    pub fn is_dirty(&self) -> bool {
        let lacks_files =
            self.start.0 < self.active.end && (self.lacks_snapshot() || !self.epochs.has_file());
        self.recovery_point < self.active.end
            || lacks_files
            || self.aborts.first_unsynced().is_some()
            || self.wants_flush()
    }

    /// Cuts off what a failed write left past the end. For a log that takes no more writes. Blocks.
    pub fn cut_overrun(&mut self) -> io::Result<()> {
        if self.overrun {
            let _inside = self.home.enter()?;
            self.active.file.truncate(self.active.size)?;
            self.home.sync(&*self.active.file)?;
            self.overrun = false;
        }
        Ok(())
    }

    /// The start offset that a restart would find.
    pub fn saved_start_offset(&self) -> StartOffset {
        self.saved_start
    }

    /// Whether nothing is left to write or sync for a sealed segment.
    pub(super) fn is_settled(&self, segment: &super::Segment) -> bool {
        segment.end <= self.recovery_point && segment.unwritten_entries() == 0
    }

    /// `None` if the log is not dirty, or a flush is running. `snapshot` gives the state at its end.
    ///
    /// To stop cleanly, flush and then drop the log.
    pub fn flush<S: Snapshot + 'static>(&mut self, snapshot: impl FnOnce() -> S) -> Option<Flush> {
        if self.running.flush || !self.is_dirty() {
            return None;
        }
        self.running.flush = true;
        let unsettled = self.sealed.iter().filter(|segment| !self.is_settled(segment));
        let (mut indexes, mut files) = (Vec::new(), Vec::new());
        for segment in unsettled.chain([&self.active]) {
            let writes = segment.pending_writes();
            files.push(segment.file.clone());
            files.extend(writes.files());
            indexes.push(writes);
        }
        // Letting go now means that their removal keeps no descriptor open.
        let spent = self.spent_segments();
        self.unremoved.extend(self.sealed.drain(..spent).map(|segment| segment.base));
        let ends = self.unremoved.iter().copied().chain(self.segment_offsets().next()).skip(1);
        let expendable = ends.take_while(|&end| end <= self.recovery_point).count();
        let snapshot: Box<dyn Snapshot> = Box::new(snapshot());
        let spacing = snapshots::spacing(&*snapshot);
        let (has_snapshot, decided) = self.decide_on_snapshot(spacing);
        Some(Flush {
            home: self.home.clone(),
            points: Points { recovery: self.active.end, start: self.start.0 },
            active: self.active.base,
            is_new: self.durable_name.is_none(),
            indexes,
            aborts: self.aborts.unsynced_writes(),
            files,
            active_file: self.active.file.clone(),
            snapshot: has_snapshot.then(|| (snapshot, self.aborts.trailer())),
            has_snapshot,
            decided,
            epochs: self.epochs.unsaved(self.active.end),
            spent_snapshots: self.spent_snapshots(spacing, has_snapshot),
            spent_segments: self.unremoved.clone(),
            expendable,
            expended: 0,
        })
    }

    /// After a failure the log is still dirty. Unless the directory has failed, flush it again.
    pub fn flushed(&mut self, Flushed { flush, outcome }: Flushed) -> io::Result<()> {
        if !self.issued(&flush.home) {
            return Ok(());
        }
        self.running.flush = false;
        if let Some((saved, _)) = flush.epochs {
            self.epochs.mark_saved(outcome.is_ok().then_some(saved));
        }
        self.unremoved.drain(..flush.expended);
        outcome?;
        flush.indexes.iter().for_each(|writes| self.mark_written(writes));
        flush.aborts.iter().for_each(|write| self.aborts.mark_written(write, true));
        // No sooner, or a snapshot could leave out the aborts of segments that a restart finds.
        self.aborts.remove_below(self.sealed.front().unwrap_or(&self.active).base);
        self.recovery_point = flush.points.recovery;
        self.saved_start = StartOffset(flush.points.start);
        // No sooner, or the epochs' file could start later than the log that a restart finds.
        self.epochs.trim(flush.points.start);
        self.durable = self.durable.max(DurableOffset(flush.points.recovery));
        self.durable_name = self.durable_name.max(Some(flush.active));
        self.snapshots.retain(|offset| flush.spent_snapshots.binary_search(offset).is_err());
        self.snapshots.extend(flush.has_snapshot.then_some(flush.points.recovery));
        self.decided = flush.decided;
        self.unremoved.clear();
        Ok(())
    }
}
