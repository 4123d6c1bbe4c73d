//! Putting a compacted segment in the place of its sources, so that a crash leaves one or the other.
//!
//! The output is written as `.cleaned`, synced, and renamed `.swap`. That is the commit: from then on
//! recovery finishes the job, by removing the sources and renaming the output `.log`.
//!
//! Kafka's counterpart is `LocalLog.replaceSegments`.

use std::io::{self, IoSlice};
use std::ops::Range;
use std::sync::Arc;

use super::names::FileKind;
use super::partition_dir::PartitionDir;
use super::scan::{ReadMode, Scanner};
use super::segment::Segment;
use super::{AbortedTxn, Log};
use crate::wire::batch::BatchView;

const WRITE_BYTES: usize = 256 << 10;

/// The right to rewrite a log's sealed segments. None of them is removed until [`Log::end_cleaning`].
pub struct CleanableSegments {
    pub(super) partition_dir: Arc<PartitionDir>,
    index_interval: u64,
    /// The segments that may be rewritten: sealed, and below the recovery point. Oldest first.
    pub segments: Vec<Segment>,
}

impl CleanableSegments {
    /// Begins the replacement of `self.segments[sources]`. Blocks.
    pub fn rewrite(&self, sources: Range<usize>) -> io::Result<CleanedSegment> {
        let sources = self.segments.get(sources).unwrap_or_default();
        let base = sources.first().ok_or(io::ErrorKind::InvalidInput)?.base;
        let _pinned = self.partition_dir.pin()?;
        let file = self.partition_dir.disk().create(&self.partition_dir.file(FileKind::Cleaned, base))?;
        let mut output = Segment::empty(&self.partition_dir, base, file);
        output.last_modified_ms =
            sources.iter().map(|source| source.last_modified_ms).max().unwrap_or_default();
        Ok(CleanedSegment {
            partition_dir: self.partition_dir.clone(),
            index_interval: self.index_interval,
            sources: sources.iter().map(|source| source.base).collect(),
            output,
            buffer: Vec::new(),
        })
    }
}

/// A segment that compaction is writing. All of its methods block.
pub struct CleanedSegment {
    partition_dir: Arc<PartitionDir>,
    index_interval: u64,
    sources: Vec<i64>,
    output: Segment,
    /// The end of the output, not yet written.
    buffer: Vec<u8>,
}

/// A swap that is complete on disk. Until the log hears of it, reads go on from the old files.
pub struct Swapped {
    partition_dir: Arc<PartitionDir>,
    sources: Vec<i64>,
    pub(super) output: Segment,
    /// The aborted transactions whose markers lie beyond the cleaned range. The next flush writes their
    /// index.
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

    /// Removes the output, after a failure or a cancelled pass.
    pub fn abandon(self) {
        // Whatever is left, recovery removes.
        let remove = |kind| self.partition_dir.remove(kind, self.output.base);
        let _ =
            self.partition_dir.pin().and_then(|_pinned| FileKind::CLEANED.into_iter().try_for_each(remove));
    }

    /// Swaps the output in. Hand the outcome to [`Log::swapped`].
    pub fn commit(mut self) -> io::Result<Swapped> {
        let partition_dir = self.partition_dir.clone();
        let prepared = partition_dir.pin().and_then(|pinned| self.prepare().map(|()| pinned));
        let _pinned = match prepared {
            Ok(pinned) => pinned,
            Err(error) => {
                self.abandon();
                return Err(error);
            }
        };
        // There is no way back now, and only a restart can finish what fails here.
        self.finish().inspect_err(|error| partition_dir.log_dir.fail(error))?;
        Ok(Swapped {
            partition_dir: self.partition_dir,
            sources: self.sources,
            output: self.output,
            aborts: Vec::new(),
        })
    }

    /// Everything that needs disk space happens here, before the commit, while running out can still be
    /// undone.
    fn prepare(&mut self) -> io::Result<()> {
        self.write_buffer()?;
        let partition_dir = &self.partition_dir;
        let base = self.output.base;
        let output = &mut self.output;
        output.offset_index.file =
            partition_dir.disk().create(&partition_dir.file(FileKind::CleanedIndex, base))?;
        output.time_index.file =
            partition_dir.disk().create(&partition_dir.file(FileKind::CleanedTimeIndex, base))?;
        output.index_newest();
        output.offset_index.write()?;
        output.time_index.write()?;
        for file in [&output.file, &output.offset_index.file, &output.time_index.file] {
            partition_dir.sync(&**file)?;
        }
        // An earlier process may have died before its last swap was durable. Recovery must never find two
        // `.swap` files.
        partition_dir.sync_names()?;
        partition_dir
            .disk()
            .rename(&partition_dir.file(FileKind::Cleaned, base), &partition_dir.file(FileKind::Swap, base))
    }

    fn finish(&self) -> io::Result<()> {
        let partition_dir = &self.partition_dir;
        let base = self.output.base;
        partition_dir.sync_names()?;
        replace(partition_dir, base, &self.sources)?;
        // If a crash comes first, recovery rebuilds the indexes.
        partition_dir.disk().rename(
            &partition_dir.file(FileKind::CleanedIndex, base),
            &partition_dir.file(FileKind::Index, base),
        )?;
        partition_dir.disk().rename(
            &partition_dir.file(FileKind::CleanedTimeIndex, base),
            &partition_dir.file(FileKind::TimeIndex, base),
        )?;
        partition_dir.sync_names()
    }
}

/// Removes `sources`, and renames the `.swap` file at `base` to `.log`.
fn replace(partition_dir: &PartitionDir, base: i64, sources: &[i64]) -> io::Result<()> {
    // Oldest first and each durably, so that a value never outlives the tombstone that deleted it.
    for &source in sources {
        partition_dir.remove_segment(source)?;
        partition_dir.sync_names()?;
    }
    partition_dir
        .disk()
        .rename(&partition_dir.file(FileKind::Swap, base), &partition_dir.file(FileKind::Log, base))
}

/// Finishes a swap that a crash interrupted, given the base offsets of the log's segments.
///
/// Sources past the output's last batch stay. They hold only what the next cleaning removes again.
pub(super) fn resume(partition_dir: &PartitionDir, base: i64, segments: &[i64]) -> io::Result<()> {
    let file = partition_dir.disk().open(&partition_dir.file(FileKind::Swap, base))?;
    let mut scanner = Scanner::new(&*file, 0, file.size()?, ReadMode::Blocking);
    let mut end = base + 1;
    while let Some(header) = scanner.header()? {
        end = header.next_offset();
        scanner.advance(&header);
    }
    let later = segments.iter().copied().filter(|&other| base < other && other < end);
    // After a mere crash of the process, the commit may not be durable yet.
    partition_dir.sync_names()?;
    replace(partition_dir, base, &[base].into_iter().chain(later).collect::<Vec<_>>())?;
    partition_dir.sync_names()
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
            partition_dir: self.partition_dir.clone(),
            index_interval: self.config.index_interval_bytes,
            segments,
        })
    }

    pub fn swapped(&mut self, swapped: Swapped) {
        if self.is_same_generation(&swapped.partition_dir) {
            debug_assert!(self.running.cleaning, "a segment was swapped outside a cleaning");
            debug_assert!(
                swapped.output.end <= self.recovery_point,
                "a cleaned segment is above the recovery point"
            );
            self.txn_indexes.replace(&swapped.sources, swapped.output.base, swapped.aborts);
            self.sealed.retain(|segment| swapped.sources.binary_search(&segment.base).is_err());
            let place = self.sealed.partition_point(|segment| segment.base < swapped.output.base);
            self.sealed.insert(place, swapped.output);
            self.assert_segments();
        }
    }

    pub fn end_cleaning(&mut self) {
        self.running.cleaning = false;
    }
}
