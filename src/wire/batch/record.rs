//! One record, read in place. Kafka's counterpart is `DefaultRecord`.

use super::{BatchHeader, TimedOffset, varint};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    /// `None` marks a tombstone.
    pub value: Option<&'a [u8]>,
    /// The headers as they are stored, their count first.
    pub(super) headers: &'a [u8],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RecordHeader<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

/// The stored form of no headers: a count of zero.
pub(super) const NO_HEADERS: &[u8] = &[0];
/// The most that `read_place` reads.
pub(super) const MAX_PLACE_SIZE: usize = 1 + varint::MAX_I64_SIZE + varint::MAX_I32_SIZE;

impl<'a> Record<'a> {
    /// Reads a record that fills `bytes`, which do not include its length.
    #[inline(always)]
    pub(super) fn parse(mut bytes: &'a [u8], batch: &BatchHeader) -> Option<Self> {
        let TimedOffset { offset, timestamp } = read_place(&mut bytes, batch)?;
        let key = read_nullable(&mut bytes)?;
        let value = read_nullable(&mut bytes)?;
        (bytes == NO_HEADERS || are_headers(bytes)).then_some(Self {
            offset,
            timestamp,
            key,
            value,
            headers: bytes,
        })
    }

    pub fn headers(&self) -> impl Iterator<Item = RecordHeader<'a>> + use<'a> {
        let mut bytes = self.headers;
        let count = varint::read_i32(&mut bytes).unwrap_or(0);
        (0..count).map_while(move |_| read_header(&mut bytes))
    }

    /// Appends the record, its length first, as a member of `batch`.
    pub(super) fn write(&self, batch: &BatchHeader, out: &mut Vec<u8>) {
        let fields = nullable_size(self.key) + nullable_size(self.value) + self.headers.len();
        out.reserve(varint::MAX_I32_SIZE + MAX_PLACE_SIZE + fields);
        write_start(TimedOffset { offset: self.offset, timestamp: self.timestamp }, fields, batch, out);
        write_nullable(out, self.key);
        write_nullable(out, self.value);
        out.extend_from_slice(self.headers);
    }
}

/// Reads what comes before a record's key.
#[inline(always)]
pub(super) fn read_place(bytes: &mut &[u8], batch: &BatchHeader) -> Option<TimedOffset> {
    let _unused_attributes = bytes.split_off_first()?;
    let create_time = batch.base_timestamp.wrapping_add(varint::read_i64(bytes)?);
    let offset = batch.base_offset.wrapping_add(varint::read_i32(bytes)?.into());
    Some(TimedOffset { offset, timestamp: batch.log_append_time().unwrap_or(create_time) })
}

/// Writes a record's length, timestamp and offset. Its key, value and headers are to follow, in `fields` bytes.
pub(super) fn write_start(place: TimedOffset, fields: usize, batch: &BatchHeader, out: &mut Vec<u8>) {
    let timestamp_delta = place.timestamp.wrapping_sub(batch.base_timestamp);
    let offset_delta = place.offset.wrapping_sub(batch.base_offset);
    varint::write(out, (1 + varint::size(timestamp_delta) + varint::size(offset_delta) + fields) as i64);
    out.push(0);
    varint::write(out, timestamp_delta);
    varint::write(out, offset_delta);
}

fn are_headers(mut bytes: &[u8]) -> bool {
    let Some(count @ 0..) = varint::read_i32(&mut bytes) else { return false };
    (0..count).all(|_| read_header(&mut bytes).is_some()) && bytes.is_empty()
}

fn read_header<'a>(bytes: &mut &'a [u8]) -> Option<RecordHeader<'a>> {
    Some(RecordHeader { key: read_nullable(bytes)??, value: read_nullable(bytes)? })
}

/// The outer `None` means malformed, the inner one null.
#[inline(always)]
fn read_nullable<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(varint::read_i32(bytes)?) {
        Ok(length) => bytes.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

fn write_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    varint::write(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

fn nullable_size(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| varint::size(bytes.len() as i64) + bytes.len())
}
