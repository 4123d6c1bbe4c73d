//! The transactions that hold a partition's readers back. Those that they must skip are in the log's indexes.

use std::collections::BTreeMap;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct UnstableTransactions {
    /// By first offset.
    ongoing: BTreeMap<i64, OngoingTxn>,
    /// By first offset, the markers that have not committed.
    unreplicated: BTreeMap<i64, i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct OngoingTxn {
    producer_id: i64,
    since_ms: i64,
}

impl UnstableTransactions {
    pub(super) fn begin(&mut self, producer_id: i64, first_offset: i64, now_ms: i64) {
        self.ongoing.insert(first_offset, OngoingTxn { producer_id, since_ms: now_ms });
    }

    pub(super) fn end(&mut self, first_offset: i64, marker_offset: i64) {
        self.ongoing.remove(&first_offset);
        self.unreplicated.insert(first_offset, marker_offset);
    }

    /// Lets go of the transactions whose markers are below the high watermark.
    pub fn on_high_watermark_updated(&mut self, high_watermark: i64) {
        while let Some(first) = self.unreplicated.first_entry()
            && *first.get() < high_watermark
        {
            first.remove();
        }
    }

    /// Drops all that have ended, wherever they stand. For a replay, which has no readers to hold back.
    pub fn clear_unreplicated(&mut self) {
        self.unreplicated.clear();
    }

    pub fn first_unstable(&self) -> Option<i64> {
        self.first_open().into_iter().chain(self.unreplicated.keys().next().copied()).min()
    }

    pub(super) fn first_open(&self) -> Option<i64> {
        self.ongoing.keys().next().copied()
    }

    pub fn oldest_open_ms(&self) -> Option<i64> {
        self.ongoing.values().map(|open| open.since_ms).min()
    }

    /// Forgets those that began below `offset` and have ended, or whose producer `is_over` says so of.
    pub(super) fn forget_below(&mut self, offset: i64, mut is_over: impl FnMut(i64) -> bool) {
        self.unreplicated.retain(|&first, _| first >= offset);
        self.ongoing.retain(|&first, open| first >= offset || !is_over(open.producer_id));
    }
}
