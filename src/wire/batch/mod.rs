//! Record batches, in the one format (magic 2, KIP-98) that the wire and the log share. Kafka's counterpart is
//! `DefaultRecordBatch`.

mod buffer;
mod builder;
mod compression;
mod decompression;
mod effort;
mod entry;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod header;
mod import;
mod lz4_frame;
mod marker;
mod record;
mod records;
#[cfg(test)]
mod tests;
mod validate;
mod varint;
mod window;
mod zstd_frames;

use bytes::Bytes;

pub use builder::BatchBuilder;
pub use compression::{Codec, Compression};
pub use effort::{CoreBudget, unless_heavy};
pub use entry::{Outline, Piece, RecordEntry, RecordField};
pub use header::BatchHeader;
pub use import::{fillers, validate_imported};
pub use marker::Marker;
pub use record::Record;
pub use records::RecordCursor;
pub use validate::{Rejection, ValidationConfig, validate};

pub use crate::config::TimestampType;

/// Why bytes are not a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch is cut short")]
    Truncated,
    #[error("{0} is not a possible length for a batch")]
    Length(i32),
    #[error("the batch has format version {0}, not 2")]
    Magic(i8),
    #[error("{0} is not a known compression codec")]
    Codec(u8),
    #[error("the batch's offsets or its count of records are out of range")]
    Offsets,
    #[error("the batch was not written in leader epoch {0}, as it says")]
    Epoch(i32),
    #[error("the batch's CRC does not match its contents")]
    Checksum,
    #[error("a record is malformed")]
    Record,
    #[error("the batch does not hold the number of records that it declares")]
    Count,
    #[error("the records are not valid {0} data")]
    Decompression(Compression),
    #[error("the records decompress to more than {} MiB", decompression::MAX_DECOMPRESSED >> 20)]
    Expansion,
    #[error("a record decompresses to more than {0} bytes")]
    RecordSize(usize),
    #[error("there is no memory for {0} decompressed bytes")]
    Memory(usize),
    #[error("the batch is compressed, which the broker's own never are")]
    Compressed,
    /// Only inside [`unless_heavy`] and [`CoreBudget::try_spend`], which discard the result that holds it.
    #[error("the batch is too costly to decompress here")]
    Heavy,
}

/// A batch that owns its records. The header is apart, so stamping it copies nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Batch {
    pub header: BatchHeader,
    /// The records as they are stored: all that follows the header.
    pub body: Bytes,
}

impl Batch {
    /// Sets the base offset and the leader epoch. The CRC covers neither field.
    pub fn stamp(&mut self, base_offset: i64, leader_epoch: i32) {
        self.header.base_offset = base_offset;
        self.header.leader_epoch = leader_epoch;
    }

    pub fn view(&self) -> BatchView<'_> {
        BatchView { header: self.header, body: &self.body }
    }

    /// A copy in one piece, as the wire and the log hold it.
    pub fn to_bytes(&self) -> Bytes {
        [&self.header.to_bytes()[..], &self.body].concat().into()
    }
}

/// A batch inside someone else's buffer.
#[derive(Debug, Clone, Copy)]
pub struct BatchView<'a> {
    pub header: BatchHeader,
    pub body: &'a [u8],
}

/// A record's offset and timestamp.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimedOffset {
    pub offset: i64,
    pub timestamp: i64,
}

impl<'a> BatchView<'a> {
    /// The batch at the start of `bytes`. Its CRC is not checked.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BatchError> {
        let header = BatchHeader::parse(bytes)?;
        let body = bytes.get(BatchHeader::SIZE..header.size()).ok_or(BatchError::Truncated)?;
        Ok(Self { header, body })
    }

    pub fn check_crc(&self) -> Result<(), BatchError> {
        if self.header.checksum(self.body) == self.header.crc { Ok(()) } else { Err(BatchError::Checksum) }
    }

    pub fn records(&self) -> RecordCursor<'a> {
        RecordCursor::new(self.header, self.body)
    }

    /// For a batch that the broker wrote itself. It runs no codec, so a core may call it.
    pub fn own_records(&self) -> Result<RecordCursor<'a>, BatchError> {
        if self.header.compression() == Compression::None {
            Ok(self.records())
        } else {
            Err(BatchError::Compressed)
        }
    }

    /// The first record from offset `from` on whose time is `timestamp` or later.
    ///
    /// Given the header's `max_timestamp`, this finds the record that set it.
    pub fn first_at_or_after(&self, timestamp: i64, from: i64) -> Result<Option<TimedOffset>, BatchError> {
        if self.header.max_timestamp < timestamp {
            return Ok(None);
        }
        let mut records = self.records();
        while let Some(record) = records.next_entry()?.map(|entry| entry.place()) {
            if record.timestamp >= timestamp && record.offset >= from {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}

/// The batches laid end to end in `bytes`. The first error, a partial batch included, is the last item.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = Result<BatchView<'_>, BatchError>> {
    std::iter::from_fn(move || {
        if bytes.is_empty() {
            return None;
        }
        let batch = BatchView::parse(bytes);
        bytes = batch.map_or(&[], |batch| &bytes[batch.header.size()..]);
        Some(batch)
    })
}
