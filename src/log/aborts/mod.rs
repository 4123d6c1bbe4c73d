//! A log's aborted transactions. Each is in the `.txnindex` of the segment that holds its marker.
//!
//! The files have Kafka's format, which has no checksum, and a segment without aborts has none. So each
//! producer snapshot says what they hold, and an index that is lost or damaged is noticed and rebuilt.

mod index;
mod saved;
mod search;

use std::collections::VecDeque;
use std::io;

use bytes::{Buf, BufMut};

use self::index::AbortIndex;
pub(super) use self::index::AbortWrite;
pub(super) use self::saved::Unusable;
pub use self::search::{AbortSearch, Overlap};
use super::flush::MAX_UNWRITTEN_ENTRIES;
use super::home::Home;
use super::{Log, is_out_of_room};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Abort {
    pub producer_id: i64,
    pub first_offset: i64,
    pub marker_offset: i64,
    /// No transaction that is aborted later starts before this.
    pub last_stable_offset: i64,
}

impl Abort {
    /// Of an entry in a `.txnindex`.
    pub const SIZE: usize = 34;
    const VERSION: i16 = 0;

    /// `None` for an entry of another version.
    pub fn decode(entry: &[u8; Self::SIZE]) -> Option<Self> {
        let mut bytes = &entry[..];
        (bytes.get_i16() == Self::VERSION).then(|| Self::from_fields(bytes))
    }

    fn from_fields(mut bytes: &[u8]) -> Self {
        let [producer_id, first_offset, marker_offset, last_stable_offset] =
            [(); 4].map(|()| bytes.get_i64());
        Self { producer_id, first_offset, marker_offset, last_stable_offset }
    }

    fn encode(&self) -> [u8; Self::SIZE] {
        let mut entry = [0; Self::SIZE];
        let mut rest = &mut entry[..];
        rest.put_i16(Self::VERSION);
        for field in [self.producer_id, self.first_offset, self.marker_offset, self.last_stable_offset] {
            rest.put_i64(field);
        }
        entry
    }
}

/// The indexes of the segments that have aborts, oldest first.
#[derive(Debug, Default)]
pub(super) struct Aborts(VecDeque<AbortIndex>);

impl Aborts {
    /// For a marker in the newest segment, which starts at `base`.
    fn push(&mut self, base: i64, abort: Abort) {
        match self.0.back_mut().filter(|index| index.base == base) {
            Some(index) => index.push(abort),
            None => self.0.push_back(AbortIndex::new(base, abort)),
        }
    }

    /// For recovery, which may find more than memory should hold. Blocks.
    pub fn push_recovered(&mut self, home: &Home, base: i64, abort: Abort) -> io::Result<()> {
        if self.0.back().is_some_and(|index| index.base != base) {
            self.write_newest(home)?;
        }
        self.push(base, abort);
        if self.newest_unwritten().is_multiple_of(MAX_UNWRITTEN_ENTRIES) {
            self.write_newest(home)
        } else {
            Ok(())
        }
    }

    /// Blocks.
    pub fn write_newest(&mut self, home: &Home) -> io::Result<()> {
        let Some(write) = self.newest_write() else { return Ok(()) };
        match write.run(home) {
            // A full disk must not keep a log closed. The entries serve from memory meanwhile.
            Err(error) if is_out_of_room(&error) => Ok(()),
            written => written.map(|_| self.mark_written(&write, false)),
        }
    }

    pub fn newest_unwritten(&self) -> usize {
        self.0.back().map_or(0, AbortIndex::unwritten)
    }

    pub fn newest_write(&self) -> Option<AbortWrite> {
        self.0.back().filter(|index| index.unwritten() > 0).map(AbortIndex::pending_write)
    }

    /// What a flush has to write and sync.
    pub fn unsynced_writes(&self) -> Vec<AbortWrite> {
        self.0.iter().filter(|index| !index.is_synced()).map(AbortIndex::pending_write).collect()
    }

    /// The base offset of the oldest segment whose index a flush has yet to sync.
    pub fn first_unsynced(&self) -> Option<i64> {
        self.0.iter().find(|index| !index.is_synced()).map(|index| index.base)
    }

    pub fn mark_written(&mut self, write: &AbortWrite, is_synced: bool) {
        if let Ok(found) = self.0.binary_search_by_key(&write.base, |index| index.base) {
            self.0[found].mark_written(write, is_synced);
        }
    }

    /// For when the segments before `base` have been removed.
    pub fn remove_below(&mut self, base: i64) {
        self.0.drain(..self.0.partition_point(|index| index.base < base));
        self.0.shrink_to_fit();
    }

    /// For when compaction has put the segment at `base` in the place of `sources`, and left `kept` in it.
    pub fn replace(&mut self, sources: &[i64], base: i64, kept: Vec<Abort>) {
        self.0.retain(|index| sources.binary_search(&index.base).is_err());
        let mut later = self.0.split_off(self.0.partition_point(|index| index.base < base));
        kept.into_iter().for_each(|abort| self.push(base, abort));
        self.0.append(&mut later);
    }
}

impl Log {
    /// For a marker that has just been appended.
    pub fn index_abort(&mut self, abort: Abort) {
        self.aborts.push(self.active.base, abort);
    }
}
