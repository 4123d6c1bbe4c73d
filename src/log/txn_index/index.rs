//! One segment's `.txnindex`. Only the entries that are yet to be written are held in memory.

use std::io::{self, IoSlice};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::AbortedTxn;
use crate::log::names::FileKind;
use crate::log::partition_dir::{PartitionDir, optional};
use crate::log::scan::ReadMode;
use crate::runtime::File;

/// How many entries a search reads at once.
const BLOCK_ENTRIES: usize = 128;
/// How many entries are read at once to check a whole file.
const BULK_ENTRIES: usize = 8192;

/// An index has at least one entry. A clone is a stable view for a job to read.
#[derive(Debug, Clone)]
pub struct TransactionIndex {
    pub base_offset: i64,
    /// The least first offset of any entry.
    pub min_first_offset: i64,
    pub last: AbortedTxn,
    /// The CRC of all entries, written or not, as they are encoded in the file.
    pub crc: u32,
    file: Arc<LazyFile>,
    written: usize,
    /// The marker of the last entry that is in the file, or -1.
    written_up_to: i64,
    synced: usize,
    unwritten: Vec<AbortedTxn>,
}

/// A file that is created by the first job that writes to it. Two such jobs may run at once.
#[derive(Debug, Default)]
struct LazyFile {
    file: OnceLock<Arc<dyn File>>,
    creating: Mutex<()>,
}

/// Entries on their way to the file. Writing them twice does no harm.
pub struct TxnIndexWrite {
    pub base_offset: i64,
    file: Arc<LazyFile>,
    first: usize,
    entries: Vec<AbortedTxn>,
}

impl TxnIndexWrite {
    /// Returns the file, for a sync. Blocks.
    pub fn run(&self, partition_dir: &PartitionDir) -> io::Result<Arc<dyn File>> {
        let LazyFile { file, creating } = &*self.file;
        let _guard = creating.lock().unwrap_or_else(PoisonError::into_inner);
        let file = match file.get() {
            Some(file) => file,
            None => {
                let created =
                    partition_dir.disk().create(&partition_dir.file(FileKind::TxnIndex, self.base_offset))?;
                file.get_or_init(|| created)
            }
        };
        let entries: Vec<_> = self.entries.iter().map(AbortedTxn::encode).collect();
        if !entries.is_empty() {
            file.write_at(position_of(self.first), &[IoSlice::new(entries.as_flattened())])?;
        }
        Ok(file.clone())
    }
}

fn position_of(entry: usize) -> u64 {
    (entry * AbortedTxn::SIZE) as u64
}

impl TransactionIndex {
    pub fn new(base: i64, first: AbortedTxn) -> Self {
        Self {
            base_offset: base,
            min_first_offset: first.first_offset,
            last: first,
            crc: crc32c::crc32c(&first.encode()),
            file: Arc::default(),
            written: 0,
            written_up_to: -1,
            synced: 0,
            unwritten: vec![first],
        }
    }

    /// The first `count` entries of a segment's file, or `None` unless they have this CRC. Blocks.
    pub fn load(partition_dir: &PartitionDir, base: i64, count: usize, crc: u32) -> io::Result<Option<Self>> {
        let file = partition_dir.open_lazily(FileKind::TxnIndex, base);
        if optional(file.size())?.is_none_or(|size| size < position_of(count)) {
            return Ok(None);
        }
        let mut found_crc = 0;
        let mut earliest = i64::MAX;
        let mut last = None;
        for from in (0..count).step_by(BULK_ENTRIES) {
            let entries = read(&*file, from, BULK_ENTRIES.min(count - from), ReadMode::Blocking)?;
            found_crc = crc32c::crc32c_append(found_crc, entries.as_flattened());
            for abort in entries.iter().filter_map(AbortedTxn::decode) {
                earliest = earliest.min(abort.first_offset);
                last = Some(abort);
            }
        }
        Ok(last.filter(|_| found_crc == crc).map(|last| Self {
            base_offset: base,
            min_first_offset: earliest,
            last,
            crc,
            file: Arc::new(LazyFile { file: file.into(), creating: Mutex::default() }),
            written: count,
            written_up_to: last.marker_offset,
            synced: count,
            unwritten: Vec::new(),
        }))
    }

    /// Cuts the file back to the entries that were loaded. Blocks.
    pub fn truncate_excess(&self) -> io::Result<()> {
        match self.file.file.get() {
            Some(file) if file.size()? > position_of(self.written) => {
                file.truncate(position_of(self.written))
            }
            _ => Ok(()),
        }
    }

    pub fn push(&mut self, abort: AbortedTxn) {
        self.crc = crc32c::crc32c_append(self.crc, &abort.encode());
        self.min_first_offset = self.min_first_offset.min(abort.first_offset);
        self.last = abort;
        self.unwritten.push(abort);
    }

    pub fn count(&self) -> usize {
        self.written + self.unwritten.len()
    }

    pub fn unwritten(&self) -> usize {
        self.unwritten.len()
    }

    pub fn is_synced(&self) -> bool {
        self.synced == self.count()
    }

    pub fn pending_write(&self) -> TxnIndexWrite {
        TxnIndexWrite {
            base_offset: self.base_offset,
            file: self.file.clone(),
            first: self.written,
            entries: self.unwritten.clone(),
        }
    }

    pub fn mark_written(&mut self, write: &TxnIndexWrite, is_synced: bool) {
        // Compaction may have replaced the segment since.
        if !Arc::ptr_eq(&self.file, &write.file) {
            return;
        }
        let count = write.first + write.entries.len();
        if let Some(last) = self.unwritten.drain(..count.saturating_sub(self.written)).next_back() {
            self.written = count;
            self.written_up_to = last.marker_offset;
        }
        self.unwritten.shrink_to_fit();
        if is_synced {
            self.synced = self.synced.max(count);
        }
        debug_assert!(self.synced <= self.written, "an entry is synced but not written");
    }

    /// The number of an entry at or shortly before the first whose marker is not below `offset`.
    pub fn seek(&self, offset: i64, mode: ReadMode) -> io::Result<usize> {
        if offset > self.written_up_to {
            return Ok(self.written + self.unwritten.partition_point(|abort| abort.marker_offset < offset));
        }
        let mut low = 0;
        let mut high = if offset > self.base_offset { self.written } else { 0 };
        while high - low > BLOCK_ENTRIES {
            let middle = low.midpoint(high);
            if self.read_written(middle, 1, mode)?.iter().all(|abort| abort.marker_offset < offset) {
                low = middle;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    /// Reads one or more entries, starting with entry number `from`, which must exist.
    pub fn block(&self, from: usize, mode: ReadMode) -> io::Result<Vec<AbortedTxn>> {
        match from.checked_sub(self.written) {
            Some(skipped) => Ok(self.unwritten[skipped..].iter().take(BLOCK_ENTRIES).copied().collect()),
            None => self.read_written(from, BLOCK_ENTRIES.min(self.written - from), mode),
        }
    }

    fn read_written(&self, from: usize, count: usize, mode: ReadMode) -> io::Result<Vec<AbortedTxn>> {
        let file = self.file.file.get().ok_or(io::ErrorKind::NotFound)?;
        let entries: Option<_> = read(&**file, from, count, mode)?.iter().map(AbortedTxn::decode).collect();
        entries.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "a transaction index is damaged"))
    }
}

fn read(
    file: &dyn File,
    from: usize,
    count: usize,
    mode: ReadMode,
) -> io::Result<Vec<[u8; AbortedTxn::SIZE]>> {
    let mut entries = vec![[0; AbortedTxn::SIZE]; count];
    mode.read(file, position_of(from), entries.as_flattened_mut())?;
    Ok(entries)
}
