//! A partition's transactions: those that hold readers back, and those whose records readers must skip.

use std::collections::{BTreeMap, VecDeque};

use crate::wire::messages::fetch::AbortedTransaction;

/// One read lists about this many aborts at most, and ends early if it has to.
const ABORTS_PER_READ: usize = 256;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Transactions {
    /// By first offset: those that are open, or whose marker has not committed.
    unstable: BTreeMap<i64, Unstable>,
    /// In order of marker.
    aborts: VecDeque<Abort>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Unstable {
    Open { since_ms: i64 },
    Ended { marker_offset: i64 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Abort {
    pub producer_id: i64,
    pub first_offset: i64,
    pub marker_offset: i64,
    /// No transaction that is aborted later starts before this.
    pub later_from: i64,
}

impl Transactions {
    pub(super) fn begin(&mut self, first_offset: i64, now_ms: i64) {
        self.unstable.insert(first_offset, Unstable::Open { since_ms: now_ms });
    }

    pub(super) fn end(&mut self, first_offset: i64, marker_offset: i64) {
        self.unstable.insert(first_offset, Unstable::Ended { marker_offset });
    }

    pub(super) fn abort(&mut self, producer_id: i64, first_offset: i64, marker_offset: i64) {
        self.end(first_offset, marker_offset);
        let later_from = self.open().next().map_or(marker_offset + 1, |(first_offset, _)| first_offset);
        self.restore(Abort { producer_id, first_offset, marker_offset, later_from });
    }

    pub(super) fn forget_open(&mut self, first_offset: i64) {
        self.unstable.remove(&first_offset);
    }

    pub(super) fn restore(&mut self, abort: Abort) {
        self.aborts.push_back(abort);
    }

    /// Lets go of the transactions whose markers are below the high watermark.
    pub fn settle(&mut self, high_watermark: i64) {
        while let Some(first) = self.unstable.first_entry()
            && matches!(*first.get(), Unstable::Ended { marker_offset } if marker_offset < high_watermark)
        {
            first.remove();
        }
    }

    /// Drops all that have ended, wherever they stand. For a replay, which has no readers to hold back.
    pub fn settle_all(&mut self) {
        self.unstable.retain(|_, transaction| matches!(transaction, Unstable::Open { .. }));
    }

    pub fn first_unstable(&self) -> Option<i64> {
        self.unstable.keys().next().copied()
    }

    pub fn oldest_open_ms(&self) -> Option<i64> {
        self.open().map(|(_, since_ms)| since_ms).min()
    }

    pub fn aborts(&self) -> impl ExactSizeIterator<Item = &Abort> {
        self.aborts.iter()
    }

    /// Where a read from `offset` ends, at `end` or sooner, and the aborts that it overlaps.
    pub fn read(&self, offset: i64, end: i64) -> (i64, Vec<AbortedTransaction>) {
        let first = self.aborts.partition_point(|abort| abort.marker_offset < offset);
        let end = self.aborts.get(first + ABORTS_PER_READ).map_or(end, |abort| end.min(abort.marker_offset));
        let mut listed = Vec::new();
        for &Abort { producer_id, first_offset, later_from, .. } in self.aborts.range(first..) {
            if first_offset < end {
                listed.push(AbortedTransaction { producer_id, first_offset });
            }
            if later_from >= end {
                break;
            }
        }
        (end, listed)
    }

    /// For when the log starts at `offset`.
    pub fn forget_aborts_below(&mut self, offset: i64) {
        self.aborts.drain(..self.aborts.partition_point(|abort| abort.marker_offset < offset));
        if self.aborts.is_empty() {
            self.aborts = VecDeque::new();
        }
    }

    /// No aborted record is left below `offset`, and markers there may go next. An abort that outlived
    /// its marker would hide its producer's later records.
    pub(super) fn forget_compacted(&mut self, offset: i64) {
        self.unstable.retain(|&first, it| first >= offset || matches!(it, Unstable::Open { .. }));
        self.forget_aborts_below(offset);
        for abort in &mut self.aborts {
            abort.first_offset = abort.first_offset.max(offset);
            if abort.later_from >= offset {
                break;
            }
        }
    }

    fn open(&self) -> impl Iterator<Item = (i64, i64)> {
        self.unstable.iter().filter_map(|(&first_offset, transaction)| match *transaction {
            Unstable::Open { since_ms } => Some((first_offset, since_ms)),
            Unstable::Ended { .. } => None,
        })
    }
}
