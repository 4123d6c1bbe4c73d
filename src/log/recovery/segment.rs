//! Loading one segment, and rebuilding as much of its indexes as cannot be trusted. Kafka's counterpart is
//! `LogSegment.recover`.

use std::io;

use tracing::warn;

use super::LogLoader;
use crate::log::index::{IndexEntry, IndexFileState, OffsetEntry, SparseIndex, TimeEntry};
use crate::log::names::FileKind;
use crate::log::scan::{ReadMode, ScanError, Scanner};
use crate::log::segment::Segment;
use crate::wire::batch::{BatchError, BatchHeader, Marker};

pub struct LoadedSegment {
    /// Covers the file up to its first fault.
    pub segment: Segment,
    pub file_size: u64,
    pub fault: Option<ScanError>,
}

impl LogLoader<'_> {
    /// `next` is the base offset of the segment that follows.
    pub(super) fn load(&mut self, base: i64, next: Option<i64>) -> io::Result<LoadedSegment> {
        let file = self.partition_dir.open_lazily(FileKind::Log, base);
        let file_size = file.size()?;
        let mut segment = Segment::empty(self.partition_dir, base, file.clone());
        segment.last_modified_ms = self.now_ms;

        let below = self.scan_from.min(next.unwrap_or(i64::MAX)) - base;
        let (offsets, found_offsets) =
            SparseIndex::<OffsetEntry>::load(segment.offset_index.file.clone(), below)?;
        let (times, found_times) = SparseIndex::<TimeEntry>::load(segment.time_index.file.clone(), below)?;
        let position = offsets.last().map_or(0, |entry| entry.position.into());
        let mut scanner = Scanner::new(&*file, position, file_size, ReadMode::Blocking);
        match (offsets.last(), scanner.header_if_valid()?) {
            (Some(last), Some(header))
                if indexes_match(&header, segment.absolute(last.offset), times.last()) =>
            {
                segment.size = position;
                segment.end = header.base_offset;
                segment.newest = times.last();
                segment.offset_index = offsets;
                segment.time_index = times;
            }
            (Some(_), _) => {
                warn!(file = ?self.partition_dir.file(FileKind::Log, base), "the indexes do not match the log; rebuilding them");
                scanner = Scanner::new(&*file, 0, file_size, ReadMode::Blocking);
            }
            (None, _) => {}
        }

        let fault = match self.scan(&mut scanner, &mut segment, next) {
            Err(ScanError::Io(error)) => return Err(error),
            scanned => scanned.err(),
        };
        if next.is_some() {
            segment.index_newest();
        }
        self.repair(&mut segment.time_index, FileKind::TimeIndex, base, found_times)?;
        self.repair(&mut segment.offset_index, FileKind::Index, base, found_offsets)?;
        Ok(LoadedSegment { segment, file_size, fault })
    }

    fn scan(
        &mut self,
        scanner: &mut Scanner<'_>,
        segment: &mut Segment,
        next: Option<i64>,
    ) -> Result<(), ScanError> {
        while let Some(header) = scanner.header_within(segment.end..next.unwrap_or(i64::MAX))? {
            // Compaction leaves gaps in offsets, but a gap is trusted only below the recovery point.
            let follows = header.base_offset == segment.end || header.next_offset() <= self.keep_below;
            if !(follows && segment.can_index(&header)) {
                return Err(scanner.corrupt(BatchError::Offsets));
            }
            // No CRC covers a batch's length either, so a length is trusted if the next batch starts where it
            // says.
            let is_confirmed = |after: Option<BatchHeader>| {
                let is_last = scanner.position() + header.size() as u64 == scanner.limit();
                let end = is_last.then_some(next.unwrap_or(self.check_from));
                after.map(|after| after.base_offset).or(end) == Some(header.next_offset())
            };
            let is_trusted = self.was_open || header.next_offset() <= self.check_from;
            if !(is_trusted && is_confirmed(scanner.header_after(&header)?)) {
                scanner.batch(&header)?;
            }
            if header.base_offset >= self.replay_from {
                let marker = if header.is_control() { Marker::read(scanner.batch(&header)?) } else { None };
                if let Some(abort) = self.state.replay(&header, marker) {
                    self.aborts.push_recovered(self.partition_dir, segment.base, abort)?;
                }
            }
            if header.base_offset >= self.epochs_from {
                self.epochs.assign_recovered(header.leader_epoch, header.base_offset);
            }
            segment.push(&header, self.index_interval);
            scanner.advance(&header);
        }
        Ok(())
    }

    /// Makes an index's file agree with the index in memory.
    fn repair<E: IndexEntry>(
        &self,
        index: &mut SparseIndex<E>,
        kind: FileKind,
        base: i64,
        found: IndexFileState<E>,
    ) -> io::Result<()> {
        match found {
            IndexFileState::Entries { size, last }
                if size == index.size() && last == index.last() && index.unwritten() <= 1 =>
            {
                index.mark_written(usize::MAX);
                return Ok(());
            }
            IndexFileState::Entries { size, .. } if size > index.written_size() => {
                index.file.truncate(index.written_size())?
            }
            IndexFileState::Entries { .. } => {}
            IndexFileState::Missing => {
                index.file = self.partition_dir.disk().create(&self.partition_dir.file(kind, base))?
            }
        }
        let first = index.first_unwritten().map(|entry| base + i64::from(entry.offset()));
        match index.write() {
            // A full disk must not keep a log closed. The entries are served from memory until a flush writes
            // them.
            Err(error) if error.kind() == io::ErrorKind::StorageFull => return Ok(()),
            written => written?,
        }
        // What lies below the recovery point is trusted at the next start, and no flush will sync it.
        if first.is_some_and(|offset| offset < self.check_from) {
            self.partition_dir.sync(&*index.file)
        } else {
            Ok(())
        }
    }
}

/// Whether the batch that the last offset entry points to is the one it names, and the time index covers it.
fn indexes_match(header: &BatchHeader, last_offset: i64, newest: Option<TimeEntry>) -> bool {
    header.last_offset() == last_offset
        && header.max_timestamp <= newest.map_or(-1, |newest| newest.timestamp)
}
