//! Tracks where a log is corrupt, so that reads stop there and no other replica is copied from it. Kafka has
//! no counterpart.
//!
//! A *hole* is a range of offsets whose records were durable, and that recovery could not read or did not
//! find.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use tracing::error;

use super::Log;
use super::directory::checkpoint;
use super::names::FileKind;
use super::partition_dir::{PartitionDir, optional};
use super::scan::ScanError;
use super::segment::Segment;
use crate::runtime::File;

/// The file that lists the holes which left no corrupt bytes behind. Without it, the next start would take
/// them for gaps left by compaction.
const HOLES: &str = "millrace.holes";

#[derive(Debug, Default)]
pub(super) struct LogCorruption {
    /// Offsets whose records recovery could not read, although they were durable.
    unreadable: Vec<Range<i64>>,
    /// Offsets whose records were durable, and have left no bytes behind.
    vanished: Vec<Range<i64>>,
    /// The offsets of each segment in which a corrupt batch has been found since recovery.
    corrupt_segments: Vec<Range<i64>>,
}

/// What a read does about holes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HolePolicy {
    /// Read up to the next hole, and fail inside it. This is for followers, which would copy a hole as a gap.
    StopBefore,
    /// Fail if the next batch lies beyond a hole.
    SkipNone,
    /// Like `SkipNone`, but pass over the holes that left no bytes behind.
    SkipVanished,
    SkipAll,
}

#[derive(Debug, thiserror::Error)]
#[error("segment {base}: {cause}")]
struct SegmentError {
    base: i64,
    /// Distinguishes the segment from a later one with the same base offset.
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
    /// Combines the `holes` that recovery found with those listed on disk, for a log that now holds
    /// `offsets`. Blocks.
    pub fn load(
        partition_dir: &PartitionDir,
        holes: Vec<Range<i64>>,
        offsets: Range<i64>,
    ) -> io::Result<Self> {
        let listed = read_holes(partition_dir)?;
        let within = |hole: &Range<i64>| hole.start..hole.end.min(offsets.end);
        let is_left = |hole: &Range<i64>| hole.end > offsets.start && !hole.is_empty();
        let left: Vec<_> = listed.iter().map(within).filter(is_left).collect();
        if left != listed {
            write_holes(partition_dir, &left)?;
        }
        for hole in &left {
            error!(directory = ?partition_dir.path, "offsets {} to {} were durable, but are missing", hole.start, hole.end - 1);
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

    /// Lists a hole on disk. This must happen before anything is appended past the hole. Blocks.
    pub fn save_hole(partition_dir: &PartitionDir, hole: Range<i64>) -> io::Result<()> {
        let mut holes = read_holes(partition_dir)?;
        holes.retain(|listed| *listed != hole);
        holes.push(hole);
        write_holes(partition_dir, &holes)
    }
}

fn read_holes(partition_dir: &PartitionDir) -> io::Result<Vec<Range<i64>>> {
    let hole = |line: &str| {
        let (start, end) = line.split_once(' ')?;
        Some(checkpoint::parse_offset(start)?..checkpoint::parse_offset(end)?)
    };
    let file = optional(partition_dir.disk().read(&partition_dir.path.join(HOLES)))?;
    Ok(file.and_then(|file| checkpoint::parse(&file, hole)).unwrap_or_default())
}

fn write_holes(partition_dir: &PartitionDir, holes: &[Range<i64>]) -> io::Result<()> {
    let path = partition_dir.path.join(HOLES);
    if holes.is_empty() {
        return partition_dir.disk().remove_file(&path).and_then(|()| partition_dir.sync_names());
    }
    let lines = holes.iter().map(|hole| format!("{} {}", hole.start, hole.end));
    partition_dir.disk().replace(&path, &checkpoint::render(lines))
}

impl Log {
    /// The first offset from which the log cannot be trusted.
    pub fn first_corrupt_offset(&self) -> Option<i64> {
        let all = self.corruption.holes().chain(&self.corruption.corrupt_segments);
        all.filter(|range| range.end > self.start.0).map(|range| range.start.max(self.start.0)).min()
    }

    /// The offset at which holes end a read from `offset`, or `i64::MAX`. `None` if the read must fail.
    pub fn readable_until(&self, offset: i64, policy: HolePolicy) -> Option<i64> {
        // A read from before the log start is out of range, whatever holes lay there.
        let from = offset.max(self.start.0);
        let vanished = if policy == HolePolicy::SkipVanished { &[][..] } else { &self.corruption.vanished };
        let ahead = self.corruption.unreadable.iter().chain(vanished).filter(|hole| hole.end > from);
        match policy {
            HolePolicy::StopBefore => {
                let bound = ahead.map(|hole| hole.start).min().unwrap_or(i64::MAX);
                (bound > from).then_some(bound)
            }
            HolePolicy::SkipNone | HolePolicy::SkipVanished if offset == from => {
                let skips_hole = ahead
                    .filter(|hole| !hole.is_empty())
                    .any(|hole| hole.start <= self.next_readable(offset));
                (!skips_hole).then_some(i64::MAX)
            }
            _ => Some(i64::MAX),
        }
    }

    /// The first offset from `offset` on that lies in a segment with batches, or else the log end offset.
    fn next_readable(&self, offset: i64) -> i64 {
        self.segments_from(offset).next().map_or(self.active.end, |segment| segment.base.max(offset))
    }

    /// Whether the segment's file may hold records past those that recovery could read.
    pub(super) fn ends_at_hole(&self, segment: &Segment) -> bool {
        self.corruption.holes().any(|hole| hole.start == segment.end)
    }

    /// Whether a corrupt batch has been found in the segment that holds `offset`.
    pub fn is_corrupt_at(&self, offset: i64) -> bool {
        self.corruption.corrupt_segments.iter().any(|offsets| offsets.contains(&offset))
    }

    /// Examines the error of a read or a compaction. If it shows this log to be corrupt, records where and
    /// returns true.
    pub fn record_corruption(&mut self, error: &io::Error) -> bool {
        let Some(SegmentError { file, cause: cause @ ScanError::Corrupt { .. }, .. }) =
            error.get_ref().and_then(|error| error.downcast_ref())
        else {
            return false;
        };
        let Some(&Segment { base, end, .. }) =
            self.segments().find(|segment| Arc::ptr_eq(&segment.file, file))
        else {
            return false;
        };
        if !self.is_corrupt_at(base) {
            error!(
                file = ?self.partition_dir.file(FileKind::Log, base),
                "the log is damaged between offsets {base} and {end}, where consumers and followers stop: {cause}"
            );
        }
        // The segment may have grown since.
        self.corruption.corrupt_segments.retain(|offsets| offsets.start != base);
        self.corruption.corrupt_segments.push(base..end);
        true
    }

    /// Marks the last batch of a newly recovered log corrupt if its epoch is above `latest`, the partition's
    /// leader epoch. No CRC covers an epoch, and no later batch can contradict the last one.
    pub fn reject_epochs_after(&mut self, latest: i32) {
        if let Some(offset) = self.epochs.remove_unconfirmed_after(latest) {
            error!(directory = ?self.partition_dir.path, "the log is damaged: the batch at offset {offset} has an epoch that never was");
            self.corruption.corrupt_segments.push(offset..self.active.end);
        }
    }
}
