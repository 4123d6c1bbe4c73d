//! The transaction indexes, which list a log's aborted transactions for `read_committed` consumers. Kafka's
//! counterparts are `TransactionIndex` and `AbortedTxn` (KIP-98).
//!
//! An aborted transaction is listed in the `.txnindex` of the segment that holds its marker, and a segment
//! without aborts has no such file. Kafka's format has no checksum, so each producer snapshot records what
//! the files should hold. Recovery thus notices an index that is lost or corrupt, and rebuilds it.

mod index;
mod search;
mod trailer;

use std::collections::VecDeque;
use std::io;

use bytes::{Buf, BufMut};

use self::index::TransactionIndex;
pub(super) use self::index::TxnIndexWrite;
pub use self::search::{AbortedTxnSearch, OverlappingTxns};
pub(super) use self::trailer::UnusableSnapshot;
use super::flush::MAX_UNWRITTEN_ENTRIES;
use super::partition_dir::PartitionDir;
use super::{Log, is_out_of_space};

/// One entry of a transaction index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AbortedTxn {
    pub producer_id: i64,
    pub first_offset: i64,
    pub marker_offset: i64,
    /// No transaction that is aborted later starts before this.
    pub last_stable_offset: i64,
}

impl AbortedTxn {
    /// The size of an entry in a `.txnindex`.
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
pub(super) struct TransactionIndexes(VecDeque<TransactionIndex>);

impl TransactionIndexes {
    /// Adds a transaction whose marker is in the newest segment, which starts at `base`.
    fn push(&mut self, base: i64, abort: AbortedTxn) {
        match self.0.back_mut().filter(|index| index.base_offset == base) {
            Some(index) => index.push(abort),
            None => self.0.push_back(TransactionIndex::new(base, abort)),
        }
    }

    /// Like `push`, but writes entries out as it goes, since recovery may find more than memory should hold.
    /// Blocks.
    pub fn push_recovered(
        &mut self,
        partition_dir: &PartitionDir,
        base: i64,
        abort: AbortedTxn,
    ) -> io::Result<()> {
        if self.0.back().is_some_and(|index| index.base_offset != base) {
            self.write_newest(partition_dir)?;
        }
        self.push(base, abort);
        if self.newest_unwritten().is_multiple_of(MAX_UNWRITTEN_ENTRIES) {
            self.write_newest(partition_dir)
        } else {
            Ok(())
        }
    }

    /// Blocks.
    pub fn write_newest(&mut self, partition_dir: &PartitionDir) -> io::Result<()> {
        let Some(write) = self.newest_write() else { return Ok(()) };
        match write.run(partition_dir) {
            // A full disk must not keep a log closed. The entries are served from memory until a flush writes
            // them.
            Err(error) if is_out_of_space(&error) => Ok(()),
            written => written.map(|_| self.mark_written(&write, false)),
        }
    }

    pub fn newest_unwritten(&self) -> usize {
        self.0.back().map_or(0, TransactionIndex::unwritten)
    }

    pub fn newest_write(&self) -> Option<TxnIndexWrite> {
        self.0.back().filter(|index| index.unwritten() > 0).map(TransactionIndex::pending_write)
    }

    /// What a flush has to write and sync.
    pub fn unsynced_writes(&self) -> Vec<TxnIndexWrite> {
        self.0.iter().filter(|index| !index.is_synced()).map(TransactionIndex::pending_write).collect()
    }

    /// The base offset of the oldest segment whose index a flush has yet to sync.
    pub fn first_unsynced(&self) -> Option<i64> {
        self.0.iter().find(|index| !index.is_synced()).map(|index| index.base_offset)
    }

    pub fn mark_written(&mut self, write: &TxnIndexWrite, is_synced: bool) {
        if let Ok(found) = self.0.binary_search_by_key(&write.base_offset, |index| index.base_offset) {
            self.0[found].mark_written(write, is_synced);
        }
    }

    /// Drops the indexes of the segments before `base`, which have been deleted.
    pub fn remove_below(&mut self, base: i64) {
        self.0.drain(..self.0.partition_point(|index| index.base_offset < base));
        self.0.shrink_to_fit();
    }

    /// Follows a segment swap: the segment at `base` has replaced `sources`, and still holds the markers of
    /// `kept`.
    pub fn replace(&mut self, sources: &[i64], base: i64, kept: Vec<AbortedTxn>) {
        self.0.retain(|index| sources.binary_search(&index.base_offset).is_err());
        let mut later = self.0.split_off(self.0.partition_point(|index| index.base_offset < base));
        kept.into_iter().for_each(|abort| self.push(base, abort));
        self.0.append(&mut later);
    }
}

impl Log {
    /// Indexes a transaction whose abort marker has just been appended.
    pub fn append_aborted_txn(&mut self, abort: AbortedTxn) {
        debug_assert!(
            (self.active.base..self.active.end).contains(&abort.marker_offset),
            "the marker is not in the active segment"
        );
        self.txn_indexes.push(self.active.base, abort);
    }
}
