//! What a cleaner pass knows of transactions: which records were aborted, and which markers are still needed.
//! Kafka's counterpart is `CleanedTransactionMetadata`.

use std::collections::{BTreeMap, BTreeSet};

use crate::log::AbortedTxn;
use crate::wire::batch::BatchHeader;

#[derive(Debug, Default)]
pub struct CleanedTransactions {
    /// By producer and marker, the first offset of each abort.
    aborts: BTreeMap<(i64, i64), i64>,
    /// The id and epoch of each producer that has no batch in that epoch, so that only a marker records the
    /// epoch.
    marker_only: BTreeSet<(i64, i16)>,
    /// The producers that have had a batch retained since their last marker.
    ongoing: BTreeSet<i64>,
    /// `ongoing` as it was at the start of the present group of segments.
    at_group_start: BTreeSet<i64>,
}

impl CleanedTransactions {
    pub(super) fn new(aborts: Vec<AbortedTxn>, marker_only: Vec<(i64, i16)>) -> Self {
        let aborts =
            aborts.into_iter().map(|abort| ((abort.producer_id, abort.marker_offset), abort.first_offset));
        Self { aborts: aborts.collect(), marker_only: marker_only.into_iter().collect(), ..Self::default() }
    }

    pub(super) fn is_aborted(&self, batch: &BatchHeader) -> bool {
        let later = (batch.producer_id, batch.base_offset)..=(batch.producer_id, i64::MAX);
        batch.is_transactional()
            && self.aborts.range(later).next().is_some_and(|(_, &first)| first <= batch.last_offset())
    }

    /// Notes that a data batch is retained. Even an empty one needs its marker, since a replay would take it
    /// to open a transaction.
    pub(super) fn keep(&mut self, batch: &BatchHeader) {
        if batch.is_transactional() {
            self.ongoing.insert(batch.producer_id);
        }
    }

    /// Moves past a marker. Returns whether the marker must be retained.
    pub(super) fn visit_marker(&mut self, marker: &BatchHeader) -> bool {
        self.ongoing.remove(&marker.producer_id)
            || self.marker_only.contains(&(marker.producer_id, marker.producer_epoch))
    }

    pub(super) fn begin_group(&mut self) {
        self.at_group_start.clone_from(&self.ongoing);
    }

    /// Goes back to the start of the group, which is about to be read again.
    pub(super) fn rewind(&mut self) {
        self.ongoing.clone_from(&self.at_group_start);
    }
}
