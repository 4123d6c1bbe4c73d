//! Deletes from the front of a log, for retention and DeleteRecords (KIP-107). Kafka's counterpart is
//! `UnifiedLog.deleteOldSegments`.
//!
//! The log start offset moves at once. The next flush deletes the files.

use super::segment::Segment;
use super::{Log, StartOffset};

/// How much to keep. `None` is no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RetentionLimits {
    pub ms: Option<i64>,
    pub bytes: Option<u64>,
}

impl Log {
    /// Deletes the records before `offset`, which may lie inside a batch.
    pub fn increment_start_offset(&mut self, offset: i64) {
        self.start = self.start.max(StartOffset(offset.min(self.active.end)));
        self.assert_offsets();
    }

    /// Deletes the oldest whole segments below `bound` that `retention` does not keep.
    ///
    /// A segment goes when its newest record is too old, or the rest still exceed the size.
    pub fn delete_old_segments(&mut self, retention: RetentionLimits, bound: i64, now_ms: i64) {
        let mut remaining = self.size();
        let mut start = self.start.0;
        let ends = self.segment_offsets().skip(1).chain([self.active.end]);
        for (segment, end) in self.segments().zip(ends).take_while(|&(_, end)| end <= bound) {
            remaining -= segment.size;
            let too_old =
                retention.ms.is_some_and(|ms| now_ms.saturating_sub(self.newest_ms_in(segment)) > ms);
            let too_large = retention.bytes.is_some_and(|bytes| remaining >= bytes);
            let is_empty = segment.size == 0 && !self.ends_at_hole(segment);
            if !(too_old || too_large || end <= start || is_empty) {
                break;
            }
            if too_old || too_large {
                start = start.max(end);
            }
        }
        self.increment_start_offset(start);
    }

    /// The time by which a segment expires. Records that corruption hides count as being as new as the next
    /// readable record.
    fn newest_ms_in(&self, segment: &Segment) -> i64 {
        if !self.ends_at_hole(segment) {
            return segment.newest_ms();
        }
        let next = self.segments().find(|later| later.base > segment.base && later.size > 0);
        next.map_or(segment.last_modified_ms, Segment::oldest_ms)
            .max(segment.newest.map_or(-1, |newest| newest.timestamp))
    }

    /// How many sealed segments lie wholly before the start. None may go while compaction reads them.
    pub(super) fn deletable_segments(&self) -> usize {
        if self.running.cleaning {
            return 0;
        }
        self.segment_offsets().skip(1).take_while(|&next| next <= self.start.0).count()
    }
}
