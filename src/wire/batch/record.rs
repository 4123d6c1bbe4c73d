//! One record, read in place.

use super::{BatchHeader, varint};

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

impl<'a> Record<'a> {
    /// Reads a record that fills `bytes`, which do not include its length.
    #[inline(always)]
    pub(super) fn parse(mut bytes: &'a [u8], batch: &BatchHeader) -> Option<Self> {
        let _unused_attributes = bytes.split_off_first()?;
        let create_time = batch.base_timestamp.wrapping_add(varint::read_i64(&mut bytes)?);
        let offset = batch.base_offset.wrapping_add(varint::read_i32(&mut bytes)?.into());
        let key = read_nullable(&mut bytes)?;
        let value = read_nullable(&mut bytes)?;
        let timestamp = batch.log_append_time().unwrap_or(create_time);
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
        let timestamp_delta = self.timestamp.wrapping_sub(batch.base_timestamp);
        let offset_delta = self.offset.wrapping_sub(batch.base_offset);
        let fields = nullable_size(self.key) + nullable_size(self.value) + self.headers.len();
        let length = 1 + varint::size(timestamp_delta) + varint::size(offset_delta) + fields;
        out.reserve(varint::MAX_I32_SIZE + length);
        varint::write(out, length as i64);
        out.push(0);
        varint::write(out, timestamp_delta);
        varint::write(out, offset_delta);
        write_nullable(out, self.key);
        write_nullable(out, self.value);
        out.extend_from_slice(self.headers);
    }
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
