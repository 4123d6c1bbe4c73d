//! Finding the aborted transactions that overlap a range of offsets.

use std::io;
use std::ops::Range;

use super::index::TransactionIndex;
use super::{AbortedTxn, TransactionIndexes};
use crate::log::Log;
use crate::log::scan::ReadMode;

/// One read lists about this many aborts at most, and ends early if it has to.
const ABORTS_PER_READ: usize = 256;
/// A longer search, as through a long transaction, would hold up a core even from the page cache.
const MAX_CACHED_ENTRIES: usize = 2048;

/// The aborted transactions that overlap a range of offsets.
pub struct OverlappingTxns {
    /// Where the range ends: sooner than was asked, if it holds too many markers.
    pub end: i64,
    /// In order of marker.
    pub aborts: Vec<AbortedTxn>,
}

/// A search that may wait for the disk. It needs nothing more from the log.
pub struct AbortedTxnSearch {
    indexes: Vec<TransactionIndex>,
    range: Range<i64>,
}

impl AbortedTxnSearch {
    /// Searches the whole range, for a fetch. Blocks.
    pub fn run(&self) -> io::Result<OverlappingTxns> {
        self.find(self.range.clone(), ABORTS_PER_READ)
    }

    /// Searches `range`, a part of the search's own. After `limit` markers, the result ends at the next
    /// marker. Blocks.
    pub(in crate::log) fn find(&self, range: Range<i64>, limit: usize) -> io::Result<OverlappingTxns> {
        find(self.indexes.iter(), range, limit, ReadMode::Blocking)
    }

    /// Releases the index files of the segments before `offset`, which compaction has finished with.
    pub(in crate::log) fn skip_to(&mut self, offset: i64) {
        self.indexes.retain(|index| index.last.marker_offset >= offset);
    }
}

impl TransactionIndexes {
    /// The indexes that may list a transaction which overlaps `range`.
    fn covering(&self, range: Range<i64>) -> impl Iterator<Item = &TransactionIndex> {
        let first = self.0.partition_point(|index| index.last.marker_offset < range.start);
        let mut is_complete = false;
        let reached = self.0.range(first..).take_while(move |index| {
            !std::mem::replace(&mut is_complete, index.last.last_stable_offset >= range.end)
        });
        reached.filter(move |index| index.min_first_offset < range.end)
    }

    pub(in crate::log) fn search(&self, range: Range<i64>) -> AbortedTxnSearch {
        AbortedTxnSearch { indexes: self.covering(range.clone()).cloned().collect(), range }
    }
}

impl Log {
    /// The aborts that a read from `offset` up to `end` overlaps, or the search for them. Never blocks.
    pub fn collect_aborted_txns(&self, offset: i64, end: i64) -> Result<OverlappingTxns, AbortedTxnSearch> {
        // A read stays within one segment.
        let range = offset..self.segments_from(offset).next().map_or(end, |segment| segment.end.min(end));
        // If the error is more than a cache miss, the job will meet the same error and report it.
        find(self.txn_indexes.covering(range.clone()), range.clone(), ABORTS_PER_READ, ReadMode::Cached)
            .map_err(|_| self.txn_indexes.search(range))
    }
}

fn find<'a>(
    indexes: impl Iterator<Item = &'a TransactionIndex>,
    Range { start, end }: Range<i64>,
    limit: usize,
    mode: ReadMode,
) -> io::Result<OverlappingTxns> {
    let mut overlap = OverlappingTxns { end, aborts: Vec::new() };
    let mut seen = 0;
    for index in indexes {
        let mut next = index.seek(start, mode)?;
        while next < index.count() && index.min_first_offset < overlap.end {
            if mode == ReadMode::Cached && seen > MAX_CACHED_ENTRIES {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            let block = index.block(next, mode)?;
            next += block.len();
            for abort in block.into_iter().filter(|abort| abort.marker_offset >= start) {
                if seen == limit {
                    overlap.end = overlap.end.min(abort.marker_offset);
                }
                seen += 1;
                if abort.first_offset < overlap.end {
                    overlap.aborts.push(abort);
                }
                if abort.last_stable_offset >= overlap.end {
                    return Ok(overlap);
                }
            }
        }
    }
    Ok(overlap)
}
