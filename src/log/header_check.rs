//! Keeps batches with a corrupt base offset from consumers. Kafka has no counterpart.
//!
//! No CRC covers that field, so a consumer would misplace the batch, and skip to wherever it claims to end. A
//! read therefore checks the headers that it is about to send, unless they were written or checked recently.

use std::ops::Range;
use std::sync::{Arc, Weak};

use super::scan::{ReadMode, ScanError, Scanner};
use super::segment::Segment;
use super::{Log, LogSlice};
use crate::runtime::{File, FileRegion};

/// How long headers are trusted at most.
const TRUST_MS: u64 = 10 * 60_000;

/// What a read checks in the batches after its first. The first batch's offsets are always checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HeaderCheck {
    None,
    Offsets,
}

#[derive(Default)]
pub(super) struct TrustedHeaders {
    /// Two appends that are at least half of `TRUST_MS` apart. While one is recent, so is everything appended
    /// after it.
    appends: [Option<AppendTime>; 2],
    checked: Option<CheckedRegion>,
}

#[derive(Clone, Copy)]
struct AppendTime {
    offset: i64,
    at_ms: i64,
}

struct CheckedRegion {
    file: Weak<dyn File>,
    bytes: Range<u64>,
    at_ms: i64,
}

fn is_recent(at_ms: i64, now_ms: i64) -> bool {
    now_ms.abs_diff(at_ms) < TRUST_MS
}

impl TrustedHeaders {
    pub fn note_append(&mut self, offset: i64, now_ms: i64) {
        if self.appends[1].is_none_or(|last| now_ms.abs_diff(last.at_ms) >= TRUST_MS / 2) {
            self.appends = [self.appends[1], Some(AppendTime { offset, at_ms: now_ms })];
        }
    }

    fn was_written_recently(&self, offset: i64, now_ms: i64) -> bool {
        self.appends.iter().flatten().any(|append| append.offset <= offset && is_recent(append.at_ms, now_ms))
    }

    pub fn was_checked_recently(&self, region: &FileRegion, now_ms: i64) -> bool {
        self.checked.as_ref().is_some_and(|CheckedRegion { file, bytes, at_ms }| {
            std::ptr::addr_eq(file.as_ptr(), Arc::as_ptr(&region.file))
                && bytes.start <= region.position
                && region.position + region.len as u64 <= bytes.end
                && is_recent(*at_ms, now_ms)
        })
    }
}

impl Log {
    /// The check that a consumer's read from `offset` needs.
    pub fn header_check_at(&self, offset: i64, now_ms: i64) -> HeaderCheck {
        if self.trusted.was_written_recently(offset, now_ms) {
            HeaderCheck::None
        } else {
            HeaderCheck::Offsets
        }
    }

    /// Remembers the region that a job has checked. A fetch that waits for more records, or had no room for
    /// these, will read it again.
    pub fn record_header_check(
        &mut self,
        &FileRegion { ref file, position, len, .. }: &FileRegion,
        now_ms: i64,
    ) {
        let bytes = position..position + len as u64;
        self.trusted.checked = Some(CheckedRegion { file: Arc::downgrade(file), bytes, at_ms: now_ms });
    }
}

/// Ends `slice` before the first batch whose offsets are out of order. The next read reports that batch.
pub(super) fn check_headers(
    mut slice: LogSlice,
    segment: &Segment,
    mode: ReadMode,
) -> Result<LogSlice, ScanError> {
    let FileRegion { position: start, len, .. } = slice.region;
    let mut scanner = Scanner::new(&*segment.file, start, segment.size, mode);
    if mode == ReadMode::Blocking && !segment.file.is_resident(start, len) {
        scanner.read_in_bulk();
    }
    let mut sound = scanner.header()?;
    while let Some(header) = sound {
        scanner.advance(&header);
        if scanner.position() >= start + len as u64 {
            break;
        }
        sound = match scanner.header_within(header.next_offset()..segment.end) {
            Err(ScanError::Corrupt { position, .. }) => {
                slice.region.len = (position - start) as usize;
                slice.reaches_bound = false;
                None
            }
            next => next?,
        };
    }
    Ok(slice)
}

#[test]
fn what_was_written_is_trusted_for_five_minutes_at_least_and_ten_at_most() {
    let mut trusted = TrustedHeaders::default();
    assert!(!trusted.was_written_recently(0, 0));
    for minute in 10..40 {
        trusted.note_append(minute, minute * 60_000);
        let is_trusted = |offset| trusted.was_written_recently(offset, minute * 60_000);
        assert!(is_trusted((minute - 5).max(10)) && !is_trusted(minute - 10) && !is_trusted(9), "{minute}");
    }
    assert!(!trusted.was_written_recently(39, 50 * 60_000));
}
