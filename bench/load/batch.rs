//! Record batches, written and counted directly: a general encoder would cost more than the broker does.

use std::time::{SystemTime, UNIX_EPOCH};

use bytes::{Buf, BufMut, Bytes};

const LENGTH_AT: usize = 8;
const CRC_AT: usize = 17;
const ATTRIBUTES_AT: usize = 21;
const LAST_OFFSET_DELTA_AT: usize = 23;
const PRODUCER_AT: usize = 43;
const COUNT_AT: usize = 57;
const HEADER_SIZE: usize = 61;
const TRANSACTIONAL: u16 = 0x10;
const KEY_SIZE: usize = size_of::<u64>();

/// Bytes that no disk or file system can compress.
pub fn random_value(size: usize) -> Vec<u8> {
    let mut value = vec![0; size];
    fastrand::Rng::with_seed(1).fill(&mut value);
    value
}

/// An uncompressed batch that gives each key the same value.
pub fn build(keys: impl ExactSizeIterator<Item = u64>, value: &[u8]) -> Bytes {
    let count = keys.len() as i32;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;

    let mut batch = Vec::with_capacity(HEADER_SIZE + keys.len() * (value.len() + 32));
    batch.put_bytes(0, LENGTH_AT + 4); // base offset, length
    batch.put_i32(-1); // leader epoch
    batch.put_u8(2); // magic
    batch.put_bytes(0, 4 + 2); // CRC, attributes
    batch.put_i32(count - 1);
    batch.put_i64(now); // first timestamp
    batch.put_i64(now); // greatest timestamp
    batch.put_bytes(0xff, 8 + 2 + 4); // no producer id, epoch or sequence
    batch.put_i32(count);
    for (offset_delta, key) in keys.enumerate() {
        put_record(&mut batch, offset_delta, key, value);
    }

    let length = (batch.len() - LENGTH_AT - 4) as u32;
    let crc = crc32c::crc32c(&batch[ATTRIBUTES_AT..]);
    (&mut batch[LENGTH_AT..]).put_u32(length);
    (&mut batch[CRC_AT..]).put_u32(crc);
    batch.into()
}

/// A copy of `batch`, as the first that a transaction writes to a partition.
pub fn in_transaction(batch: &[u8], producer_id: i64, epoch: i16) -> Bytes {
    let mut batch = batch.to_vec();
    (&mut batch[ATTRIBUTES_AT..]).put_u16(TRANSACTIONAL);
    let mut producer = &mut batch[PRODUCER_AT..];
    producer.put_i64(producer_id);
    producer.put_i16(epoch);
    producer.put_i32(0); // sequence
    let crc = crc32c::crc32c(&batch[ATTRIBUTES_AT..]);
    (&mut batch[CRC_AT..]).put_u32(crc);
    batch.into()
}

fn put_record(batch: &mut Vec<u8>, offset_delta: usize, key: u64, value: &[u8]) {
    let varints = varint_size(offset_delta) + varint_size(KEY_SIZE) + varint_size(value.len());
    put_varint(batch, 2 + varints + KEY_SIZE + value.len() + 1);
    batch.put_bytes(0, 2); // attributes, timestamp delta
    put_varint(batch, offset_delta);
    put_varint(batch, KEY_SIZE);
    batch.put_u64(key);
    put_varint(batch, value.len());
    batch.put_slice(value);
    batch.put_u8(0); // headers
}

fn varint_size(number: usize) -> usize {
    (number << 1 | 1).ilog2() as usize / 7 + 1
}

fn put_varint(batch: &mut Vec<u8>, number: usize) {
    let mut zigzag = number << 1;
    while zigzag >= 0x80 {
        batch.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    batch.push(zigzag as u8);
}

pub struct Extent {
    pub records: i64,
    pub next_offset: i64,
}

/// The whole batches in a fetch response, which may end in part of one.
pub fn extents(mut bytes: &[u8]) -> impl Iterator<Item = Extent> {
    std::iter::from_fn(move || {
        let header = bytes.get(..HEADER_SIZE)?;
        let field = |at: usize| (&header[at..]).get_u32();
        bytes = bytes.get(LENGTH_AT + 4 + field(LENGTH_AT) as usize..)?;
        Some(Extent {
            records: field(COUNT_AT).into(),
            next_offset: (&header[..]).get_i64() + i64::from(field(LAST_OFFSET_DELTA_AT)) + 1,
        })
    })
}

#[cfg(test)]
mod tests {
    use kafka_protocol::records::RecordBatchDecoder;

    use super::*;

    #[test]
    fn another_codec_reads_what_is_built() {
        for size in [0, 48, 49, 63, 64, 9000] {
            let value = random_value(size);
            let decoded = RecordBatchDecoder::decode(&mut build((0..70u32).map(u64::from), &value)).unwrap();
            assert_eq!(decoded.records.len(), 70);
            for (offset, record) in (0..).zip(decoded.records) {
                assert_eq!(record.offset, offset);
                assert_eq!(record.key.unwrap().get_i64(), offset);
                assert_eq!(record.value.unwrap(), value);
            }
        }
    }

    #[test]
    fn a_partial_batch_is_not_counted() {
        let two = build([1, 2, 3].into_iter(), b"value").repeat(2);
        let seen = |bytes| extents(bytes).map(|batch| (batch.records, batch.next_offset)).collect::<Vec<_>>();
        assert_eq!(seen(&two), [(3, 3), (3, 3)]);
        assert_eq!(seen(&two[..two.len() - 1]), [(3, 3)]);
    }
}
