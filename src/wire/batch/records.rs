//! Walks a batch's records, decompressing only as far as the next one.

use super::decompression::Decompressor;
use super::entry::LongRecord;
use super::window::Window;
use super::{BatchError, BatchHeader, Compression, Record, RecordEntry, varint};

/// A cursor over a batch's records. It is no `Iterator`, because each record borrows from it.
pub struct RecordCursor<'a> {
    header: BatchHeader,
    left: i32,
    source: RecordSource<'a>,
}

enum RecordSource<'a> {
    Plain(&'a [u8]),
    Compressed(Box<Window<'a>>),
}

impl<'a> RecordCursor<'a> {
    pub(super) fn new(header: BatchHeader, body: &'a [u8]) -> Self {
        let source = match header.compression() {
            Compression::None => RecordSource::Plain(body),
            // A batch that compaction emptied may keep its codec and have no body.
            _ if body.is_empty() => RecordSource::Plain(body),
            compression => {
                RecordSource::Compressed(Box::new(Window::new(Decompressor::new(compression, body))))
            }
        };
        Self { header, left: header.record_count, source }
    }

    /// Refuses a compressed record of more than `max_record_bytes`, before decompressing it.
    pub(super) fn up_to(mut self, max_record_bytes: usize) -> Self {
        if let RecordSource::Compressed(window) = &mut self.source {
            window.max_record_bytes = window.max_record_bytes.min(max_record_bytes);
        }
        self
    }

    /// Holds a compressed record whole if it has up to `bytes`, in place of the usual 1 MiB.
    pub fn holding(mut self, bytes: usize) -> Self {
        if let RecordSource::Compressed(window) = &mut self.source {
            window.max_held_bytes = bytes;
        }
        self
    }

    /// The next record. `None` comes only once the body has proved to hold just the records declared.
    #[inline(always)]
    pub fn next_entry(&mut self) -> Result<Option<RecordEntry<'_, 'a>>, BatchError> {
        let bytes = match &mut self.source {
            RecordSource::Plain(bytes) => split_record(bytes)?,
            RecordSource::Compressed(window) => match window.begin_record()? {
                None => None,
                Some(length) if length <= window.max_held_bytes => Some(window.rest()?),
                Some(_) => {
                    count_one(&mut self.left)?;
                    return LongRecord::begin(window, &self.header)
                        .map(|record| Some(RecordEntry::Long(record)));
                }
            },
        };
        match bytes {
            None if self.left == 0 => Ok(None),
            None => Err(BatchError::Count),
            Some(bytes) => {
                count_one(&mut self.left)?;
                Record::parse(bytes, &self.header)
                    .map(|record| Some(RecordEntry::Whole(record)))
                    .ok_or(BatchError::Record)
            }
        }
    }

    /// The same, for a caller that needs each record whole. One that is too long to hold is an error.
    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, BatchError> {
        match self.next_entry()? {
            None => Ok(None),
            Some(RecordEntry::Whole(record)) => Ok(Some(record)),
            Some(RecordEntry::Long(record)) => Err(BatchError::RecordSize(record.window.max_held_bytes)),
        }
    }
}

#[inline(always)]
fn count_one(left: &mut i32) -> Result<(), BatchError> {
    if *left <= 0 {
        return Err(BatchError::Count);
    }
    *left -= 1;
    Ok(())
}

/// Takes one length-prefixed record off the front of `bytes`.
#[inline(always)]
fn split_record<'a>(bytes: &mut &'a [u8]) -> Result<Option<&'a [u8]>, BatchError> {
    if bytes.is_empty() {
        return Ok(None);
    }
    varint::read_length(bytes)
        .and_then(|length| bytes.split_off(..length))
        .map(Some)
        .ok_or(BatchError::Record)
}
