//! One segment: a file of batches and its two indexes. Kafka's counterpart is `LogSegment`.

use std::io;
use std::sync::Arc;

use super::index::{IndexWrite, OffsetEntry, SparseIndex, TimeEntry};
use super::names::FileKind;
use super::partition_dir::PartitionDir;
use super::scan::{ReadMode, ScanError, Scanner};
use crate::runtime::File;
use crate::wire::batch::BatchHeader;

/// The greatest relative offset, and the greatest position, that an index can hold.
pub const MAX_RELATIVE: i64 = i32::MAX as i64;

/// A clone is a stable view for a job to read, since the bytes below `size` never change.
#[derive(Debug, Clone)]
pub struct Segment {
    pub base: i64,
    /// The offset after its last batch.
    pub end: i64,
    /// The bytes of whole batches.
    pub size: u64,
    /// The greatest time, and the first batch that has it.
    pub newest: Option<TimeEntry>,
    /// The time of its first batch, unless it was loaded without reading that.
    pub first_ms: Option<i64>,
    /// When it was last appended to or loaded. This stands in for the time of records that have none.
    pub last_modified_ms: i64,
    pub file: Arc<dyn File>,
    pub offset_index: SparseIndex<OffsetEntry>,
    pub time_index: SparseIndex<TimeEntry>,
}

/// Both indexes' unwritten entries.
pub struct IndexWrites {
    base: i64,
    offsets: IndexWrite,
    times: IndexWrite,
}

impl IndexWrites {
    pub fn run(&self) -> io::Result<()> {
        self.times.run().and_then(|()| self.offsets.run())
    }

    pub fn base(&self) -> i64 {
        self.base
    }

    pub fn files(&self) -> [Arc<dyn File>; 2] {
        [self.offsets.file.clone(), self.times.file.clone()]
    }
}

impl Segment {
    pub(super) fn empty(partition_dir: &PartitionDir, base: i64, file: Arc<dyn File>) -> Self {
        let offsets = SparseIndex::empty(partition_dir.open_lazily(FileKind::Index, base));
        let times = SparseIndex::empty(partition_dir.open_lazily(FileKind::TimeIndex, base));
        Self {
            base,
            end: base,
            size: 0,
            newest: None,
            first_ms: None,
            last_modified_ms: 0,
            file,
            offset_index: offsets,
            time_index: times,
        }
    }

    /// A segment over a whole file whose batches have not been checked, with its offset index loaded up to
    /// `offset`. Blocks.
    pub(super) fn unread(partition_dir: &PartitionDir, base: i64, offset: i64) -> io::Result<Self> {
        let mut segment = Self::empty(partition_dir, base, partition_dir.open_lazily(FileKind::Log, base));
        segment.size = segment.file.size()?;
        (segment.offset_index, _) = SparseIndex::load(segment.offset_index.file.clone(), offset - base)?;
        Ok(segment)
    }

    /// Makes the files. The `.log` comes last, so a failure leaves no segment behind.
    pub(super) fn create(partition_dir: &PartitionDir, base: i64) -> io::Result<Self> {
        partition_dir.disk().create(&partition_dir.file(FileKind::Index, base))?;
        partition_dir.disk().create(&partition_dir.file(FileKind::TimeIndex, base))?;
        Ok(Self::empty(
            partition_dir,
            base,
            partition_dir.disk().create(&partition_dir.file(FileKind::Log, base))?,
        ))
    }

    /// The time of its newest record.
    pub fn newest_ms(&self) -> i64 {
        self.newest.map_or(self.last_modified_ms, |newest| newest.timestamp)
    }

    /// The time of its oldest record, as far as that is known.
    pub fn oldest_ms(&self) -> i64 {
        self.first_ms.unwrap_or(self.newest_ms())
    }

    /// Whether the indexes could describe this batch, were it next.
    pub fn can_index(&self, header: &BatchHeader) -> bool {
        header.last_offset() - self.base <= MAX_RELATIVE && self.size <= MAX_RELATIVE as u64
    }

    /// Accounts for a batch that is in the file at `self.size`.
    pub fn push(&mut self, header: &BatchHeader, index_interval: u64) {
        debug_assert!(header.base_offset >= self.end, "a batch overlaps the one before");
        debug_assert!(
            (0..=MAX_RELATIVE).contains(&(header.last_offset() - self.base)),
            "the offset does not fit the index"
        );
        let offset = (header.last_offset() - self.base) as u32;
        if header.max_timestamp > self.newest.map_or(-1, |newest| newest.timestamp) {
            self.newest = Some(TimeEntry { timestamp: header.max_timestamp, offset });
        }
        if self.size == 0 && header.max_timestamp >= 0 {
            self.first_ms = Some(header.max_timestamp);
        }
        let indexed = self.offset_index.last().map_or(0, |entry| u64::from(entry.position));
        if self.size - indexed > index_interval {
            self.offset_index.push(OffsetEntry { offset, position: self.size as u32 });
            self.index_newest();
        }
        self.size += header.size() as u64;
        self.end = header.next_offset();
    }

    /// Brings the time index up to date. A sealed segment's time index ends with its greatest timestamp.
    pub fn index_newest(&mut self) {
        if let Some(newest) = self.newest {
            self.time_index.push(newest);
        }
    }

    pub fn unwritten_entries(&self) -> usize {
        self.offset_index.unwritten() + self.time_index.unwritten()
    }

    pub fn pending_writes(&self) -> IndexWrites {
        IndexWrites {
            base: self.base,
            offsets: self.offset_index.pending_write(),
            times: self.time_index.pending_write(),
        }
    }

    pub fn mark_written(&mut self, writes: &IndexWrites) {
        debug_assert_eq!(writes.base, self.base, "the writes are another segment's");
        self.offset_index.mark_written(writes.offsets.entries);
        self.time_index.mark_written(writes.times.entries);
    }

    pub fn absolute(&self, relative: u32) -> i64 {
        self.base + i64::from(relative)
    }

    /// A blocking scanner at the first batch.
    pub fn scan(&self) -> Scanner<'_> {
        Scanner::new(&*self.file, 0, self.size, ReadMode::Blocking)
    }

    /// A scanner at the first batch that ends at or after `offset`, and the lowest offset at which that batch
    /// may start.
    pub fn scan_from(&self, offset: i64, mode: ReadMode) -> Result<(Scanner<'_>, i64), ScanError> {
        let (mut scanner, next) = self.scan_before(offset, mode)?;
        let next = scanner.skip_to(offset, next..self.end)?;
        Ok((scanner, next))
    }

    /// A scanner at or before the batch that holds `offset`, and where that batch's offsets may start.
    pub fn scan_before(&self, offset: i64, mode: ReadMode) -> Result<(Scanner<'_>, i64), ScanError> {
        let mut scanner = self.scan_near(offset, mode)?;
        let indexed = if scanner.position() > 0 { scanner.header()? } else { None };
        Ok((scanner, indexed.map_or(self.base, |header| header.base_offset)))
    }

    /// A blocking scanner at the batch that starts exactly at `offset`, found without trusting those before
    /// it.
    pub fn scan_past_corruption(&self, offset: i64) -> Result<Option<Scanner<'_>>, ScanError> {
        let mut scanner = self.scan_near(offset, ReadMode::Blocking)?;
        while scanner.position() < self.size {
            // The range starts below the segment, so that every header looks like a gap and is checked
            // against the next.
            let found = scanner
                .header_within(self.base - 1..self.end)
                .and_then(|header| header.map(|header| scanner.batch(&header).map(|_| header)).transpose());
            match found {
                Err(ScanError::Io(error)) => return Err(error.into()),
                Ok(Some(header)) if header.base_offset < offset => scanner.advance(&header),
                Ok(Some(header)) => return Ok((header.base_offset == offset).then_some(scanner)),
                _ => scanner.skip_byte(),
            }
        }
        Ok(None)
    }

    /// A scanner at the nearest index entry. The index is only a hint: an entry that does not match the log
    /// is passed over.
    fn scan_near(&self, offset: i64, mode: ReadMode) -> Result<Scanner<'_>, ScanError> {
        let mut ceiling = offset;
        while let Some(entry) =
            self.offset_index.floor(mode, |entry| self.absolute(entry.offset) <= ceiling)?
        {
            let mut scanner = Scanner::new(&*self.file, entry.position.into(), self.size, mode);
            match scanner.header_if_valid()? {
                Some(header) if header.last_offset() == self.absolute(entry.offset) => return Ok(scanner),
                _ if mode == ReadMode::Cached => return Err(ScanError::would_block()),
                _ => ceiling = self.absolute(entry.offset) - 1,
            }
        }
        Ok(Scanner::new(&*self.file, 0, self.size, mode))
    }
}
