//! What a pass knows of transactions: whose records were aborted, and which markers still end something.

use std::collections::{BTreeMap, BTreeSet};

use crate::log::AbortedTxn;
use crate::wire::batch::BatchHeader;

#[derive(Debug, Default)]
pub struct CleanedTransactions {
    /// By producer and marker, the first offset of each abort.
    aborts: BTreeMap<(i64, i64), i64>,
    /// The producers, each with an epoch, that only a marker speaks for.
    marker_only: BTreeSet<(i64, i16)>,
    /// The producers of which a batch has stayed since their last marker.
    ongoing: BTreeSet<i64>,
    /// The same, at the start of the present group of segments.
    at_group_start: BTreeSet<i64>,
}

impl CleanedTransactions {
    pub(super) fn new(aborts: Vec<AbortedTxn>, marked_only: Vec<(i64, i16)>) -> Self {
        let aborts = aborts.into_iter().map(|it| ((it.producer_id, it.marker_offset), it.first_offset));
        Self { aborts: aborts.collect(), marker_only: marked_only.into_iter().collect(), ..Self::default() }
    }

    pub(super) fn is_aborted(&self, batch: &BatchHeader) -> bool {
        let later = (batch.producer_id, batch.base_offset)..=(batch.producer_id, i64::MAX);
        batch.is_transactional()
            && self.aborts.range(later).next().is_some_and(|(_, &first)| first <= batch.last_offset())
    }

    /// Notes a batch of records that stays, even if empty: a replay would take it to open a transaction.
    pub(super) fn keep(&mut self, batch: &BatchHeader) {
        if batch.is_transactional() {
            self.ongoing.insert(batch.producer_id);
        }
    }

    /// Passes a marker, and says whether anything needs it.
    pub(super) fn visit_marker(&mut self, marker: &BatchHeader) -> bool {
        self.ongoing.remove(&marker.producer_id)
            || self.marker_only.contains(&(marker.producer_id, marker.producer_epoch))
    }

    pub(super) fn begin_group(&mut self) {
        self.at_group_start.clone_from(&self.ongoing);
    }

    /// For when the group is read again.
    pub(super) fn rewind(&mut self) {
        self.ongoing.clone_from(&self.at_group_start);
    }
}
