//! Keeps a batch whose base offset has rotted from consumers.
//!
//! No CRC covers that field, so a consumer would misplace the batch, and skip to wherever it claims to end. A read
//! therefore walks the headers that it is about to send, unless they were written or walked a short while ago.

use std::ops::Range;
use std::sync::{Arc, Weak};

use super::scan::{Access, ScanError, Scanner};
use super::segment::Segment;
use super::{Log, Slice};
use crate::runtime::{File, FileRegion};

/// How long headers are trusted at most.
const TRUST_MS: u64 = 10 * 60_000;

/// What is looked at past a read's first batch, which is always checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scrutiny {
    None,
    Offsets,
}

#[derive(Default)]
pub(super) struct Trusted {
    /// Two appends that are at least half of `TRUST_MS` apart. Each vouches for all that came after it.
    appends: [Option<Append>; 2],
    walk: Option<Walk>,
}

#[derive(Clone, Copy)]
struct Append {
    offset: i64,
    at_ms: i64,
}

struct Walk {
    file: Weak<dyn File>,
    bytes: Range<u64>,
    at_ms: i64,
}

fn is_lately(at_ms: i64, now_ms: i64) -> bool {
    now_ms.abs_diff(at_ms) < TRUST_MS
}

impl Trusted {
    pub fn note_append(&mut self, offset: i64, now_ms: i64) {
        if self.appends[1].is_none_or(|last| now_ms.abs_diff(last.at_ms) >= TRUST_MS / 2) {
            self.appends = [self.appends[1], Some(Append { offset, at_ms: now_ms })];
        }
    }

    fn was_written_lately(&self, offset: i64, now_ms: i64) -> bool {
        self.appends.iter().flatten().any(|it| it.offset <= offset && is_lately(it.at_ms, now_ms))
    }

    pub fn was_walked_lately(&self, region: &FileRegion, now_ms: i64) -> bool {
        self.walk.as_ref().is_some_and(|Walk { file, bytes, at_ms }| {
            std::ptr::addr_eq(file.as_ptr(), Arc::as_ptr(&region.file))
                && bytes.start <= region.position
                && region.position + region.len as u64 <= bytes.end
                && is_lately(*at_ms, now_ms)
        })
    }
}

impl Log {
    /// What a consumer's read from `offset` calls for.
    pub fn scrutiny_at(&self, offset: i64, now_ms: i64) -> Scrutiny {
        if self.trusted.was_written_lately(offset, now_ms) { Scrutiny::None } else { Scrutiny::Offsets }
    }

    /// Takes in what a job has walked. A fetch that waits for more records, or had no room for these, asks again.
    pub fn note_walk(&mut self, &FileRegion { ref file, position, len, .. }: &FileRegion, now_ms: i64) {
        let bytes = position..position + len as u64;
        self.trusted.walk = Some(Walk { file: Arc::downgrade(file), bytes, at_ms: now_ms });
    }
}

/// Ends `slice` before the first batch that is out of place, which the next read meets.
pub(super) fn walk(mut slice: Slice, segment: &Segment, access: Access) -> Result<Slice, ScanError> {
    let FileRegion { position: start, len, .. } = slice.region;
    let mut scanner = Scanner::new(&*segment.file, start, segment.size, access);
    if access == Access::Blocking && !segment.file.is_resident(start, len) {
        scanner.read_in_bulk();
    }
    let mut sound = scanner.header()?;
    while let Some(header) = sound {
        scanner.advance(&header);
        if scanner.position() >= start + len as u64 {
            break;
        }
        sound = match scanner.header_within(header.next_offset()..segment.end) {
            Err(ScanError::Damaged { position, .. }) => {
                (slice.region.len, slice.reaches_bound) = ((position - start) as usize, false);
                None
            }
            next => next?,
        };
    }
    Ok(slice)
}

#[test]
fn what_was_written_is_trusted_for_five_minutes_at_least_and_ten_at_most() {
    let mut trusted = Trusted::default();
    assert!(!trusted.was_written_lately(0, 0));
    for minute in 10..40 {
        trusted.note_append(minute, minute * 60_000);
        let is_trusted = |offset| trusted.was_written_lately(offset, minute * 60_000);
        assert!(is_trusted((minute - 5).max(10)) && !is_trusted(minute - 10) && !is_trusted(9), "{minute}");
    }
    assert!(!trusted.was_written_lately(39, 50 * 60_000));
}
