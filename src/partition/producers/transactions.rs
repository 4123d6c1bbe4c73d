//! The transactions that hold back a partition's last stable offset. Kafka keeps them in
//! `ProducerStateManager`. Aborted transactions, which consumers must skip, are in the log's transaction
//! indexes.

use std::collections::BTreeMap;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct UnstableTransactions {
    /// The transactions without a marker, by first offset.
    ongoing: BTreeMap<i64, OngoingTxn>,
    /// The transactions whose marker is not below the high watermark: the marker's offset, by first offset.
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

    /// Drops every transaction that has a marker, whatever the high watermark. This is for a replay, which
    /// has no consumers to hold back.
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

    /// Forgets each transaction that began below `offset`, if it has a marker or `is_over` holds for its
    /// producer id.
    pub(super) fn forget_below(&mut self, offset: i64, mut is_over: impl FnMut(i64) -> bool) {
        self.unreplicated.retain(|&first, _| first >= offset);
        self.ongoing.retain(|&first, open| first >= offset || !is_over(open.producer_id));
    }
}
