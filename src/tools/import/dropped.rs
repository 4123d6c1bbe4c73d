//! Accounts for the records that a copy has and a compacted source no longer does.
//!
//! Each must have been replaced by a later record of its key, which the copy has too. If none follows, the key's
//! tombstone came and went while the import was not looking, and the copy would bring the key back.

use rustc_hash::FxHashMap;

use super::verify::RecordDigest;

#[derive(Debug, Default)]
pub(super) struct DroppedRecords {
    /// By key, the offset of each dropped record whose replacement has not been seen yet.
    waiting: FxHashMap<u128, i64>,
    /// Their replacements lie before this offset.
    replaced_by: i64,
}

impl DroppedRecords {
    /// Takes the next range of both logs. The source ended at `source_end` when it was read.
    pub fn note(&mut self, source: &[RecordDigest], copy: &[RecordDigest], source_end: i64) {
        for record in copy {
            let Some(key) = record.key else { continue };
            self.waiting.remove(&key);
            if !record.is_tombstone && source.binary_search(record).is_err() {
                self.waiting.insert(key, record.offset);
                self.replaced_by = source_end;
            }
        }
    }

    /// Forgets the records before `start`, which the copy deletes as the source did.
    pub fn forget_before(&mut self, start: i64) {
        self.waiting.retain(|_, offset| *offset >= start);
    }

    /// How far the logs must be compared before [`Self::revived`] can tell.
    pub fn horizon(&self) -> Option<i64> {
        (!self.waiting.is_empty()).then_some(self.replaced_by)
    }

    /// The offset of a record whose key the source has deleted.
    pub fn revived(&self, verified: i64) -> Option<i64> {
        (verified >= self.replaced_by).then(|| self.waiting.values().copied().min())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(offset: i64, key: u128, is_tombstone: bool) -> RecordDigest {
        RecordDigest { offset, hash: 0, key: Some(key), is_tombstone }
    }

    #[test]
    fn a_dropped_record_needs_a_later_one_of_its_key_unless_it_is_a_tombstone_or_has_expired() {
        let mut dropped = DroppedRecords::default();
        dropped.note(&[], &[record(0, 1, false), record(1, 2, false), record(2, 3, false)], 9);
        assert_eq!((dropped.revived(3), dropped.horizon()), (None, Some(9)));
        dropped.note(&[record(7, 2, false)], &[record(7, 2, false), record(8, 3, true)], 9);
        assert_eq!(dropped.revived(9), Some(0));
        dropped.forget_before(1);
        assert_eq!((dropped.revived(9), dropped.horizon()), (None, None));
    }
}
