//! Rolls a log: seals the active segment and starts a new one. Kafka's counterpart is `LocalLog.roll`.

use std::io;
use std::sync::Arc;

use super::Log;
use super::partition_dir::PartitionDir;
use super::segment::Segment;
use crate::runtime::File;
use crate::wire::batch::BatchHeader;

/// A segment's age runs from its first batch, by the records' times and by the broker's clock.
#[derive(Debug, Clone, Copy)]
pub(super) struct FirstAppend {
    pub timestamp: i64,
    pub clock_ms: i64,
}

/// Makes the next segment's files. It syncs nothing, so appends wait only briefly.
pub struct Roll {
    partition_dir: Arc<PartitionDir>,
    base: i64,
    /// The segment to be sealed and its true size, if a failed write left more.
    partial_write: Option<(Arc<dyn File>, u64)>,
}

pub struct Rolled {
    partition_dir: Arc<PartitionDir>,
    segment: io::Result<Segment>,
}

impl Roll {
    /// Blocks.
    pub fn run(self) -> Rolled {
        Rolled { segment: self.create(), partition_dir: self.partition_dir }
    }

    fn create(&self) -> io::Result<Segment> {
        let _pinned = self.partition_dir.pin()?;
        if let Some((file, size)) = &self.partial_write {
            file.truncate(*size)?;
        }
        Segment::create(&self.partition_dir, self.base)
    }
}

impl Log {
    pub(super) fn must_roll_for(&self, header: &BatchHeader, now_ms: i64) -> bool {
        let Some(first) = self.first_append else { return false };
        let by_records =
            if first.timestamp < 0 { 0 } else { header.max_timestamp.saturating_sub(first.timestamp) };
        by_records.max(now_ms.saturating_sub(first.clock_ms)) > self.config.segment_ms
            || !self.has_room_for(header.size() as u64)
            || !self.active.can_index(header)
    }

    /// Whether a batch can go in the same write as `bytes` of others before it.
    pub(super) fn fits_behind(&self, bytes: usize, header: &BatchHeader, now_ms: i64) -> bool {
        self.has_room_for((bytes + header.size()) as u64)
            && self.active.can_index(header)
            && !self.must_roll_for(header, now_ms)
    }

    pub(super) fn has_room_for(&self, bytes: u64) -> bool {
        let index_bytes = self.active.offset_index.size().max(self.active.time_index.size());
        // Leaves room for one more entry of either kind.
        self.active.size + bytes <= self.config.segment_bytes
            && index_bytes + 12 <= self.config.max_index_bytes
    }

    /// Whether to roll ahead of need: another batch like the last would not fit, or all of the active
    /// segment's records have been deleted.
    pub fn wants_roll(&self) -> bool {
        let deletable = !self.has_room_for(self.recent.last_len()) || self.start.0 >= self.active.end;
        deletable && self.active.size > 0 && !self.running.roll
    }

    /// Begins a roll. Appends fail with `NeedsRoll` until [`Log::rolled`]. `None` if a roll is running or the
    /// active segment is empty.
    pub fn roll(&mut self) -> Option<Roll> {
        self.roll_to(self.active.end)
    }

    /// Like [`Log::roll`], for a next batch that starts at `base`, which may be past a gap.
    pub fn roll_to(&mut self, base: i64) -> Option<Roll> {
        if self.running.roll || base <= self.active.base || base < self.active.end {
            return None;
        }
        self.running.roll = true;
        let partial_write = self.has_partial_write.then(|| (self.active.file.clone(), self.active.size));
        Some(Roll { partition_dir: self.partition_dir.clone(), base, partial_write })
    }

    /// After a failure the log is as it was, and the roll may be tried again.
    pub fn rolled(&mut self, rolled: Rolled) -> io::Result<()> {
        if !self.is_same_generation(&rolled.partition_dir) {
            return Ok(());
        }
        debug_assert!(self.running.roll, "no roll was running");
        self.running.roll = false;
        let mut sealed = std::mem::replace(&mut self.active, rolled.segment?);
        if self.active.base > sealed.end {
            self.note_gap(self.active.base);
        }
        sealed.index_newest();
        self.sealed.push_back(sealed);
        self.recent.clear();
        self.readers.rolled();
        self.first_append = None;
        self.written_back = 0;
        self.has_partial_write = false;
        self.assert_segments();
        Ok(())
    }
}
