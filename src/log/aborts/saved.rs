//! What a producer snapshot says of aborts, in a trailer after the entries that Kafka reads.
//!
//! It is empty if there are none. In format 2 it is a byte that says so, and a summary of each index. In
//! format 1 it is the aborts themselves. Their size is even, and that of the summaries with their byte is odd.

use std::io;

use bytes::{Buf, BufMut};

use super::index::TransactionIndex;
use super::{AbortedTxn, TransactionIndexes};
use crate::log::cleaner;
use crate::log::home::PartitionDir;
use crate::log::names::FileKind;

const SUMMARIES: u8 = 2;
const SUMMARY_SIZE: usize = 24;
const FORMAT_1_ABORT_SIZE: usize = 32;

/// Why a snapshot cannot be started from.
pub enum UnusableSnapshot {
    Trailer,
    /// The index of the segment at this offset is not what the snapshot says.
    Index(i64),
}

/// An index as it was when the snapshot was taken. It may have grown since.
struct TxnIndexSummary {
    base: i64,
    last_marker: i64,
    count: u32,
    crc: u32,
}

impl TxnIndexSummary {
    fn read(mut bytes: &[u8]) -> Self {
        Self {
            base: bytes.get_i64(),
            last_marker: bytes.get_i64(),
            count: bytes.get_u32(),
            crc: bytes.get_u32(),
        }
    }
}

impl TransactionIndexes {
    pub fn trailer(&self) -> Vec<u8> {
        let mut out = Vec::from_iter((!self.0.is_empty()).then_some(SUMMARIES));
        for index in &self.0 {
            out.put_i64(index.base_offset);
            out.put_i64(index.last.marker_offset);
            out.put_u32(index.count() as u32);
            out.put_u32(index.crc);
        }
        out
    }

    /// The aborts as of the snapshot at `offset`, in a log with these `segments`. Blocks.
    ///
    /// Those of format 1 are written to indexes. Their snapshot stays as it is, so after a crash that is done again.
    pub fn restore(
        home: &PartitionDir,
        segments: &[i64],
        offset: i64,
        trailer: &[u8],
    ) -> io::Result<Result<Self, UnusableSnapshot>> {
        let Some(&first) = segments.first().filter(|_| !trailer.is_empty()) else {
            return Ok(Ok(Self::default()));
        };
        // Compaction leaves no aborted record behind it, and an abort that outlived its marker would hide others.
        let from = first.max(cleaner::load_first_dirty_offset(home)?);
        match trailer {
            [SUMMARIES, summaries @ ..] if summaries.len() % SUMMARY_SIZE == 0 => {
                let summaries = summaries.chunks_exact(SUMMARY_SIZE).map(TxnIndexSummary::read);
                Self::load(home, segments, summaries.filter(|it| it.last_marker >= from))
            }
            _ if trailer.len().is_multiple_of(FORMAT_1_ABORT_SIZE) => {
                let aborts = trailer.chunks_exact(FORMAT_1_ABORT_SIZE).map(AbortedTxn::from_fields);
                if !aborts.clone().map(|it| it.marker_offset).chain([offset]).is_sorted_by(|a, b| a < b) {
                    return Ok(Err(UnusableSnapshot::Trailer));
                }
                Self::convert(home, segments, aborts.filter(|it| it.marker_offset >= from)).map(Ok)
            }
            _ => Ok(Err(UnusableSnapshot::Trailer)),
        }
    }

    fn load(
        home: &PartitionDir,
        segments: &[i64],
        summaries: impl Iterator<Item = TxnIndexSummary>,
    ) -> io::Result<Result<Self, UnusableSnapshot>> {
        let mut aborts = Self::default();
        for TxnIndexSummary { base, count, crc, .. } in summaries {
            if aborts.0.back().is_some_and(|before| before.base_offset >= base) {
                return Ok(Err(UnusableSnapshot::Trailer));
            }
            let is_listed = segments.binary_search(&base).is_ok();
            match is_listed
                .then(|| TransactionIndex::load(home, base, count as usize, crc))
                .transpose()?
                .flatten()
            {
                Some(index) => aborts.0.push_back(index),
                None => return Ok(Err(UnusableSnapshot::Index(base))),
            }
        }
        Ok(Ok(aborts))
    }

    /// No marker may be before the first segment.
    fn convert(
        home: &PartitionDir,
        segments: &[i64],
        listed: impl Iterator<Item = AbortedTxn>,
    ) -> io::Result<Self> {
        let mut aborts = Self::default();
        for abort in listed {
            let base = segments[segments.partition_point(|&base| base <= abort.marker_offset) - 1];
            aborts.push_recovered(home, base, abort)?;
        }
        Ok(aborts)
    }

    /// Removes from the indexes at `bases` all that has not been restored. A replay brings it back. Blocks.
    pub fn remove_unrestored(&self, home: &PartitionDir, bases: &[i64]) -> io::Result<()> {
        bases.iter().try_for_each(|&base| {
            match self.0.binary_search_by_key(&base, |index| index.base_offset) {
                Ok(found) => self.0[found].truncate_excess(),
                Err(_) => home.remove(FileKind::TxnIndex, base),
            }
        })
    }
}
