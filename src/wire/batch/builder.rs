//! Makes batches, new or from the records of another. Kafka's counterpart is `MemoryRecordsBuilder`.

use super::compression::{BLOCK_SIZE, Compressor};
use super::record::{NO_HEADERS, write_start};
use super::{
    Batch, BatchError, BatchHeader, Codec, Compression, Record, RecordEntry, TimedOffset, TimestampType,
};

pub struct BatchBuilder {
    header: BatchHeader,
    /// Encoded records that have not gone to the compressor.
    pending: Vec<u8>,
    compressor: Option<Compressor>,
}

impl BatchBuilder {
    /// Starts a batch at offset 0, with no producer.
    pub fn new(codec: impl Into<Codec>) -> Self {
        Self::replacing(&BatchHeader::EMPTY, codec.into(), None)
    }

    /// Starts a batch that spans the offsets of `original` and has its producer, whichever records it gets.
    pub fn replacing(original: &BatchHeader, codec: Codec, delete_horizon: Option<i64>) -> Self {
        let mut header = *original;
        header.record_count = 0;
        header.set_compression(codec.compression);
        header.set_delete_horizon(delete_horizon);
        Self { header, pending: Vec::new(), compressor: Compressor::new(codec) }
    }

    pub fn producer(mut self, id: i64, epoch: i16, base_sequence: i32) -> Self {
        self.header.producer_id = id;
        self.header.producer_epoch = epoch;
        self.header.base_sequence = base_sequence;
        self
    }

    /// Makes the batch part of a producer's transaction. What a broker writes for it starts at sequence 0.
    pub fn transactional(mut self, id: i64, epoch: i16) -> Self {
        self = self.producer(id, epoch, 0);
        self.header.set_transactional(false);
        self
    }

    pub(super) fn control(mut self, id: i64, epoch: i16) -> Self {
        self.header.producer_id = id;
        self.header.producer_epoch = epoch;
        self.header.set_transactional(true);
        self
    }

    /// Adds a record, with no headers, at the next offset.
    pub fn push(&mut self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) {
        let offset = if self.is_empty() { self.header.base_offset } else { self.header.next_offset() };
        self.push_record(&Record { offset, timestamp, key, value, headers: NO_HEADERS });
    }

    /// Adds a record at its own offset, which must be above those before it.
    pub fn push_record(&mut self, record: &Record<'_>) {
        self.count(TimedOffset { offset: record.offset, timestamp: record.timestamp });
        record.write(&self.header, &mut self.pending);
        self.compress_blocks();
    }

    /// Adds another batch's record at `offset`. `check` is told the size as it grows, and can end the building.
    pub fn push_entry<E: From<BatchError>>(
        &mut self,
        entry: RecordEntry<'_, '_>,
        offset: i64,
        check: impl Fn(usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let place = TimedOffset { offset, ..entry.place() };
        match entry {
            RecordEntry::Whole(record) => self.push_record(&Record { offset, ..record }),
            RecordEntry::Long(record) => {
                self.count(place);
                write_start(place, record.window.left(), &self.header, &mut self.pending);
                while record.window.left() > 0 {
                    self.pending.extend_from_slice(record.window.piece(BLOCK_SIZE)?);
                    self.compress_blocks();
                    check(self.size())?;
                }
            }
        }
        check(self.size())
    }

    fn count(&mut self, record: TimedOffset) {
        let header = &mut self.header;
        let first = header.record_count == 0;
        if first && header.delete_horizon().is_none() {
            header.base_timestamp = record.timestamp;
        }
        if header.timestamp_type() == TimestampType::CreateTime {
            header.max_timestamp = record.timestamp.max(if first { -1 } else { header.max_timestamp });
        }
        let offset_delta = record.offset.wrapping_sub(header.base_offset) as i32;
        header.last_offset_delta = header.last_offset_delta.max(offset_delta);
        header.record_count += 1;
    }

    fn compress_blocks(&mut self) {
        if let Some(compressor) = &mut self.compressor
            && self.pending.len() >= BLOCK_SIZE
        {
            let whole_blocks = self.pending.len() / BLOCK_SIZE * BLOCK_SIZE;
            compressor.write(self.pending.drain(..whole_blocks).as_slice());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.header.record_count == 0
    }

    /// The size of the batch so far: exact without compression, and a lower bound with it.
    pub fn size(&self) -> usize {
        BatchHeader::SIZE + self.compressor.as_ref().map_or(self.pending.len(), Compressor::output_len)
    }

    pub fn finish(self) -> Batch {
        let Self { mut header, pending, compressor } = self;
        let body = match compressor {
            Some(mut compressor) if header.record_count > 0 => {
                compressor.write(&pending);
                compressor.finish()
            }
            _ => {
                header.set_compression(Compression::None);
                pending
            }
        };
        header.body_len = body.len() as u32;
        header.crc = header.checksum(&body);
        Batch { header, body: body.into() }
    }
}
