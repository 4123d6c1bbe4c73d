//! Loads all of a log's segments: truncates a torn tail, steps over corruption, and picks the active segment.

use std::collections::VecDeque;
use std::io;

use tracing::{error, warn};

use super::LogLoader;
use super::segment::LoadedSegment;
use crate::log::corruption::LogCorruption;
use crate::log::names::FileKind;
use crate::log::segment::Segment;

#[derive(Default)]
struct TornTail {
    bytes: u64,
    reason: Option<String>,
}

impl LogLoader<'_> {
    pub(super) fn load_all(&mut self, mut bases: VecDeque<i64>) -> io::Result<Vec<Segment>> {
        let mut segments: Vec<Segment> = Vec::with_capacity(bases.len());
        let mut cut = TornTail::default();
        // Whether corruption reaches the recovery point. A gap after that is no sign of a torn tail.
        let mut is_corrupt = false;
        while let Some(base) = bases.pop_front() {
            // Compaction leaves gaps between segments, but only below the recovery point.
            if !is_corrupt && base > segments.last().map_or(0, |last| last.end).max(self.keep_below) {
                bases.push_front(base);
                self.partition_dir
                    .cutting(base, || self.remove(bases.make_contiguous()).map(|bytes| cut.bytes += bytes))?;
                break;
            }
            let next = bases.front().copied();
            let LoadedSegment { segment, file_size, fault } = self.load(base, next)?;
            let excess = file_size - segment.size;
            match fault {
                Some(fault) if segment.end >= self.keep_below => {
                    // Truncate durably, or another crash could bring old bytes back among new ones.
                    self.partition_dir.cutting(base, || {
                        segment.file.truncate(segment.size)?;
                        self.partition_dir.sync(&*segment.file)
                    })?;
                    cut = TornTail {
                        bytes: cut.bytes + excess,
                        reason: Some(format!("{fault} of segment {base}")),
                    };
                }
                Some(fault) => {
                    let next = next.unwrap_or(i64::MAX);
                    is_corrupt |= next >= self.keep_below;
                    let salvaged = self.salvage(&segment, file_size, next).inspect_err(|cause| {
                        error!(
                            file = ?self.partition_dir.file(FileKind::Log, base),
                            "damage below the recovery point: {fault}; the records beyond it cannot be \
                             copied to a new segment: {cause}"
                        );
                    })?;
                    if let Some(salvaged) = salvaged {
                        bases.push_front(salvaged);
                    }
                    let hole = segment.end..bases.front().copied().unwrap_or(self.keep_below);
                    error!(
                        file = ?self.partition_dir.file(FileKind::Log, base),
                        "damage below the recovery point: {fault}; the {excess} bytes from there on are kept, \
                         but nothing is served from offset {} until offset {}", hole.start, hole.end
                    );
                    self.holes.push(hole);
                }
                None => {}
            }
            segments.push(segment);
        }
        if cut.bytes > 0 {
            warn!(
                directory = ?self.partition_dir.path,
                "cut {} bytes from the torn tail of the log: {}",
                cut.bytes,
                cut.reason.as_deref().unwrap_or("the records before them are missing")
            );
        }
        Ok(segments)
    }

    /// Removes segments durably, and returns their size.
    fn remove(&self, bases: &[i64]) -> io::Result<u64> {
        let mut bytes = 0;
        for &base in bases {
            bytes += self.partition_dir.open_lazily(FileKind::Log, base).size()?;
            self.partition_dir.remove_segment(base)?;
        }
        self.partition_dir.sync_names().map(|()| bytes)
    }

    /// The segment to append to. If durable records are gone, that is a new one, so that their offsets
    /// are not used twice and their remains are not overwritten.
    pub(super) fn take_active(&mut self, segments: &mut Vec<Segment>, start: i64) -> io::Result<Segment> {
        let floor = self.check_from.max(start);
        if let Some(active) = segments.pop_if(|last| last.end >= floor) {
            return Ok(active);
        }
        let end = segments.last().map_or(start, |last| last.end);
        if end < floor && self.holes.last().is_none_or(|hole| hole.start != end) {
            LogCorruption::save_hole(self.partition_dir, end..floor)?;
        }
        Segment::create(self.partition_dir, floor)
    }
}
