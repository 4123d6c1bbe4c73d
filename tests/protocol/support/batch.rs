//! Record batches. They are written by hand, so that a test can get any field wrong.

use std::time::{SystemTime, UNIX_EPOCH};

use bytes::{Buf, BufMut, BytesMut};
use kafka_protocol::compression::{self, Compressor};
use kafka_protocol::records::RecordBatchDecoder;

use super::*;

pub const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];

/// The base offset and the length, which the length does not count.
const PREFIX_BYTES: usize = 12;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// Relative to the batch when it is sent, absolute when it is read.
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(String, Option<Bytes>)>,
}

impl Record {
    pub fn new(value: impl AsRef<[u8]>) -> Self {
        let value = Some(Bytes::copy_from_slice(value.as_ref()));
        Self { offset: 0, timestamp: now_ms(), key: None, value, headers: Vec::new() }
    }

    pub fn keyed(key: &str, value: impl AsRef<[u8]>) -> Self {
        Self { key: Some(key.to_owned().into()), ..Self::new(value) }
    }

    pub fn tombstone(key: &str) -> Self {
        Self { value: None, ..Self::keyed(key, "") }
    }

    pub fn value_text(&self) -> String {
        String::from_utf8(self.value.clone().expect("the record should have a value").into()).unwrap()
    }

    fn encode(&self, out: &mut Vec<u8>, base_timestamp: i64) {
        let mut body = vec![0];
        put_varint(&mut body, self.timestamp - base_timestamp);
        put_varint(&mut body, self.offset);
        put_bytes(&mut body, self.key.as_deref());
        put_bytes(&mut body, self.value.as_deref());
        put_varint(&mut body, self.headers.len() as i64);
        for (name, value) in &self.headers {
            put_bytes(&mut body, Some(name.as_bytes()));
            put_bytes(&mut body, value.as_deref());
        }
        put_bytes(out, Some(&body));
    }
}

/// A batch to send. The constructors fill in a header that agrees with the records.
#[derive(Debug, Clone)]
pub struct Batch {
    pub base_offset: i64,
    pub codec: Compression,
    /// The attribute bits beside the codec's.
    pub flags: i16,
    pub last_offset_delta: i32,
    pub max_timestamp: i64,
    pub producer: Producer,
    pub base_sequence: i32,
    pub record_count: i32,
    pub records: Vec<Record>,
}

impl Batch {
    pub const HEADER_BYTES: usize = 61;
    pub const MAGIC_AT: usize = 16;
    pub const ATTRIBUTES_AT: usize = 21;

    pub const LOG_APPEND_TIME: i16 = 1 << 3;
    pub const TRANSACTIONAL: i16 = 1 << 4;
    pub const CONTROL: i16 = 1 << 5;

    pub fn new(records: impl IntoIterator<Item = Record>) -> Self {
        let records: Vec<_> =
            (0..).zip(records).map(|(offset, record)| Record { offset, ..record }).collect();
        Self {
            base_offset: 0,
            codec: Compression::None,
            flags: 0,
            last_offset_delta: records.len() as i32 - 1,
            max_timestamp: records.iter().map(|record| record.timestamp).max().unwrap_or(-1),
            producer: Producer { id: -1, epoch: -1 },
            base_sequence: -1,
            record_count: records.len() as i32,
            records,
        }
    }

    pub fn of(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self::new(values.into_iter().map(Record::new))
    }

    /// One record for each timestamp.
    pub fn at(timestamps: impl IntoIterator<Item = i64>) -> Self {
        Self::new(timestamps.into_iter().map(|timestamp| Record { timestamp, ..Record::new("timed") }))
    }

    /// One record that cannot be compressed, in a batch of exactly `size` bytes.
    pub fn sized(size: usize) -> Self {
        let overhead = Self::of([vec![0; size - Self::HEADER_BYTES]]).encode().len() - size;
        let batch = Self::of([noise(size - Self::HEADER_BYTES - overhead)]);
        assert_eq!(batch.encode().len(), size, "a varint changes length near this size");
        batch
    }

    pub fn compressed(self, codec: Compression) -> Self {
        Self { codec, ..self }
    }

    pub fn sent_by(self, producer: Producer, base_sequence: i32) -> Self {
        Self { producer, base_sequence, ..self }
    }

    pub fn encode(&self) -> Vec<u8> {
        let base_timestamp = self.records.first().map_or(-1, |record| record.timestamp);
        let mut records = Vec::new();
        self.records.iter().for_each(|record| record.encode(&mut records, base_timestamp));

        let mut out = Vec::new();
        out.put_i64(self.base_offset);
        out.put_i32(0); // length
        out.put_i32(-1); // leader epoch
        out.put_i8(2); // magic
        out.put_u32(0); // checksum
        out.put_i16(self.flags | self.codec as i16);
        out.put_i32(self.last_offset_delta);
        out.put_i64(base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer.id);
        out.put_i16(self.producer.epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.record_count);
        out.put_slice(&compress(self.codec, &records));
        reseal(out)
    }
}

/// Sets a batch's length and checksum to match its bytes.
pub fn reseal(mut batch: Vec<u8>) -> Vec<u8> {
    let length = (batch.len() - PREFIX_BYTES) as i32;
    let checksum = crc32c::crc32c(&batch[Batch::ATTRIBUTES_AT..]);
    batch[8..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
    batch[Batch::MAGIC_AT + 1..Batch::ATTRIBUTES_AT].copy_from_slice(&checksum.to_be_bytes());
    batch
}

/// A batch that came from the broker, with a correct checksum.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredBatch {
    pub base_offset: i64,
    pub next_offset: i64,
    pub leader_epoch: i32,
    pub codec: Compression,
    pub log_append_time: bool,
    pub max_timestamp: i64,
    pub records: Vec<Record>,
    pub bytes: Bytes,
}

impl StoredBatch {
    /// The whole batches in `bytes`. A fetch may end in part of one, which clients skip.
    pub fn parse_all(mut bytes: Bytes) -> Vec<Self> {
        let mut batches = Vec::new();
        while let Some(mut length) = bytes.get(8..PREFIX_BYTES) {
            let size = PREFIX_BYTES + length.get_u32() as usize;
            if size > bytes.len() {
                break;
            }
            batches.push(Self::parse(bytes.split_to(size)));
        }
        batches
    }

    fn parse(bytes: Bytes) -> Self {
        let decoded = RecordBatchDecoder::decode(&mut bytes.clone()).expect("a stored batch should be valid");
        let field = |position: usize| &bytes[position..];
        let base_offset = field(0).get_i64();
        let log_append_time = field(Batch::ATTRIBUTES_AT).get_i16() & Batch::LOG_APPEND_TIME != 0;
        let max_timestamp = field(35).get_i64();
        let records = decoded.records.into_iter().map(|record| Record {
            offset: record.offset,
            timestamp: if log_append_time { max_timestamp } else { record.timestamp },
            key: record.key,
            value: record.value,
            headers: record.headers.into_iter().map(|(name, value)| (name.to_string(), value)).collect(),
        });
        Self {
            base_offset,
            next_offset: base_offset + i64::from(field(23).get_i32()) + 1,
            leader_epoch: field(PREFIX_BYTES).get_i32(),
            codec: decoded.compression,
            log_append_time,
            max_timestamp,
            records: records.collect(),
            bytes,
        }
    }
}

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::fill(&mut bytes);
    bytes
}

fn compress(codec: Compression, plain: &[u8]) -> BytesMut {
    fn with<C: Compressor<BytesMut>>(plain: &[u8]) -> BytesMut {
        let mut out = BytesMut::new();
        let write = |buffer: &mut C::BufMut| {
            buffer.put_slice(plain);
            Ok(())
        };
        C::compress(&mut out, write).unwrap();
        out
    }
    match codec {
        Compression::None => plain.into(),
        Compression::Gzip => with::<compression::Gzip>(plain),
        Compression::Snappy => with::<compression::Snappy>(plain),
        Compression::Lz4 => with::<compression::Lz4>(plain),
        Compression::Zstd => with::<compression::Zstd>(plain),
    }
}

fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest >= 0x80 {
        out.put_u8(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.put_u8(rest as u8);
}

fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.put_slice(bytes.unwrap_or_default());
}
