//! Decides which records of each batch compaction retains. It does no I/O.
//!
//! Kafka's counterpart is the `RecordFilter` in `Cleaner`. Tombstones and markers expire by the delete
//! horizon that is stored in their batch (KIP-534).

use std::collections::BTreeSet;
use std::ops::Range;

use super::offset_map::{OffsetMap, RetainedRecord};
use super::{CleanedTransactions, yield_sometimes};
use crate::wire::batch::{Batch, BatchBuilder, BatchError, BatchHeader, BatchView};

pub struct RecordFilter {
    pub offset_map: OffsetMap,
    /// The offsets that `offset_map` covers. Earlier offsets are clean, and later ones are left alone.
    pub dirty: Range<i64>,
    /// The last offsets of the batches that must stay, if only as headers.
    pub retained_batches: BTreeSet<i64>,
    pub transactions: CleanedTransactions,
    pub now_ms: i64,
    pub delete_retention_ms: i64,
    /// Only tombstones and markers below this offset may go.
    pub replicated: i64,
    /// The latest horizon among the tombstones and markers that have been kept.
    pub latest_horizon: Option<i64>,
}

pub enum FilterResult {
    Kept,
    Dropped,
    Replaced(Batch),
}

impl RecordFilter {
    /// Adds a batch's records to the offset map. Returns false at the end of the dirty range, which is cut
    /// short if the map fills up.
    pub fn map_batch(&mut self, batch: BatchView<'_>) -> Result<bool, BatchError> {
        if batch.header.base_offset >= self.dirty.end {
            return Ok(false);
        }
        if batch.header.is_control() || self.transactions.is_aborted(&batch.header) {
            return Ok(true);
        }
        let mut records = batch.records();
        while let Some(entry) = records.next_entry()? {
            let (key, record) = self.offset_map.digest_record(entry)?;
            if let Some(key) = key
                && record.offset >= self.dirty.start
                && !self.offset_map.insert(key, record)
            {
                self.dirty.end = record.offset;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the header alone shows that nothing of a batch stays.
    pub fn can_drop_unread(&self, header: &BatchHeader) -> bool {
        self.retained_by_map(header).is_some_and(|mut retained| retained.next().is_none())
            && !self.retained_batches.contains(&header.last_offset())
            && !header.is_control()
    }

    pub fn filter_batch(&mut self, batch: BatchView<'_>) -> Result<FilterResult, BatchError> {
        let header = &batch.header;
        if header.base_offset >= self.dirty.end {
            return Ok(FilterResult::Kept);
        }
        if header.is_control() {
            return self.filter_marker(batch);
        }
        let mut retained = match self.retained_by_map(header) {
            _ if self.transactions.is_aborted(header) => Vec::new(),
            Some(retained) => retained.collect(),
            None => self.retained_by_lookup(batch)?,
        };
        let horizon = self.age_tombstones(header, &mut retained);
        if retained.is_empty() && !self.retained_batches.contains(&header.last_offset()) {
            return Ok(FilterResult::Dropped);
        }
        self.transactions.keep(header);
        let gains_horizon = horizon.is_some() && header.delete_horizon().is_none();
        if retained.len() == header.record_count as usize && !gains_horizon {
            return Ok(FilterResult::Kept);
        }
        rebuild(batch, &retained, horizon).map(FilterResult::Replaced)
    }

    /// A marker whose records are all gone expires as a tombstone does, so that consumers who saw the records
    /// have time to reach the marker.
    fn filter_marker(&mut self, marker: BatchView<'_>) -> Result<FilterResult, BatchError> {
        let header = &marker.header;
        if self.transactions.visit_marker(header) || self.retained_batches.contains(&header.last_offset()) {
            return Ok(FilterResult::Kept);
        }
        let horizon = header.delete_horizon();
        // Consumers are told of an aborted transaction until the pass that removes its records has ended, so
        // only a later pass may remove the marker.
        let may_go = header.next_offset() <= self.replicated.min(self.dirty.start);
        if may_go && horizon.is_some_and(|horizon| horizon <= self.now_ms) {
            return Ok(FilterResult::Dropped);
        }
        let due = horizon.or(Some(self.now_ms.saturating_add(self.delete_retention_ms)));
        self.latest_horizon = self.latest_horizon.max(due);
        if horizon.is_some() {
            return Ok(FilterResult::Kept);
        }
        rebuild(marker, &[RetainedRecord { offset: header.base_offset, tombstone: false }], due)
            .map(FilterResult::Replaced)
    }

    /// `None` unless the map covers the whole batch.
    fn retained_by_map(&self, header: &BatchHeader) -> Option<impl Iterator<Item = RetainedRecord>> {
        let offsets = header.base_offset..header.next_offset();
        (self.dirty.start <= offsets.start && offsets.end <= self.dirty.end)
            .then(|| self.offset_map.retained_in(offsets))
    }

    fn retained_by_lookup(&self, batch: BatchView<'_>) -> Result<Vec<RetainedRecord>, BatchError> {
        let mut retained = Vec::new();
        let mut records = batch.records();
        let mut previous = None;
        while let Some(entry) = records.next_entry()? {
            let (key, record) = self.offset_map.digest_record(entry)?;
            // Records that repeat an offset compress to nothing, so there could be millions of survivors.
            if previous.replace(record.offset) >= Some(record.offset) {
                return Err(BatchError::Offsets);
            }
            // A record with no key is from before the topic was compacted.
            let is_latest = || key.is_some_and(|key| !self.offset_map.replaces(key, record.offset));
            if record.offset >= self.dirty.end || is_latest() {
                retained.push(record);
            }
        }
        Ok(retained)
    }

    /// Removes tombstones whose horizon has passed, and returns the horizon of any that stay.
    ///
    /// The cleaning that removes a key's old values sets the horizon, and only a later one acts on it.
    /// So a reader who saw a value has the whole retention to reach its tombstone.
    fn age_tombstones(&mut self, header: &BatchHeader, retained: &mut Vec<RetainedRecord>) -> Option<i64> {
        if !retained.iter().any(|record| record.tombstone) {
            return None;
        }
        let horizon = match header.delete_horizon() {
            unchanged if header.next_offset() > self.dirty.end => return unchanged,
            Some(horizon) if horizon <= self.now_ms && header.next_offset() <= self.replicated => {
                retained.retain(|record| !record.tombstone);
                return None;
            }
            horizon => horizon.unwrap_or(self.now_ms.saturating_add(self.delete_retention_ms)),
        };
        self.latest_horizon = self.latest_horizon.max(Some(horizon));
        Some(horizon)
    }
}

fn rebuild(
    batch: BatchView<'_>,
    mut retained: &[RetainedRecord],
    horizon: Option<i64>,
) -> Result<Batch, BatchError> {
    let mut builder = BatchBuilder::replacing(&batch.header, batch.header.compression().into(), horizon);
    let mut records = batch.records();
    while let [next, rest @ ..] = retained {
        let entry = records.next_entry()?.ok_or(BatchError::Offsets)?;
        let offset = entry.place().offset;
        yield_sometimes(offset as u32);
        if offset == next.offset {
            builder.push_entry(entry, offset, |_| Ok::<_, BatchError>(()))?;
            retained = rest;
        }
    }
    Ok(builder.finish())
}
