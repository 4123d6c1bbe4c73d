//! Reads: turns an offset into a region of a segment file. Kafka's counterpart is `LocalLog.read`.
//!
//! A read is first tried on the core, from the page cache. A *cold* read is one that has to go to a helper
//! thread.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::Log;
use super::epochs::LeaderEpochCache;
use super::header_check::{HeaderCheck, check_headers};
use super::scan::{ReadMode, ScanError, Scanner};
use super::segment::Segment;
use crate::runtime::FileRegion;
use crate::wire::batch::{BatchError, BatchHeader};

/// How many of the newest batches are found without a system call.
const RECENT_BATCHES: usize = 64;
/// For this long after a write, its pages are taken to be in the page cache.
const FRESH_MS: i64 = 5000;
/// The headers of a longer region are checked on a helper thread.
const MAX_HEADER_CHECK_ON_CORE: usize = 32 << 10;

#[derive(Debug)]
pub enum LogRead {
    /// The offset is before the start of the log or after its end.
    OutOfRange,
    /// No batch lies between the offset and the bound.
    Empty,
    Ready(LogSlice),
    /// The read needs the disk, or would take too long for a core.
    Cold(Box<ColdRead>),
}

/// Batches from one segment.
#[derive(Debug, Clone)]
pub struct LogSlice {
    /// Holds the whole first batch, whatever the limit. As in Kafka, the limit may cut a later one.
    pub region: FileRegion,
    pub first_batch_len: usize,
    /// Nothing is left between the end of the region and the bound.
    pub reaches_bound: bool,
}

/// A read for a helper thread. It needs nothing more from the log.
#[derive(Debug)]
pub struct ColdRead {
    segment: Segment,
    wanted: ReadParams,
    /// The log's leader epochs, if every batch is to be validated in full.
    epochs: Option<LeaderEpochCache>,
    /// The slice, if it has been located and only its headers are left to check.
    found: Option<LogSlice>,
}

impl ColdRead {
    fn new(segment: &Segment, wanted: ReadParams, found: Option<LogSlice>) -> Box<Self> {
        Box::new(Self { segment: segment.clone(), wanted, epochs: None, found })
    }

    /// Never blocks.
    pub fn needs_disk(&self) -> bool {
        self.found
            .as_ref()
            .is_none_or(|LogSlice { region, .. }| !region.file.is_resident(region.position, region.len))
    }

    /// About how many bytes the read will scan to check headers. `None` if it checks none.
    pub fn header_check_len(&self) -> Option<usize> {
        let (segment, ReadParams { offset, bound, max_bytes, header_check, .. }) =
            (&self.segment, self.wanted);
        let ahead = estimate_position(segment, bound).saturating_sub(estimate_position(segment, offset));
        let guess = max_bytes.min(ahead as usize);
        (header_check == HeaderCheck::Offsets)
            .then(|| self.found.as_ref().map_or(guess, |slice| slice.region.len))
    }

    /// Ends the read at `bound`, if that is sooner.
    pub fn until(mut self, bound: i64) -> Self {
        self.wanted.bound = self.wanted.bound.min(bound);
        self
    }

    /// Blocks. `None` means the same as [`LogRead::Empty`].
    pub fn run(self) -> io::Result<Option<LogSlice>> {
        let Self { segment, wanted, epochs, found } = self;
        let slice = match (epochs, found) {
            (Some(epochs), _) => wanted.checked_slice(&segment, &epochs),
            (None, Some(slice)) => Ok(Some(slice)),
            (None, None) => {
                wanted.slice(&segment, |offset| wanted.locate(&segment, offset, ReadMode::Blocking))
            }
        };
        let slice = match slice {
            Ok(Some(slice)) if wanted.needs_header_check(&slice) => {
                check_headers(slice, &segment, ReadMode::Blocking).map(Some)
            }
            slice => slice,
        };
        slice.map_err(|error| segment.locate_error(error))
    }
}

impl Log {
    /// The batches from the one that holds `offset` up to `bound`. Never blocks.
    ///
    /// A reader at or just behind the end costs no system call.
    pub fn read(&self, offset: i64, bound: i64, max_bytes: usize, now_ms: i64) -> LogRead {
        self.read_with(HeaderCheck::None, offset, bound, max_bytes, now_ms)
    }

    pub fn read_with(
        &self,
        header_check: HeaderCheck,
        offset: i64,
        bound: i64,
        max_bytes: usize,
        now_ms: i64,
    ) -> LogRead {
        if offset < self.start.0 || offset > self.active.end {
            return LogRead::OutOfRange;
        }
        let Some((segment, wanted)) = self.plan_read(header_check, offset, bound, max_bytes) else {
            return LogRead::Empty;
        };
        let may_recall = segment.base == self.active.base && header_check == HeaderCheck::None;
        let slice = wanted.slice(segment, |offset| {
            let recent = if may_recall { self.recent.find(offset, now_ms) } else { None };
            recent.map_or_else(|| wanted.locate(segment, offset, ReadMode::Cached), Ok)
        });
        let position = slice.as_ref().ok().and_then(Option::as_ref).map(|slice| slice.region.position);
        let position = position.unwrap_or_else(|| estimate_position(segment, offset));
        self.readers.note_lag(self.bytes_after(segment, position), now_ms);
        let cold = |found| LogRead::Cold(ColdRead::new(segment, wanted, found));
        match slice {
            Ok(None) => LogRead::Empty,
            Ok(Some(slice))
                if !wanted.needs_header_check(&slice)
                    || self.trusted.was_checked_recently(&slice.region, now_ms) =>
            {
                LogRead::Ready(slice)
            }
            Ok(Some(slice)) if slice.region.len > MAX_HEADER_CHECK_ON_CORE => cold(Some(slice)),
            Ok(Some(slice)) => {
                check_headers(slice, segment, ReadMode::Cached).map_or_else(|_| cold(None), LogRead::Ready)
            }
            // If the error is more than a cache miss, the job will meet the same error and report it.
            Err(_) => cold(None),
        }
    }

    /// The same read as a job, for a reader that has to wait for the disk anyway. `None` if it would be
    /// empty.
    pub fn cold_read(
        &self,
        header_check: HeaderCheck,
        offset: i64,
        bound: i64,
        max_bytes: usize,
    ) -> Option<Box<ColdRead>> {
        let (segment, wanted) = self.plan_read(header_check, offset, bound, max_bytes)?;
        Some(ColdRead::new(segment, wanted, None))
    }

    /// Like [`Log::read`], but returns only whole batches that are valid in every field, including those that
    /// no CRC covers.
    pub fn read_checked(&self, offset: i64, bound: i64, max_bytes: usize) -> LogRead {
        if offset < self.start.0 || offset > self.active.end {
            return LogRead::OutOfRange;
        }
        let Some(mut read) = self.cold_read(HeaderCheck::None, offset, bound, max_bytes) else {
            return LogRead::Empty;
        };
        read.epochs = Some(self.epochs.clone());
        LogRead::Cold(read)
    }

    /// Notes that a consumer has what comes before `region`.
    pub fn note_consumed(&self, region: &FileRegion) {
        if Arc::ptr_eq(&region.file, &self.active.file) {
            self.readers.note_consumed(region.position);
        }
    }

    /// From a position in one of the segments to the end of the log. The segments between are taken to be full.
    fn bytes_after(&self, segment: &Segment, position: u64) -> u64 {
        let rest = segment.size - position;
        if segment.base == self.active.base {
            return rest;
        }
        let between = self.sealed.len() - self.sealed.partition_point(|other| other.base <= segment.base);
        (between as u64).saturating_mul(self.config.segment_bytes).saturating_add(rest + self.active.size)
    }

    fn plan_read(
        &self,
        header_check: HeaderCheck,
        offset: i64,
        bound: i64,
        max_bytes: usize,
    ) -> Option<(&Segment, ReadParams)> {
        let segment = self.segments_from(offset).next().filter(|_| offset < bound)?;
        let bound = bound.min(self.active.end);
        let is_corrupt = self.is_corrupt_at(offset);
        Some((
            segment,
            ReadParams { offset, bound, max_bytes, header_check, disk: self.dir().number(), is_corrupt },
        ))
    }
}

#[derive(Debug, Clone, Copy)]
struct ReadParams {
    offset: i64,
    bound: i64,
    max_bytes: usize,
    header_check: HeaderCheck,
    disk: usize,
    /// The log knows that this segment is corrupt, so a read that starts past the corruption need not report
    /// it.
    is_corrupt: bool,
}

impl ReadParams {
    fn slice(
        self,
        segment: &Segment,
        locate: impl Fn(i64) -> Result<BatchPosition, ScanError>,
    ) -> Result<Option<LogSlice>, ScanError> {
        let first = locate(self.offset)?;
        let limit = if self.bound >= segment.end { segment.size } else { locate(self.bound)?.position };
        Ok(self.between(segment, first, limit))
    }

    fn needs_header_check(self, slice: &LogSlice) -> bool {
        self.header_check == HeaderCheck::Offsets && slice.region.len > slice.first_batch_len
    }

    /// A slice of fully validated batches. It ends before any corrupt batch, which the next read reports.
    fn checked_slice(
        self,
        segment: &Segment,
        epochs: &LeaderEpochCache,
    ) -> Result<Option<LogSlice>, ScanError> {
        let (mut scanner, mut next) = self.seek(segment, self.offset, ReadMode::Blocking)?;
        let mut first: Option<BatchPosition> = None;
        loop {
            let position = scanner.position();
            let header = match validated_header(&mut scanner, next, segment, epochs) {
                Err(_) if first.is_some() => None,
                header => header?.filter(|header| header.last_offset() < self.bound),
            };
            let fits = |header: &BatchHeader| {
                first.as_ref().is_none_or(|first| {
                    (position - first.position) as usize + header.size() <= self.max_bytes
                })
            };
            let Some(header) = header.filter(fits) else {
                let slice = first.and_then(|first| self.between(segment, first, position));
                return Ok(slice.map(|slice| LogSlice { reaches_bound: next >= self.bound, ..slice }));
            };
            first.get_or_insert(BatchPosition { position, len: header.size(), fresh: false });
            next = header.next_offset();
            scanner.advance(&header);
        }
    }

    /// `offset` must be before the end of the segment.
    fn locate(self, segment: &Segment, offset: i64, mode: ReadMode) -> Result<BatchPosition, ScanError> {
        let (mut scanner, _) = self.seek(segment, offset, mode)?;
        let len = scanner.header()?.ok_or_else(|| scanner.corrupt(BatchError::Offsets))?.size();
        Ok(BatchPosition { position: scanner.position(), len, fresh: false })
    }

    /// A scanner at the first batch that ends at or after `offset`, and where that batch's offsets may start.
    fn seek(self, segment: &Segment, offset: i64, mode: ReadMode) -> Result<(Scanner<'_>, i64), ScanError> {
        let (mut scanner, next) = segment.scan_before(offset, mode)?;
        match scanner.skip_to(offset, next..segment.end) {
            Err(damage @ ScanError::Corrupt { .. }) if self.is_corrupt && mode == ReadMode::Blocking => {
                Ok((segment.scan_past_corruption(offset)?.ok_or(damage)?, offset))
            }
            next => Ok((scanner, next?)),
        }
    }

    fn between(self, segment: &Segment, first: BatchPosition, limit: u64) -> Option<LogSlice> {
        let available = limit.checked_sub(first.position).filter(|&bytes| bytes > 0)?;
        let len = (available as usize).min(self.max_bytes.max(first.len));
        debug_assert!(first.position + len as u64 <= segment.size, "a slice reaches past its segment");
        Some(LogSlice {
            region: FileRegion {
                file: segment.file.clone(),
                position: first.position,
                len,
                fresh: first.fresh,
                disk: self.disk,
            },
            first_batch_len: first.len,
            reaches_bound: len as u64 == available && self.bound <= segment.end,
        })
    }
}

/// Where `offset` would be if all the segment's records had one size.
fn estimate_position(segment: &Segment, offset: i64) -> u64 {
    let share = (offset - segment.base) as f64 / (segment.end - segment.base) as f64;
    ((segment.size as f64 * share) as u64).min(segment.size)
}

/// The header of the scanner's batch, if that agrees with its CRC, its neighbours and the log's epochs.
fn validated_header(
    scanner: &mut Scanner<'_>,
    next: i64,
    segment: &Segment,
    epochs: &LeaderEpochCache,
) -> Result<Option<BatchHeader>, ScanError> {
    let Some(header) = scanner.header_within(next..segment.end)? else { return Ok(None) };
    scanner.batch(&header)?;
    let is_last = scanner.position() + header.size() as u64 == segment.size;
    if is_last && header.next_offset() != segment.end {
        return Err(scanner.corrupt(BatchError::Offsets));
    }
    if epochs.at(header.last_offset()).is_some_and(|epoch| epoch != header.leader_epoch) {
        return Err(scanner.corrupt(BatchError::Epoch(header.leader_epoch)));
    }
    Ok(Some(header))
}

/// A batch's place in its segment.
struct BatchPosition {
    position: u64,
    len: usize,
    fresh: bool,
}

/// The newest batches of the active segment, with no gaps.
#[derive(Default)]
pub(super) struct RecentBatches(VecDeque<RecentBatch>);

struct RecentBatch {
    base_offset: i64,
    position: u32,
    len: u32,
    appended_ms: i64,
}

impl RecentBatches {
    pub fn push(&mut self, header: &BatchHeader, position: u64, now_ms: i64) {
        if self.0.len() == RECENT_BATCHES {
            self.0.pop_front();
        }
        let position = position as u32;
        let len = header.size() as u32;
        self.0.push_back(RecentBatch { base_offset: header.base_offset, position, len, appended_ms: now_ms });
    }

    pub fn last_len(&self) -> u64 {
        self.0.back().map_or(0, |batch| batch.len.into())
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// `offset` must be before the end of the log.
    fn find(&self, offset: i64, now_ms: i64) -> Option<BatchPosition> {
        // Most reads are of the last batch or two, and a binary search would touch colder memory.
        let batch = self.0.iter().rfind(|batch| batch.base_offset <= offset)?;
        let fresh = now_ms.saturating_sub(batch.appended_ms) < FRESH_MS;
        Some(BatchPosition { position: batch.position.into(), len: batch.len as usize, fresh })
    }
}
