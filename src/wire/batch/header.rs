//! The 61 bytes that start every batch.

use bytes::{Buf, BufMut};

use super::{BatchError, Compression, TimestampType};

pub(super) const MAGIC: i8 = 2;
/// The base offset and the length, which the length does not count.
pub(super) const PREFIX_SIZE: usize = 12;
pub(super) const MAGIC_POSITION: usize = 16;
/// Where the part that the CRC covers begins.
pub(super) const CHECKED_FROM: usize = 21;

const CODEC_MASK: u16 = 0x07;
const LOG_APPEND_TIME: u16 = 0x08;
const TRANSACTIONAL: u16 = 0x10;
const CONTROL: u16 = 0x20;
const DELETE_HORIZON: u16 = 0x40;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: i64,
    pub(super) body_len: u32,
    pub leader_epoch: i32,
    pub crc: u32,
    /// Kept whole, unknown bits too, so that a header is written back as it was read.
    attributes: u16,
    pub last_offset_delta: i32,
    /// What the records' times are relative to.
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    /// Fewer than the offsets spanned, and even zero, after compaction.
    pub record_count: i32,
}

impl BatchHeader {
    pub const SIZE: usize = 61;

    /// The header of a batch with no records and no producer.
    pub(super) const EMPTY: Self = Self {
        base_offset: 0,
        body_len: 0,
        leader_epoch: -1,
        crc: 0,
        attributes: 0,
        last_offset_delta: 0,
        base_timestamp: -1,
        max_timestamp: -1,
        producer_id: -1,
        producer_epoch: -1,
        base_sequence: -1,
        record_count: 0,
    };

    /// Reads the header at the start of `bytes`. No arithmetic on its offsets can overflow.
    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        let header = Self::parse_any_offsets(bytes)?;
        let span = i64::from(header.last_offset_delta) + 1;
        let in_range = header.base_offset >= 0 && span > 0 && header.base_offset.checked_add(span).is_some();
        if in_range && header.record_count >= 0 { Ok(header) } else { Err(BatchError::Offsets) }
    }

    pub(super) fn parse_any_offsets(bytes: &[u8]) -> Result<Self, BatchError> {
        let mut bytes = &bytes.first_chunk::<{ Self::SIZE }>().ok_or(BatchError::Truncated)?[..];
        let base_offset = bytes.get_i64();
        let length = bytes.get_i32();
        let leader_epoch = bytes.get_i32();
        let magic = bytes.get_i8();
        let body_len = u32::try_from(i64::from(length) - (Self::SIZE - PREFIX_SIZE) as i64)
            .map_err(|_| BatchError::Length(length))?;
        if magic != MAGIC {
            return Err(BatchError::Magic(magic));
        }
        let crc = bytes.get_u32();
        let attributes = bytes.get_u16();
        let codec = (attributes & CODEC_MASK) as u8;
        Compression::from_id(codec).ok_or(BatchError::Codec(codec))?;
        Ok(Self {
            base_offset,
            body_len,
            leader_epoch,
            crc,
            attributes,
            last_offset_delta: bytes.get_i32(),
            base_timestamp: bytes.get_i64(),
            max_timestamp: bytes.get_i64(),
            producer_id: bytes.get_i64(),
            producer_epoch: bytes.get_i16(),
            base_sequence: bytes.get_i32(),
            record_count: bytes.get_i32(),
        })
    }

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        let mut out = &mut bytes[..];
        out.put_i64(self.base_offset);
        out.put_u32((self.size() - PREFIX_SIZE) as u32);
        out.put_i32(self.leader_epoch);
        out.put_i8(MAGIC);
        out.put_u32(self.crc);
        out.put_u16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.record_count);
        bytes
    }

    /// The CRC that a batch with this header and `body` should carry.
    pub fn checksum(&self, body: &[u8]) -> u32 {
        crc32c::crc32c_append(crc32c::crc32c(&self.to_bytes()[CHECKED_FROM..]), body)
    }

    /// The size of the whole batch, this header included.
    pub fn size(&self) -> usize {
        Self::SIZE + self.body_len as usize
    }

    pub fn last_offset(&self) -> i64 {
        self.base_offset + i64::from(self.last_offset_delta)
    }

    pub fn next_offset(&self) -> i64 {
        self.last_offset() + 1
    }

    pub fn has_producer(&self) -> bool {
        self.producer_id >= 0
    }

    /// The sequence number of the last offset. After 2^31 - 1 comes 0.
    pub fn last_sequence(&self) -> i32 {
        if self.base_sequence < 0 {
            return -1;
        }
        self.base_sequence.wrapping_add(self.last_offset_delta) & i32::MAX
    }

    pub fn compression(&self) -> Compression {
        Compression::from_id((self.attributes & CODEC_MASK) as u8).unwrap_or_default()
    }

    pub fn timestamp_type(&self) -> TimestampType {
        if self.has(LOG_APPEND_TIME) { TimestampType::LogAppendTime } else { TimestampType::CreateTime }
    }

    /// The broker's time of append, if that is the time of every record.
    pub fn log_append_time(&self) -> Option<i64> {
        self.has(LOG_APPEND_TIME).then_some(self.max_timestamp)
    }

    pub fn is_transactional(&self) -> bool {
        self.has(TRANSACTIONAL)
    }

    /// Like [`Self::is_transactional`], for bytes that have not been validated and may be no batch at all.
    pub fn claims_transaction(bytes: &[u8]) -> bool {
        let attributes = bytes.get(CHECKED_FROM..).and_then(|rest| rest.first_chunk());
        attributes.is_some_and(|&attributes| u16::from_be_bytes(attributes) & TRANSACTIONAL != 0)
    }

    pub fn is_control(&self) -> bool {
        self.has(CONTROL)
    }

    /// When the batch's tombstones may be deleted (KIP-534). Compaction stores this in place of the base timestamp.
    pub fn delete_horizon(&self) -> Option<i64> {
        self.has(DELETE_HORIZON).then_some(self.base_timestamp)
    }

    pub(super) fn set_compression(&mut self, compression: Compression) {
        self.attributes = self.attributes & !CODEC_MASK | compression as u16;
    }

    pub(super) fn set_timestamp_type(&mut self, timestamp_type: TimestampType) {
        self.set(LOG_APPEND_TIME, timestamp_type == TimestampType::LogAppendTime);
    }

    pub(super) fn set_transactional(&mut self, is_control: bool) {
        self.set(TRANSACTIONAL, true);
        self.set(CONTROL, is_control);
    }

    pub(super) fn clear_producer_and_epoch(&mut self) {
        (self.producer_id, self.producer_epoch, self.base_sequence, self.leader_epoch) = (-1, -1, -1, -1);
        self.set(TRANSACTIONAL, false);
    }

    pub(super) fn set_delete_horizon(&mut self, horizon: Option<i64>) {
        self.set(DELETE_HORIZON, horizon.is_some());
        self.base_timestamp = horizon.unwrap_or(self.base_timestamp);
    }

    fn has(&self, flag: u16) -> bool {
        self.attributes & flag != 0
    }

    fn set(&mut self, flag: u16, on: bool) {
        self.attributes = if on { self.attributes | flag } else { self.attributes & !flag };
    }
}
