//! Scans the batches of a segment file, and checks the header fields that no CRC covers.

use std::io;
use std::ops::Range;

use crate::runtime::File;
use crate::wire::batch::{BatchError, BatchHeader, BatchView};

/// Enough to cross the default distance between two index entries in one read.
const HEADER_READ: usize = 4096 + BatchHeader::SIZE;
/// Whole batches are read in pieces that stay in the CPU's cache.
const BULK_READ: usize = 256 << 10;
/// A longer scan, as with a very sparse index, would hold up a core even from the page cache.
const MAX_CACHED_SKIPS: usize = 256;

/// Whether a read may wait for the disk. The same lookups run on a core and on a helper thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReadMode {
    Blocking,
    /// A miss in the page cache fails with `WouldBlock`.
    Cached,
}

impl ReadMode {
    pub fn read(self, file: &dyn File, position: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self {
            Self::Blocking => file.read_at(position, buffer),
            Self::Cached if file.try_read_at(position, buffer)? => Ok(()),
            Self::Cached => Err(io::ErrorKind::WouldBlock.into()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ScanError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{cause}, at byte {position}")]
    Corrupt { position: u64, cause: BatchError },
}

impl ScanError {
    pub fn would_block() -> Self {
        Self::Io(io::ErrorKind::WouldBlock.into())
    }
}

impl From<ScanError> for io::Error {
    fn from(error: ScanError) -> Self {
        match error {
            ScanError::Io(error) => error,
            corrupt => Self::new(io::ErrorKind::InvalidData, corrupt),
        }
    }
}

/// A cursor that stands at the start of a batch.
pub struct Scanner<'a> {
    file: &'a dyn File,
    mode: ReadMode,
    position: u64,
    limit: u64,
    /// How much is read to get at a header.
    header_read: usize,
    buffer: Vec<u8>,
    /// The part of `buffer` that holds the file's bytes from `position` on.
    buffered: Range<usize>,
}

impl<'a> Scanner<'a> {
    pub fn new(file: &'a dyn File, position: u64, limit: u64, mode: ReadMode) -> Self {
        Self { file, mode, position, limit, header_read: HEADER_READ, buffer: Vec::new(), buffered: 0..0 }
    }

    /// Reads in large pieces from now on. Outside the page cache, a read for each header would cost a seek
    /// for each.
    pub fn read_in_bulk(&mut self) {
        self.header_read = BULK_READ;
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The header of the batch here, which is known to end within the limit. `None` at the limit.
    pub fn header(&mut self) -> Result<Option<BatchHeader>, ScanError> {
        let position = self.position;
        let remaining = self.limit.saturating_sub(position);
        if remaining == 0 {
            return Ok(None);
        }
        let cause = match BatchHeader::parse(self.fill(BatchHeader::SIZE, self.header_read)?) {
            Ok(header) if header.size() as u64 <= remaining => return Ok(Some(header)),
            Ok(_) => BatchError::Truncated,
            Err(cause) => cause,
        };
        Err(ScanError::Corrupt { position, cause })
    }

    /// Like `header`, for a batch that must lie within `offsets`, which start where the last batch ended.
    ///
    /// No CRC covers a base offset, so a gap before the batch is trusted only if the next batch does not
    /// overlap it.
    pub fn header_within(&mut self, offsets: Range<i64>) -> Result<Option<BatchHeader>, ScanError> {
        let Some(header) = self.header()? else { return Ok(None) };
        let overlaps =
            |next: BatchHeader| (offsets.start + 1..header.next_offset()).contains(&next.base_offset);
        if header.base_offset < offsets.start
            || header.next_offset() > offsets.end
            || (header.base_offset > offsets.start && self.header_after(&header)?.is_some_and(overlaps))
        {
            return Err(self.corrupt(BatchError::Offsets));
        }
        Ok(Some(header))
    }

    /// The header that follows the current batch, if there is one that parses. `header` is the current
    /// batch's.
    pub fn header_after(&self, header: &BatchHeader) -> io::Result<Option<BatchHeader>> {
        let (mut bytes, end) = ([0; BatchHeader::SIZE], header.size() + BatchHeader::SIZE);
        match self.buffer[self.buffered.clone()].get(header.size()..end) {
            Some(held) => bytes.copy_from_slice(held),
            None if self.position + end as u64 > self.limit => return Ok(None),
            None => self.mode.read(self.file, self.position + header.size() as u64, &mut bytes)?,
        }
        Ok(BatchHeader::parse(&bytes).ok())
    }

    /// An error that says that the current batch is corrupt.
    pub fn corrupt(&self, cause: BatchError) -> ScanError {
        ScanError::Corrupt { position: self.position, cause }
    }

    /// Like `header`, but corruption is `None` too.
    pub fn header_if_valid(&mut self) -> io::Result<Option<BatchHeader>> {
        match self.header() {
            Err(ScanError::Io(error)) => Err(error),
            header => Ok(header.ok().flatten()),
        }
    }

    /// The current batch, with its CRC checked. `header` must be its header.
    pub fn batch(&mut self, header: &BatchHeader) -> Result<BatchView<'_>, ScanError> {
        let position = self.position;
        let bytes = self.fill(header.size(), BULK_READ)?;
        let checked = BatchView::parse(bytes).and_then(|batch| batch.check_crc().map(|()| batch));
        checked.map_err(|cause| ScanError::Corrupt { position, cause })
    }

    /// Moves past the current batch. `header` must be its header.
    pub fn advance(&mut self, header: &BatchHeader) {
        self.position += header.size() as u64;
        debug_assert!(self.position <= self.limit, "the scanner has passed its limit");
        self.buffered.start = self.buffered.end.min(self.buffered.start + header.size());
    }

    /// Moves on by one byte, in search of a batch.
    pub fn skip_byte(&mut self) {
        self.position += 1;
        self.buffered.start = self.buffered.end.min(self.buffered.start + 1);
    }

    /// Moves to the first batch that ends at or after `offset`, and returns the offset at which the batch
    /// before it ended.
    ///
    /// The batches must lie within `offsets`, or an earlier batch with a corrupt header could be mistaken for
    /// the wanted one.
    pub fn skip_to(&mut self, offset: i64, mut offsets: Range<i64>) -> Result<i64, ScanError> {
        let mut skipped = 0;
        while let Some(header) = self.header_within(offsets.clone())? {
            if header.last_offset() >= offset {
                let overlaps = |next: BatchHeader| (offsets.start + 1..=offset).contains(&next.base_offset);
                if header.base_offset < offset && self.header_after(&header)?.is_some_and(overlaps) {
                    return Err(self.corrupt(BatchError::Offsets));
                }
                break;
            }
            offsets.start = header.next_offset();
            skipped += 1;
            if self.mode == ReadMode::Cached && skipped > MAX_CACHED_SKIPS {
                return Err(ScanError::would_block());
            }
            self.advance(&header);
        }
        Ok(offsets.start)
    }

    /// At least `needed` bytes from here, if the limit allows. A read fetches at least `preferred`.
    fn fill(&mut self, needed: usize, preferred: usize) -> io::Result<&[u8]> {
        let held = self.buffered.len();
        if held < needed {
            // Taking the next header along saves a read for each large batch.
            let wanted = (needed + BatchHeader::SIZE).max(preferred) as u64;
            let len = wanted.min(self.limit - self.position) as usize;
            self.buffer.copy_within(self.buffered.clone(), 0);
            self.buffered = 0..held;
            if self.buffer.len() < len {
                self.buffer.resize(len, 0);
            }
            self.mode.read(self.file, self.position + held as u64, &mut self.buffer[held..len])?;
            self.buffered = 0..len;
        }
        Ok(&self.buffer[self.buffered.clone()])
    }
}
