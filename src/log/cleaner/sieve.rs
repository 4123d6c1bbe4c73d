//! Decides what is left of each batch. It does no I/O.

use std::collections::BTreeSet;
use std::ops::Range;

use super::key_map::{OffsetMap, RetainedRecord};
use super::{CleanedTransactions, yield_sometimes};
use crate::wire::batch::{Batch, BatchBuilder, BatchError, BatchHeader, BatchView};

pub struct RecordFilter {
    pub offset_map: OffsetMap,
    /// The offsets that `keys` covers. What lies before them is clean; what lies after is left alone.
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
    /// Adds a batch's records to the map. Once that is full, this ends the dirty range and returns false.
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
        self.retained_by_map(header).is_some_and(|mut survivors| survivors.next().is_none())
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
        let mut survivors = match self.retained_by_map(header) {
            _ if self.transactions.is_aborted(header) => Vec::new(),
            Some(survivors) => survivors.collect(),
            None => self.retained_by_lookup(batch)?,
        };
        let horizon = self.age_tombstones(header, &mut survivors);
        if survivors.is_empty() && !self.retained_batches.contains(&header.last_offset()) {
            return Ok(FilterResult::Dropped);
        }
        self.transactions.keep(header);
        let gains_horizon = horizon.is_some() && header.delete_horizon().is_none();
        if survivors.len() == header.record_count as usize && !gains_horizon {
            return Ok(FilterResult::Kept);
        }
        rebuild(batch, &survivors, horizon).map(FilterResult::Replaced)
    }

    /// A marker that ends nothing any more ages as a tombstone does, for the readers who saw its records.
    fn filter_marker(&mut self, marker: BatchView<'_>) -> Result<FilterResult, BatchError> {
        let header = &marker.header;
        if self.transactions.visit_marker(header) || self.retained_batches.contains(&header.last_offset()) {
            return Ok(FilterResult::Kept);
        }
        let horizon = header.delete_horizon();
        // Readers are told of an abort until the pass that removes its records has ended.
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
        let mut survivors = Vec::new();
        let (mut records, mut previous) = (batch.records(), None);
        while let Some(entry) = records.next_entry()? {
            let (key, record) = self.offset_map.digest_record(entry)?;
            // Records that repeat an offset compress to nothing, so there could be millions of survivors.
            if previous.replace(record.offset) >= Some(record.offset) {
                return Err(BatchError::Offsets);
            }
            // A record with no key is from before the topic was compacted.
            let is_latest = || key.is_some_and(|key| !self.offset_map.replaces(key, record.offset));
            if record.offset >= self.dirty.end || is_latest() {
                survivors.push(record);
            }
        }
        Ok(survivors)
    }

    /// Removes tombstones whose horizon has passed, and returns the horizon of any that stay.
    ///
    /// The cleaning that removes a key's old values sets the horizon, and only a later one acts on it.
    /// So a reader who saw a value has the whole retention to reach its tombstone.
    fn age_tombstones(&mut self, header: &BatchHeader, survivors: &mut Vec<RetainedRecord>) -> Option<i64> {
        if !survivors.iter().any(|survivor| survivor.tombstone) {
            return None;
        }
        let horizon = match header.delete_horizon() {
            unchanged if header.next_offset() > self.dirty.end => return unchanged,
            Some(horizon) if horizon <= self.now_ms && header.next_offset() <= self.replicated => {
                survivors.retain(|survivor| !survivor.tombstone);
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
    mut survivors: &[RetainedRecord],
    horizon: Option<i64>,
) -> Result<Batch, BatchError> {
    let mut builder = BatchBuilder::replacing(&batch.header, batch.header.compression().into(), horizon);
    let mut records = batch.records();
    while let [next, rest @ ..] = survivors {
        let entry = records.next_entry()?.ok_or(BatchError::Offsets)?;
        let offset = entry.place().offset;
        yield_sometimes(offset as u32);
        if offset == next.offset {
            builder.push_entry(entry, offset, |_| Ok::<_, BatchError>(()))?;
            survivors = rest;
        }
    }
    Ok(builder.finish())
}
