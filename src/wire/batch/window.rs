//! The part of a compressed batch's records that is in memory.

use super::buffer::Buffer;
use super::compression::BLOCK_SIZE;
use super::decompression::{Decompressor, MAX_DECOMPRESSED};
use super::{BatchError, varint};

/// A record up to this size is read in place.
const HELD_BYTES: usize = 1 << 20;

/// The decompressed bytes that have not been read yet: a record that is held, and at most one block more.
pub struct Window<'a> {
    buffer: Buffer,
    start: usize,
    /// What has not been read of the current record.
    left: usize,
    pub max_record_bytes: usize,
    pub max_held_bytes: usize,
    /// Last, so that its permit for a large buffer is released after the buffer is freed.
    decompressor: Decompressor<'a>,
}

impl<'a> Window<'a> {
    pub fn new(decompressor: Decompressor<'a>) -> Self {
        let max_record_bytes = MAX_DECOMPRESSED;
        let max_held_bytes = HELD_BYTES;
        Self { buffer: Buffer::take(), start: 0, left: 0, max_record_bytes, max_held_bytes, decompressor }
    }

    /// Goes on to the next record, and returns its length.
    #[inline]
    pub fn begin_record(&mut self) -> Result<Option<usize>, BatchError> {
        while self.left > 0 {
            self.piece(self.left)?;
        }
        let mut unread = self.fill(varint::MAX_I32_SIZE)?;
        if unread.is_empty() {
            return Ok(None);
        }
        let available = unread.len();
        let length = varint::read_length(&mut unread).ok_or(BatchError::Record)?;
        self.start += available - unread.len();
        if length > self.max_record_bytes {
            return Err(BatchError::RecordSize(self.max_record_bytes));
        }
        self.left = length;
        Ok(Some(length))
    }

    pub fn left(&self) -> usize {
        self.left
    }

    /// The rest of the record, in one piece.
    #[inline]
    pub fn rest(&mut self) -> Result<&[u8], BatchError> {
        let length = self.left;
        if self.fill(length)?.len() < length {
            return Err(BatchError::Record);
        }
        Ok(self.advance(length))
    }

    /// At least one of the record's next `limit` bytes.
    pub fn piece(&mut self, limit: usize) -> Result<&[u8], BatchError> {
        match self.fill(1)?.len().min(limit).min(self.left).min(BLOCK_SIZE) {
            0 => Err(BatchError::Record),
            length => Ok(self.advance(length)),
        }
    }

    /// Runs `read` on up to `limit` of the record's next bytes, and consumes those that it reads.
    pub fn parse<T>(
        &mut self,
        limit: usize,
        read: impl FnOnce(&mut &[u8]) -> Option<T>,
    ) -> Result<T, BatchError> {
        let left = self.left;
        let unread = self.fill(limit)?;
        let mut bytes = &unread[..unread.len().min(left)];
        let available = bytes.len();
        let value = read(&mut bytes).ok_or(BatchError::Record)?;
        let taken = available - bytes.len();
        self.advance(taken);
        Ok(value)
    }

    #[inline]
    fn advance(&mut self, length: usize) -> &[u8] {
        debug_assert!(
            length <= self.left && self.start + length <= self.buffer.len(),
            "read past the record"
        );
        self.start += length;
        self.left -= length;
        &self.buffer[self.start - length..self.start]
    }

    /// The unread bytes: at least `wanted`, unless the stream ends first.
    #[inline]
    fn fill(&mut self, wanted: usize) -> Result<&[u8], BatchError> {
        if self.buffer.len() - self.start < wanted {
            self.refill(wanted)?;
        }
        Ok(&self.buffer[self.start..])
    }

    fn refill(&mut self, wanted: usize) -> Result<(), BatchError> {
        self.buffer.discard_first(std::mem::take(&mut self.start));
        if wanted > HELD_BYTES {
            // Left to itself the buffer would grow by a block at a time.
            self.buffer.reserve(wanted + 4 * BLOCK_SIZE - self.buffer.len())?;
        }
        while self.buffer.len() < wanted && self.decompressor.append_block(&mut self.buffer)? {}
        Ok(())
    }
}
