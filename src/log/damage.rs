//! What a log knows of its own damage, so that no other replica is made from it.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use tracing::error;

use super::Log;
use super::directory::checkpoint;
use super::home::{PartitionDir, optional};
use super::names::FileKind;
use super::scan::ScanError;
use super::segment::Segment;
use crate::runtime::File;

/// Lists the holes that left no bad bytes behind. The next start would take them for compaction's gaps.
const HOLES: &str = "millrace.holes";

#[derive(Debug, Default)]
pub(super) struct LogCorruption {
    /// Offsets whose records recovery could not read, although they were durable.
    unreadable: Vec<Range<i64>>,
    /// Offsets whose records were durable, and have left no bytes behind.
    vanished: Vec<Range<i64>>,
    /// Offsets among which a bad batch has been met since.
    corrupt_segments: Vec<Range<i64>>,
}

/// What has become of the records in a hole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hole {
    Unreadable,
    Vanished,
}

#[derive(Debug, thiserror::Error)]
#[error("segment {base}: {cause}")]
struct SegmentError {
    base: i64,
    /// Tells the segment from a later one of the same name.
    file: Arc<dyn File>,
    cause: ScanError,
}

impl Segment {
    /// An error that names this segment, for [`Log::record_corruption`].
    pub(super) fn locate_error(&self, cause: ScanError) -> io::Error {
        let kind = if let ScanError::Io(error) = &cause { error.kind() } else { io::ErrorKind::InvalidData };
        io::Error::new(kind, SegmentError { base: self.base, file: self.file.clone(), cause })
    }
}

impl LogCorruption {
    /// For a log whose recovery found `holes`, and that now holds `offsets`. Blocks.
    pub fn load(home: &PartitionDir, holes: Vec<Range<i64>>, offsets: Range<i64>) -> io::Result<Self> {
        let listed = read_holes(home)?;
        let within = |hole: &Range<i64>| hole.start..hole.end.min(offsets.end);
        let is_left = |hole: &Range<i64>| hole.end > offsets.start && !hole.is_empty();
        let left: Vec<_> = listed.iter().map(within).filter(is_left).collect();
        if left != listed {
            write_holes(home, &left)?;
        }
        for hole in &left {
            error!(directory = ?home.path, "offsets {} to {} were durable, but are missing", hole.start, hole.end - 1);
        }
        Ok(Self {
            unreadable: holes.iter().map(within).collect(),
            vanished: left,
            corrupt_segments: Vec::new(),
        })
    }

    fn holes(&self) -> impl Iterator<Item = &Range<i64>> {
        self.unreadable.iter().chain(&self.vanished)
    }

    /// Call it before the log goes on past the hole. Blocks.
    pub fn save_hole(home: &PartitionDir, hole: Range<i64>) -> io::Result<()> {
        let mut holes = read_holes(home)?;
        holes.retain(|listed| *listed != hole);
        holes.push(hole);
        write_holes(home, &holes)
    }
}

fn read_holes(home: &PartitionDir) -> io::Result<Vec<Range<i64>>> {
    let hole = |line: &str| {
        let (start, end) = line.split_once(' ')?;
        Some(checkpoint::parse_offset(start)?..checkpoint::parse_offset(end)?)
    };
    let file = optional(home.disk().read(&home.path.join(HOLES)))?;
    Ok(file.and_then(|file| checkpoint::parse(&file, hole)).unwrap_or_default())
}

fn write_holes(home: &PartitionDir, holes: &[Range<i64>]) -> io::Result<()> {
    let path = home.path.join(HOLES);
    if holes.is_empty() {
        return home.disk().remove_file(&path).and_then(|()| home.sync_names());
    }
    let lines = holes.iter().map(|hole| format!("{} {}", hole.start, hole.end));
    home.disk().replace(&path, &checkpoint::render(lines))
}

impl Log {
    /// The first offset from which the log cannot be trusted.
    pub fn first_corrupt_offset(&self) -> Option<i64> {
        let all = self.corruption.holes().chain(&self.corruption.corrupt_segments);
        all.filter(|it| it.end > self.start.0).map(|it| it.start.max(self.start.0)).min()
    }

    /// How far a copy may go from `offset` before it meets a hole. `None` if it stands in one.
    pub fn whole_until(&self, offset: i64) -> Option<i64> {
        // One that is before the start is out of range, whatever holes lay there.
        let offset = offset.max(self.start.0);
        let ahead = self.corruption.holes().filter(|hole| hole.end > offset).map(|hole| hole.start).min();
        Some(ahead.unwrap_or(i64::MAX)).filter(|&start| start > offset)
    }

    /// The hole that a read from `offset` would pass over on its way to the next batch.
    pub fn hole_at(&self, offset: i64) -> Option<Hole> {
        if offset < self.start.0 || self.corruption.holes().next().is_none() {
            return None;
        }
        let next = self.segments_from(offset).next().map_or(self.active.end, |it| it.base.max(offset));
        let is_passed = |hole: &Range<i64>| !hole.is_empty() && hole.end > offset && hole.start <= next;
        if self.corruption.unreadable.iter().any(is_passed) {
            return Some(Hole::Unreadable);
        }
        self.corruption.vanished.iter().any(is_passed).then_some(Hole::Vanished)
    }

    /// Whether the segment's file may hold records past those that recovery could read.
    pub(super) fn ends_at_hole(&self, segment: &Segment) -> bool {
        self.corruption.holes().any(|hole| hole.start == segment.end)
    }

    /// Whether a bad batch has been met near `offset`.
    pub fn is_corrupt_at(&self, offset: i64) -> bool {
        self.corruption.corrupt_segments.iter().any(|offsets| offsets.contains(&offset))
    }

    /// Takes in the error of a read or a compaction, and says whether it was damage to this log.
    pub fn record_corruption(&mut self, error: &io::Error) -> bool {
        let Some(SegmentError { file, cause: cause @ ScanError::Corrupt { .. }, .. }) =
            error.get_ref().and_then(|error| error.downcast_ref())
        else {
            return false;
        };
        let Some(&Segment { base, end, .. }) = self.segments().find(|it| Arc::ptr_eq(&it.file, file)) else {
            return false;
        };
        if !self.is_corrupt_at(base) {
            error!(
                file = ?self.home.file(FileKind::Log, base),
                "the log is damaged between offsets {base} and {end}, where consumers and followers stop: {cause}"
            );
        }
        // The segment may have grown since.
        self.corruption.corrupt_segments.retain(|offsets| offsets.start != base);
        self.corruption.corrupt_segments.push(base..end);
        true
    }

    /// For a log that has just been recovered. Nothing else can show that its last batch's epoch is wrong.
    pub fn reject_epochs_after(&mut self, latest: i32) {
        if let Some(offset) = self.epochs.remove_unconfirmed_after(latest) {
            error!(directory = ?self.home.path, "the log is damaged: the batch at offset {offset} has an epoch that never was");
            self.corruption.corrupt_segments.push(offset..self.active.end);
        }
    }
}
