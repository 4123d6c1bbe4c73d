//! Putting a compacted segment in the place of its sources, so that a crash leaves one or the other.
//!
//! The output is written as `.cleaned`, synced, and renamed `.swap`. That is the commit: from then on
//! recovery finishes the job, by removing the sources and renaming the output `.log`.

use std::io::{self, IoSlice};
use std::ops::Range;
use std::sync::Arc;

use super::home::PartitionDir;
use super::names::FileKind;
use super::scan::{ReadMode, Scanner};
use super::segment::Segment;
use super::{AbortedTxn, Log};
use crate::wire::batch::BatchView;

const WRITE_BYTES: usize = 256 << 10;

/// The right to rewrite a log's sealed segments. None of them is removed until [`Log::end_cleaning`].
pub struct CleanableSegments {
    pub(super) home: Arc<PartitionDir>,
    index_interval: u64,
    /// The segments that may be rewritten: sealed, and below the recovery point. Oldest first.
    pub segments: Vec<Segment>,
}

impl CleanableSegments {
    /// Begins the replacement of `self.segments[sources]`. Blocks.
    pub fn rewrite(&self, sources: Range<usize>) -> io::Result<CleanedSegment> {
        let sources = self.segments.get(sources).unwrap_or_default();
        let base = sources.first().ok_or(io::ErrorKind::InvalidInput)?.base;
        let _inside = self.home.pin()?;
        let file = self.home.disk().create(&self.home.file(FileKind::Cleaned, base))?;
        let mut output = Segment::empty(&self.home, base, file);
        output.last_modified_ms =
            sources.iter().map(|source| source.last_modified_ms).max().unwrap_or_default();
        Ok(CleanedSegment {
            home: self.home.clone(),
            index_interval: self.index_interval,
            sources: sources.iter().map(|source| source.base).collect(),
            output,
            buffer: Vec::new(),
        })
    }
}

/// A segment that compaction is writing. All of its methods block.
pub struct CleanedSegment {
    home: Arc<PartitionDir>,
    index_interval: u64,
    sources: Vec<i64>,
    output: Segment,
    /// The end of the output, not yet written.
    buffer: Vec<u8>,
}

/// A swap that is complete on disk. Until the log hears of it, reads go on from the old files.
pub struct Swapped {
    home: Arc<PartitionDir>,
    sources: Vec<i64>,
    output: Segment,
    /// Those whose markers the cleaner has not passed. The next flush writes their index.
    pub(super) aborts: Vec<AbortedTxn>,
}

impl CleanedSegment {
    pub fn push(&mut self, batch: BatchView<'_>) -> io::Result<()> {
        if batch.header.base_offset < self.output.end || !self.output.can_index(&batch.header) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the batch does not fit the segment"));
        }
        self.buffer.extend_from_slice(&batch.header.to_bytes());
        self.buffer.extend_from_slice(batch.body);
        self.output.push(&batch.header, self.index_interval);
        if self.buffer.len() >= WRITE_BYTES { self.write_buffer() } else { Ok(()) }
    }

    fn write_buffer(&mut self) -> io::Result<()> {
        let position = self.output.size - self.buffer.len() as u64;
        self.output.file.write_at(position, &[IoSlice::new(&self.buffer)])?;
        self.output.file.start_write_back(position, self.buffer.len() as u64);
        self.buffer.clear();
        Ok(())
    }

    /// Removes the output, after a failure or a change of mind.
    pub fn abandon(self) {
        // Whatever is left, recovery removes.
        let remove = |kind| self.home.remove(kind, self.output.base);
        let _ = self.home.pin().and_then(|_inside| FileKind::CLEANED.into_iter().try_for_each(remove));
    }

    /// Swaps the output in. Hand the outcome to [`Log::swapped`].
    pub fn commit(mut self) -> io::Result<Swapped> {
        let home = self.home.clone();
        let prepared = home.pin().and_then(|inside| self.prepare().map(|()| inside));
        let _inside = match prepared {
            Ok(inside) => inside,
            Err(error) => {
                self.abandon();
                return Err(error);
            }
        };
        // There is no way back now, and only a restart can finish what fails here.
        self.finish().inspect_err(|error| home.log_dir.fail(error))?;
        Ok(Swapped { home: self.home, sources: self.sources, output: self.output, aborts: Vec::new() })
    }

    /// All that takes room on the disk is done here, where a lack of it can still be undone.
    fn prepare(&mut self) -> io::Result<()> {
        self.write_buffer()?;
        let (home, base, output) = (&self.home, self.output.base, &mut self.output);
        output.offset_index.file = home.disk().create(&home.file(FileKind::CleanedIndex, base))?;
        output.time_index.file = home.disk().create(&home.file(FileKind::CleanedTimeIndex, base))?;
        output.index_newest();
        output.offset_index.write()?;
        output.time_index.write()?;
        for file in [&output.file, &output.offset_index.file, &output.time_index.file] {
            home.sync(&**file)?;
        }
        // An earlier process may have died before its last swap was durable. Two must never be found at once.
        home.sync_names()?;
        home.disk().rename(&home.file(FileKind::Cleaned, base), &home.file(FileKind::Swap, base))
    }

    fn finish(&self) -> io::Result<()> {
        let (home, base) = (&self.home, self.output.base);
        home.sync_names()?;
        replace(home, base, &self.sources)?;
        // If a crash comes first, recovery rebuilds the indexes.
        home.disk().rename(&home.file(FileKind::CleanedIndex, base), &home.file(FileKind::Index, base))?;
        home.disk()
            .rename(&home.file(FileKind::CleanedTimeIndex, base), &home.file(FileKind::TimeIndex, base))?;
        home.sync_names()
    }
}

/// Removes `sources`, and renames the `.swap` file at `base` to `.log`.
fn replace(home: &PartitionDir, base: i64, sources: &[i64]) -> io::Result<()> {
    // Oldest first and each durably, so that a value never outlives the tombstone that deleted it.
    for &source in sources {
        home.remove_segment(source)?;
        home.sync_names()?;
    }
    home.disk().rename(&home.file(FileKind::Swap, base), &home.file(FileKind::Log, base))
}

/// Finishes a swap that a crash interrupted, given the base offsets of the log's segments.
///
/// Sources past the output's last batch stay. They hold only what the next cleaning removes again.
pub(super) fn resume(home: &PartitionDir, base: i64, segments: &[i64]) -> io::Result<()> {
    let file = home.disk().open(&home.file(FileKind::Swap, base))?;
    let mut scanner = Scanner::new(&*file, 0, file.size()?, ReadMode::Blocking);
    let mut end = base + 1;
    while let Some(header) = scanner.header()? {
        end = header.next_offset();
        scanner.advance(&header);
    }
    let later = segments.iter().copied().filter(|&other| base < other && other < end);
    // After a mere crash of the process, the commit may not be durable yet.
    home.sync_names()?;
    replace(home, base, &[base].into_iter().chain(later).collect::<Vec<_>>())?;
    home.sync_names()
}

impl Log {
    /// The segments that a cleaning could rewrite.
    pub fn cleanable(&self) -> impl Iterator<Item = &Segment> {
        let ends = self.segment_offsets().skip(1);
        // A flush must not write an index after a swap has removed it.
        let unsynced = self.txn_indexes.first_unsynced().unwrap_or(i64::MAX);
        let segments = self.sealed.iter().zip(ends);
        segments
            .take_while(move |&(segment, end)| {
                end <= self.recovery_point.min(unsynced) && self.is_flushed(segment)
            })
            .map(|(segment, _)| segment)
    }

    /// `None` if a cleaning is running.
    pub fn begin_cleaning(&mut self) -> Option<CleanableSegments> {
        if std::mem::replace(&mut self.running.cleaning, true) {
            return None;
        }
        let segments: Vec<_> = self.cleanable().cloned().collect();
        Some(CleanableSegments {
            home: self.home.clone(),
            index_interval: self.config.index_interval_bytes,
            segments,
        })
    }

    pub fn swapped(&mut self, swapped: Swapped) {
        if self.is_same_generation(&swapped.home) {
            self.txn_indexes.replace(&swapped.sources, swapped.output.base, swapped.aborts);
            self.sealed.retain(|segment| swapped.sources.binary_search(&segment.base).is_err());
            let place = self.sealed.partition_point(|segment| segment.base < swapped.output.base);
            self.sealed.insert(place, swapped.output);
        }
    }

    pub fn end_cleaning(&mut self) {
        self.running.cleaning = false;
    }
}
