//! The latest offset of each key in a log's dirty part, within a fixed budget of memory. Kafka's counterpart
//! is `SkimpyOffsetMap`.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use rustc_hash::FxHashMap;
use siphasher::sip128::{Hasher128, SipHasher13};

use super::yield_sometimes;
use crate::wire::batch::{BatchError, Piece, RecordEntry, RecordField};

/// Stands in for a key. The hash is keyed with a secret, so no client can make two keys collide.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct KeyDigest([u32; 4]);

impl Hash for KeyDigest {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Yielding here also covers the doubling of the table, which rehashes every key and takes many
        // milliseconds.
        yield_sometimes(self.0[2]);
        state.write_u64(u64::from(self.0[0]) << 32 | u64::from(self.0[1]));
    }
}

/// A record's distance from the start of the map, doubled, plus one if it is a tombstone.
type Packed = u32;

/// A record that no later one replaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RetainedRecord {
    pub offset: i64,
    pub tombstone: bool,
}

pub struct OffsetMap {
    hasher: SipHasher13,
    start: i64,
    max_keys: usize,
    latest: FxHashMap<KeyDigest, Packed>,
    /// The values of `latest` in order of offset, once the map is sealed.
    in_order: Vec<Packed>,
}

impl OffsetMap {
    /// A map for offsets from `start` on. It takes memory only as it fills.
    pub fn new(start: i64, budget_bytes: usize, secret: [u64; 2]) -> Self {
        // The table doubles when it is 7/8 full, and keeps its old buckets while it does, so the peak is 1.5
        // times its final size. Once the old buckets are freed, `in_order` fits in their place.
        const BUCKET_BYTES: usize = size_of::<(KeyDigest, Packed)>() + 1;
        let buckets = 1 << (budget_bytes / (BUCKET_BYTES * 3).div_ceil(2)).max(8).ilog2();
        Self {
            hasher: SipHasher13::new_with_keys(secret[0], secret[1]),
            start,
            max_keys: buckets / 8 * 7,
            latest: FxHashMap::default(),
            in_order: Vec::new(),
        }
    }

    /// Reads a record, whose key may be of any length. There is no digest if it has no key.
    pub fn digest_record(
        &self,
        entry: RecordEntry<'_, '_>,
    ) -> Result<(Option<KeyDigest>, RetainedRecord), BatchError> {
        let mut hasher = self.hasher;
        let record = entry.read(|piece| {
            if let Piece::Bytes(RecordField::Key, bytes) = piece {
                hasher.write(bytes);
            }
        })?;
        let hash = hasher.finish128().as_u128();
        let key = record.key_size.map(|_| KeyDigest([0, 32, 64, 96].map(|shift| (hash >> shift) as u32)));
        Ok((key, RetainedRecord { offset: record.offset, tombstone: record.value_size.is_none() }))
    }

    /// Notes `record` as the latest for `key`, or returns false if there is no room for it.
    pub fn insert(&mut self, key: KeyDigest, record: RetainedRecord) -> bool {
        debug_assert!(record.offset >= self.start, "the record is before the dirty range");
        let Ok(distance) = i32::try_from(record.offset - self.start) else { return false };
        let packed = distance.cast_unsigned() << 1 | Packed::from(record.tombstone);
        if self.latest.len() < self.max_keys {
            self.latest.insert(key, packed);
            return true;
        }
        self.latest.get_mut(&key).map(|latest| *latest = packed).is_some()
    }

    /// Ends the insertions, and prepares for [`OffsetMap::retained_in`].
    pub fn seal(&mut self) {
        self.in_order = self.latest.values().copied().collect();
        self.in_order.sort_unstable_by(|a, b| {
            yield_sometimes(*a);
            a.cmp(b)
        });
    }

    /// Whether the map holds a later record for `key`.
    pub fn replaces(&self, key: KeyDigest, offset: i64) -> bool {
        self.latest.get(&key).is_some_and(|&latest| self.unpack(latest).offset > offset)
    }

    /// The map's records within `offsets`, in order. They decide what stays of a dirty batch without it being
    /// read.
    pub fn retained_in(&self, offsets: Range<i64>) -> impl Iterator<Item = RetainedRecord> {
        let first = self.in_order.partition_point(|&packed| self.unpack(packed).offset < offsets.start);
        let from_first = self.in_order[first..].iter().map(|&packed| self.unpack(packed));
        from_first.take_while(move |record| record.offset < offsets.end)
    }

    pub fn keys(&self) -> usize {
        self.latest.len()
    }

    fn unpack(&self, packed: Packed) -> RetainedRecord {
        RetainedRecord { offset: self.start + i64::from(packed >> 1), tombstone: packed & 1 == 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(n: i64) -> KeyDigest {
        KeyDigest([0, n as u32, 0, 0])
    }

    fn value_at(offset: i64) -> RetainedRecord {
        RetainedRecord { offset, tombstone: false }
    }

    #[test]
    fn a_full_map_stays_within_its_budget_and_still_updates_its_keys() {
        const BUDGET: usize = 100_000;
        let mut map = OffsetMap::new(0, BUDGET, [1, 2]);
        let keys = (0..).take_while(|&n: &i64| map.insert(key(n), value_at(n))).count();
        let buckets = map.latest.capacity() / 7 * 8;
        assert!(buckets * 21 * 3 / 2 <= BUDGET && keys > BUDGET / 72, "{keys} keys in {buckets} buckets");
        assert!(map.insert(key(0), value_at(1_000_000)));
        assert!(map.replaces(key(0), 0));
    }

    #[test]
    fn an_offset_too_far_from_the_start_does_not_fit() {
        let last = RetainedRecord { offset: 10 + i64::from(i32::MAX), tombstone: true };
        let mut map = OffsetMap::new(10, 1_000, [1, 2]);
        assert!(map.insert(key(1), last));
        assert!(!map.insert(key(2), value_at(last.offset + 1)));
        map.seal();
        assert_eq!(map.retained_in(0..i64::MAX).collect::<Vec<_>>(), [last]);
    }
}
