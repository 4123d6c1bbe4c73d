//! Walks a batch's records, decompressing only as far as the next one.

use super::compression::{Decompressor, MAX_DECOMPRESSED};
use super::{BatchError, BatchHeader, Compression, Record, varint};

/// A cursor over a batch's records. It is no `Iterator`, because each record borrows from it.
pub struct Records<'a> {
    header: BatchHeader,
    left: i32,
    source: Source<'a>,
}

enum Source<'a> {
    Plain(&'a [u8]),
    Compressed(Box<Window<'a>>),
}

impl<'a> Records<'a> {
    pub(super) fn new(header: BatchHeader, body: &'a [u8]) -> Self {
        let source = match header.compression() {
            Compression::None => Source::Plain(body),
            // A batch that compaction emptied may keep its codec and have no body.
            _ if body.is_empty() => Source::Plain(body),
            compression => Source::Compressed(Box::new(Window::new(Decompressor::new(compression, body)))),
        };
        Self { header, left: header.record_count, source }
    }

    /// Refuses a compressed record of more than `max_record_bytes`, before decompressing it.
    pub(super) fn up_to(mut self, max_record_bytes: usize) -> Self {
        if let Source::Compressed(window) = &mut self.source {
            window.max_record_bytes = window.max_record_bytes.min(max_record_bytes);
        }
        self
    }

    /// The next record. `None` comes only once the body has proved to hold just the records declared.
    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, BatchError> {
        let bytes = match &mut self.source {
            Source::Plain(bytes) => split_record(bytes)?,
            Source::Compressed(window) => window.next_record()?,
        };
        match bytes {
            None if self.left == 0 => Ok(None),
            Some(bytes) if self.left > 0 => {
                self.left -= 1;
                Record::parse(bytes, &self.header).map(Some).ok_or(BatchError::Record)
            }
            _ => Err(BatchError::Count),
        }
    }
}

/// Takes one length-prefixed record off the front of `bytes`.
#[inline(always)]
fn split_record<'a>(bytes: &mut &'a [u8]) -> Result<Option<&'a [u8]>, BatchError> {
    if bytes.is_empty() {
        return Ok(None);
    }
    let length = read_length(bytes)?;
    bytes.split_off(..length).map(Some).ok_or(BatchError::Record)
}

#[inline(always)]
fn read_length(bytes: &mut &[u8]) -> Result<usize, BatchError> {
    varint::read_i32(bytes).and_then(|length| usize::try_from(length).ok()).ok_or(BatchError::Record)
}

/// The decompressed bytes that have not been read yet: one record and at most one block more.
struct Window<'a> {
    decompressor: Decompressor<'a>,
    buffer: Vec<u8>,
    start: usize,
    max_record_bytes: usize,
}

impl<'a> Window<'a> {
    fn new(decompressor: Decompressor<'a>) -> Self {
        Self { decompressor, buffer: Vec::new(), start: 0, max_record_bytes: MAX_DECOMPRESSED }
    }

    fn next_record(&mut self) -> Result<Option<&[u8]>, BatchError> {
        let mut unread = self.fill(varint::MAX_I32_SIZE)?;
        if unread.is_empty() {
            return Ok(None);
        }
        let available = unread.len();
        let length = read_length(&mut unread)?;
        self.start += available - unread.len();
        if length > self.max_record_bytes {
            return Err(BatchError::RecordSize(self.max_record_bytes));
        }
        if self.fill(length)?.len() < length {
            return Err(BatchError::Record);
        }
        self.start += length;
        Ok(Some(&self.buffer[self.start - length..self.start]))
    }

    /// The unread bytes: at least `wanted`, unless the stream ends first.
    fn fill(&mut self, wanted: usize) -> Result<&[u8], BatchError> {
        if self.buffer.len() - self.start < wanted {
            self.buffer.drain(..self.start);
            self.start = 0;
            while self.buffer.len() < wanted && self.decompressor.append_block(&mut self.buffer)? {}
        }
        Ok(&self.buffer[self.start..])
    }
}
