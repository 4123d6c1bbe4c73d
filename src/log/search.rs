//! Finds records by timestamp, for ListOffsets (KIP-33). Timestamps need not rise with offsets. Kafka's
//! counterpart is `LogSegment.findOffsetByTimestamp`.

use std::cmp::Reverse;
use std::io;
use std::ops::Range;

use super::Log;
use super::scan::{ReadMode, ScanError, Scanner};
use super::segment::Segment;
use crate::wire::batch::{BatchError, BatchHeader, BatchView, TimedOffset};

/// A job that looks up a timestamp. It needs nothing more from the log.
pub struct TimestampSearch {
    /// `None` asks for the greatest time.
    timestamp: Option<i64>,
    offsets: Range<i64>,
    /// The likeliest first. One more than `max_segments`, if there are more, but that one is never read.
    segments: Vec<Segment>,
    max_segments: usize,
    ran_out: bool,
}

impl Log {
    /// Looks for the first record below `bound` whose time is `timestamp` or later or, without one, is the greatest.
    ///
    /// The job gets a copy of up to `max_segments`. The first nearly always has the answer, and a log can have
    /// so many that copying them all would hold up the core.
    pub fn search_timestamp(
        &self,
        timestamp: Option<i64>,
        bound: i64,
        max_segments: usize,
    ) -> TimestampSearch {
        let candidates =
            self.segments_from(self.start.0).take_while(|segment| segment.base < bound).filter(|segment| {
                segment.newest.is_some_and(|newest| newest.timestamp >= timestamp.unwrap_or(0))
            });
        let copied = max_segments.saturating_add(1);
        let segments = if timestamp.is_some() {
            candidates.take(copied).cloned().collect()
        } else {
            let mut all: Vec<_> = candidates.collect();
            let newest_first = |segment: &&Segment| (Reverse(segment.newest_ms()), segment.base);
            if all.len() > copied {
                all.select_nth_unstable_by_key(copied, newest_first);
                all.truncate(copied);
            }
            all.sort_unstable_by_key(newest_first);
            all.into_iter().cloned().collect()
        };
        TimestampSearch { timestamp, offsets: self.start.0..bound, segments, max_segments, ran_out: false }
    }
}

impl TimestampSearch {
    /// Whether the answer is known to be `None`, so that the job need not run.
    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    /// Whether the run needed more segments than it had. Its answer then means nothing.
    pub fn ran_out(&self) -> bool {
        self.ran_out
    }

    /// Blocks.
    pub fn run(&mut self) -> io::Result<Option<TimedOffset>> {
        let mut best: Option<TimedOffset> = None;
        for (index, segment) in self.segments.iter().enumerate() {
            let ceiling = TimedOffset { offset: segment.base, timestamp: segment.newest_ms() };
            if best.is_some_and(|best| self.timestamp.is_some() || rank(best) >= rank(ceiling)) {
                break;
            }
            if index == self.max_segments {
                self.ran_out = true;
                break;
            }
            let locate = |error| segment.locate_error(error);
            let wanted = self.timestamp.unwrap_or(ceiling.timestamp);
            let found = match first_from(segment, wanted, self.offsets.start).map_err(locate)? {
                Some(found) if found.offset < self.offsets.end => Some(found),
                Some(_) if self.timestamp.is_some() => return Ok(None),
                None if self.timestamp.is_some() => None,
                // The segment's newest record is out of range, or compaction took it.
                _ => self.newest_by_scan(segment).map_err(locate)?,
            };
            best = best.into_iter().chain(found).max_by_key(|found| rank(*found));
        }
        Ok(best)
    }

    fn newest_by_scan(&self, segment: &Segment) -> Result<Option<TimedOffset>, ScanError> {
        let mut best: Option<TimedOffset> = None;
        let (mut scanner, mut next) = segment.scan_from(self.offsets.start, ReadMode::Blocking)?;
        while let Some(header) =
            scanner.header_within(next..segment.end)?.filter(|header| header.base_offset < self.offsets.end)
        {
            next = header.next_offset();
            if header.max_timestamp > best.map_or(-1, |best| best.timestamp) {
                let position = scanner.position();
                self.update_newest(&mut best, scanner.batch(&header)?)
                    .map_err(|cause| ScanError::Corrupt { position, cause })?;
            }
            scanner.advance(&header);
        }
        Ok(best)
    }

    fn update_newest(&self, best: &mut Option<TimedOffset>, batch: BatchView<'_>) -> Result<(), BatchError> {
        let mut records = batch.records();
        while let Some(record) = records.next_entry()?.map(|entry| entry.place()) {
            if self.offsets.contains(&record.offset)
                && record.timestamp > best.map_or(-1, |best| best.timestamp)
            {
                *best = Some(record);
            }
        }
        Ok(())
    }
}

/// A later time wins, and then an earlier offset.
fn rank(record: TimedOffset) -> impl Ord {
    (record.timestamp, Reverse(record.offset))
}

/// The segment's first record from offset `from` on whose time is `timestamp` or later.
fn first_from(segment: &Segment, timestamp: i64, from: i64) -> Result<Option<TimedOffset>, ScanError> {
    let mut scanner = scan_before_time(segment, timestamp, from)?;
    while let Some(header) = scanner.header()? {
        if header.max_timestamp >= timestamp {
            let position = scanner.position();
            let found = scanner.batch(&header)?.first_at_or_after(timestamp, from);
            if let Some(found) = found.map_err(|cause| ScanError::Corrupt { position, cause })? {
                check_position(segment, &header, position)?;
                return Ok(Some(found));
            }
        }
        scanner.advance(&header);
    }
    Ok(None)
}

/// No CRC covers a base offset, so it is trusted only if a search for that offset leads back to the same
/// batch.
fn check_position(segment: &Segment, header: &BatchHeader, position: u64) -> Result<(), ScanError> {
    let (scanner, _) = segment.scan_from(header.base_offset, ReadMode::Blocking)?;
    if scanner.position() == position {
        Ok(())
    } else {
        Err(ScanError::Corrupt { position, cause: BatchError::Offsets })
    }
}

/// A scanner that has passed only batches that are older than `timestamp` or end before `from`.
fn scan_before_time(segment: &Segment, timestamp: i64, from: i64) -> Result<Scanner<'_>, ScanError> {
    let entry = segment.time_index.floor(ReadMode::Blocking, |entry| entry.timestamp <= timestamp)?;
    if let Some(entry) = entry.filter(|entry| segment.absolute(entry.offset) > from) {
        let (mut scanner, _) = segment.scan_from(segment.absolute(entry.offset), ReadMode::Blocking)?;
        if scanner.header()?.is_some_and(|header| header.max_timestamp == entry.timestamp) {
            return Ok(scanner);
        }
    }
    segment.scan_from(from, ReadMode::Blocking).map(|(scanner, _)| scanner)
}
