//! The records' values: a stamp, and then filler.

use bytes::Bytes;

use super::Nanos;
use crate::tools::bench::workload::Workload;

pub const STAMP_SIZE: usize = 16;
const SEQUENCE_BITS: u32 = 44;
const LARGEST_POOL: usize = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub due: Nanos,
    pub producer: u32,
    /// The record's number among those that this producer writes to its partition.
    pub sequence: u64,
}

impl Stamp {
    pub fn read(value: &[u8]) -> Option<Self> {
        let bits = u128::from_le_bytes(*value.first_chunk()?);
        let due = bits as u64;
        let origin = (bits >> 64) as u64;
        let producer = origin >> SEQUENCE_BITS;
        let sequence = origin & ((1 << SEQUENCE_BITS) - 1);
        Some(Self { due, producer: producer as u32, sequence })
    }

    fn to_bytes(self) -> [u8; STAMP_SIZE] {
        let origin = u64::from(self.producer) << SEQUENCE_BITS | self.sequence;
        (u128::from(origin) << 64 | u128::from(self.due)).to_le_bytes()
    }
}

/// Values of one size, end to end.
pub struct ValuePool {
    pool: Bytes,
    size: usize,
}

impl ValuePool {
    pub fn new(workload: &Workload) -> Self {
        let size = workload.record_size;
        let pool = workload.payload.clone().unwrap_or_else(|| {
            let random = (size as f64 * workload.random_ratio) as usize;
            let mut pool = vec![0; workload.pool_size.min(LARGEST_POOL / size) * size];
            pool.chunks_mut(size).for_each(|value| fastrand::fill(&mut value[..random]));
            pool.into()
        });
        Self { pool, size }
    }

    /// Overwrites `value` with the value of the record that has this number.
    pub fn fill(&self, value: &mut Vec<u8>, record: u64, stamp: Stamp) {
        let start = record as usize % (self.pool.len() / self.size) * self.size;
        value.clear();
        value.extend_from_slice(&stamp.to_bytes());
        value.extend_from_slice(&self.pool[start + STAMP_SIZE..start + self.size]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_has_its_stamp_and_the_asked_share_of_zeros() {
        let values =
            ValuePool::new(&Workload { record_size: 1000, random_ratio: 0.25, ..Workload::default() });
        let stamp = Stamp { due: u64::MAX - 1, producer: 99_999, sequence: (1 << 44) - 1 };
        let mut value = Vec::new();
        values.fill(&mut value, 1234, stamp);

        assert_eq!((Stamp::read(&value), value.len()), (Some(stamp), 1000));
        assert!(value[STAMP_SIZE..250].iter().any(|&byte| byte != 0));
        assert_eq!(value[250..], [0; 750]);
        assert_eq!(Stamp::read(&value[..STAMP_SIZE - 1]), None);
    }
}
