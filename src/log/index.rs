//! A segment's sparse indexes. Kafka's counterparts are `OffsetIndex` and `TimeIndex` (KIP-33).
//!
//! Only the entries that are yet to be written are held in memory. The rest are searched in their file, so
//! the page cache decides which indexes stay in memory.

use std::io::{self, IoSlice};
use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::partition_dir::optional;
use super::scan::ReadMode;
use crate::runtime::File;

/// A search narrows the range entry by entry, until one read of this many finishes it.
const BLOCK_ENTRIES: usize = 256;

pub trait IndexEntry: Copy + Eq {
    const SIZE: usize;
    /// Takes exactly `SIZE` bytes.
    fn decode(bytes: &[u8]) -> Self;
    fn encode(&self, out: &mut Vec<u8>);
    /// The last offset of the entry's batch, relative to the segment's base.
    fn offset(&self) -> u32;
    /// Whether the entry could come next after `previous`, or first.
    fn follows(&self, previous: Option<&Self>) -> bool;
}

/// Where the batch that ends at an offset begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OffsetEntry {
    pub offset: u32,
    pub position: u32,
}

impl IndexEntry for OffsetEntry {
    const SIZE: usize = 8;

    fn decode(mut bytes: &[u8]) -> Self {
        Self { offset: bytes.get_u32(), position: bytes.get_u32() }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32(self.offset);
        out.put_u32(self.position);
    }

    fn offset(&self) -> u32 {
        self.offset
    }

    fn follows(&self, previous: Option<&Self>) -> bool {
        // A segment's first batch is never indexed.
        let previous = previous.unwrap_or(&Self { offset: 0, position: 0 });
        self.offset > previous.offset && self.position > previous.position
    }
}

/// The greatest timestamp so far, and the first batch that has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeEntry {
    pub timestamp: i64,
    pub offset: u32,
}

impl IndexEntry for TimeEntry {
    const SIZE: usize = 12;

    fn decode(mut bytes: &[u8]) -> Self {
        Self { timestamp: bytes.get_i64(), offset: bytes.get_u32() }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64(self.timestamp);
        out.put_u32(self.offset);
    }

    fn offset(&self) -> u32 {
        self.offset
    }

    fn follows(&self, previous: Option<&Self>) -> bool {
        let ascends = |previous: &Self| self.timestamp > previous.timestamp && self.offset > previous.offset;
        self.timestamp >= 0 && previous.is_none_or(ascends)
    }
}

#[derive(Debug, Clone)]
pub struct SparseIndex<E> {
    pub file: Arc<dyn File>,
    /// How many entries are in the file.
    written: usize,
    unwritten: Vec<E>,
    last: Option<E>,
}

/// Entries on their way to an index file. Writing them twice does no harm.
pub struct IndexWrite {
    pub file: Arc<dyn File>,
    position: u64,
    bytes: Vec<u8>,
    /// How many entries the file holds afterwards.
    pub entries: usize,
}

impl IndexWrite {
    pub fn run(&self) -> io::Result<()> {
        if self.bytes.is_empty() {
            Ok(())
        } else {
            self.file.write_at(self.position, &[IoSlice::new(&self.bytes)])
        }
    }
}

/// What an index file held when it was loaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IndexFileState<E> {
    Missing,
    /// The file's size, and the last entry that was kept.
    Entries {
        size: u64,
        last: Option<E>,
    },
}

impl<E: IndexEntry> SparseIndex<E> {
    pub fn empty(file: Arc<dyn File>) -> Self {
        Self { file, written: 0, unwritten: Vec::new(), last: None }
    }

    /// Keeps the file's well-formed entries with offsets below `below`. If the last block has only such
    /// entries, the rest are not read.
    pub fn load(file: Arc<dyn File>, below: i64) -> io::Result<(Self, IndexFileState<E>)> {
        let mut index = Self::empty(file);
        let Some(size) = optional(index.file.size())? else { return Ok((index, IndexFileState::Missing)) };
        let count = size as usize / E::SIZE;
        let tail = count.saturating_sub(BLOCK_ENTRIES);
        index.written = tail;
        if !index.keep_block(count, below)? && tail > 0 {
            index.written = 0;
            index.last = None;
            while index.written < count && index.keep_block(count, below)? {}
        }
        let found = IndexFileState::Entries { size, last: index.last };
        Ok((index, found))
    }

    /// Loads the next block of the file's `count` entries. Returns whether every entry in the block was kept.
    fn keep_block(&mut self, count: usize, below: i64) -> io::Result<bool> {
        let end = count.min(self.written + BLOCK_ENTRIES);
        for entry in self.read(self.written, end, ReadMode::Blocking)? {
            if !entry.follows(self.last.as_ref()) || i64::from(entry.offset()) >= below {
                break;
            }
            self.written += 1;
            self.last = Some(entry);
        }
        Ok(self.written == end)
    }

    fn read(&self, from: usize, to: usize, mode: ReadMode) -> io::Result<impl Iterator<Item = E> + use<E>> {
        let mut bytes = vec![0; (to - from) * E::SIZE];
        if from < to {
            mode.read(&*self.file, (from * E::SIZE) as u64, &mut bytes)?;
        }
        Ok((0..to - from).map(move |n| E::decode(&bytes[n * E::SIZE..][..E::SIZE])))
    }

    pub fn last(&self) -> Option<E> {
        self.last
    }

    /// The file's size once all entries are in it.
    pub fn size(&self) -> u64 {
        ((self.written + self.unwritten.len()) * E::SIZE) as u64
    }

    pub fn written_size(&self) -> u64 {
        (self.written * E::SIZE) as u64
    }

    pub fn unwritten(&self) -> usize {
        self.unwritten.len()
    }

    /// Adds `entry`, unless it does not advance on the last one.
    pub fn push(&mut self, entry: E) {
        if entry.follows(self.last.as_ref()) {
            self.unwritten.push(entry);
            self.last = Some(entry);
        }
    }

    /// The last entry for which `before` holds. It must hold for a prefix of the entries.
    pub fn floor(&self, mode: ReadMode, before: impl Fn(&E) -> bool) -> io::Result<Option<E>> {
        if self.last.as_ref().is_none_or(&before) {
            return Ok(self.last);
        }
        if let Some(found) = self.unwritten.partition_point(&before).checked_sub(1) {
            return Ok(Some(self.unwritten[found]));
        }
        let mut low = 0;
        let mut high = self.written;
        while high - low > BLOCK_ENTRIES {
            let middle = low.midpoint(high);
            if self.read(middle, middle + 1, mode)?.all(|entry| before(&entry)) {
                low = middle;
            } else {
                high = middle;
            }
        }
        Ok(self.read(low, high, mode)?.take_while(before).last())
    }

    pub fn first_unwritten(&self) -> Option<E> {
        self.unwritten.first().copied()
    }

    /// Writes out the entries now. Blocks.
    pub fn write(&mut self) -> io::Result<()> {
        self.pending_write().run()?;
        self.mark_written(usize::MAX);
        Ok(())
    }

    pub fn pending_write(&self) -> IndexWrite {
        debug_assert!(
            self.unwritten.is_sorted_by(|entry, next| next.follows(Some(entry))),
            "index entries are out of order"
        );
        let mut bytes = Vec::with_capacity(self.unwritten.len() * E::SIZE);
        self.unwritten.iter().for_each(|entry| entry.encode(&mut bytes));
        let entries = self.written + self.unwritten.len();
        IndexWrite { file: self.file.clone(), position: self.written_size(), bytes, entries }
    }

    /// Notes that the file holds its first `entries`, and gives their memory back.
    pub fn mark_written(&mut self, entries: usize) {
        let done = entries.saturating_sub(self.written).min(self.unwritten.len());
        self.unwritten = self.unwritten.split_off(done);
        self.unwritten.shrink_to_fit();
        self.written += done;
    }
}
