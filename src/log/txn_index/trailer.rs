//! The trailer of a producer snapshot, which describes the transaction indexes. It comes after the entries
//! that Kafka reads.
//!
//! The trailer is empty if the log has no aborted transactions. In format 2 it is a format byte and a summary
//! of each index. In format 1 it is the aborted transactions themselves. The formats cannot be confused: the
//! size of a trailer is odd in format 2, and even in format 1.

use std::io;

use bytes::{Buf, BufMut};

use super::index::TransactionIndex;
use super::{AbortedTxn, TransactionIndexes};
use crate::log::cleaner;
use crate::log::names::FileKind;
use crate::log::partition_dir::PartitionDir;

const SUMMARIES: u8 = 2;
const SUMMARY_SIZE: usize = 24;
const FORMAT_1_ABORT_SIZE: usize = 32;

/// Why recovery cannot start from a snapshot.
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

    /// The indexes as of the snapshot at `offset`, in a log whose segments have the base offsets `segments`.
    /// Blocks.
    ///
    /// The aborted transactions in a format 1 trailer are written to index files. The snapshot is left as it
    /// is, so the conversion is repeated after a crash.
    pub fn restore(
        partition_dir: &PartitionDir,
        segments: &[i64],
        offset: i64,
        trailer: &[u8],
    ) -> io::Result<Result<Self, UnusableSnapshot>> {
        let Some(&first) = segments.first().filter(|_| !trailer.is_empty()) else {
            return Ok(Ok(Self::default()));
        };
        // Below the first dirty offset, compaction has removed every aborted record and perhaps the marker.
        // An entry without its marker would make consumers skip the producer's later records.
        let from = first.max(cleaner::load_first_dirty_offset(partition_dir)?);
        match trailer {
            [SUMMARIES, summaries @ ..] if summaries.len() % SUMMARY_SIZE == 0 => {
                let summaries = summaries.chunks_exact(SUMMARY_SIZE).map(TxnIndexSummary::read);
                Self::load(partition_dir, segments, summaries.filter(|summary| summary.last_marker >= from))
            }
            _ if trailer.len().is_multiple_of(FORMAT_1_ABORT_SIZE) => {
                let aborts = trailer.chunks_exact(FORMAT_1_ABORT_SIZE).map(AbortedTxn::from_fields);
                if !aborts.clone().map(|abort| abort.marker_offset).chain([offset]).is_sorted_by(|a, b| a < b)
                {
                    return Ok(Err(UnusableSnapshot::Trailer));
                }
                Self::convert(partition_dir, segments, aborts.filter(|abort| abort.marker_offset >= from))
                    .map(Ok)
            }
            _ => Ok(Err(UnusableSnapshot::Trailer)),
        }
    }

    fn load(
        partition_dir: &PartitionDir,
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
                .then(|| TransactionIndex::load(partition_dir, base, count as usize, crc))
                .transpose()?
                .flatten()
            {
                Some(index) => aborts.0.push_back(index),
                None => return Ok(Err(UnusableSnapshot::Index(base))),
            }
        }
        Ok(Ok(aborts))
    }

    /// Builds indexes from the entries of a format 1 trailer. No marker may lie before the first segment.
    fn convert(
        partition_dir: &PartitionDir,
        segments: &[i64],
        listed: impl Iterator<Item = AbortedTxn>,
    ) -> io::Result<Self> {
        let mut aborts = Self::default();
        for abort in listed {
            let base = segments[segments.partition_point(|&base| base <= abort.marker_offset) - 1];
            aborts.push_recovered(partition_dir, base, abort)?;
        }
        Ok(aborts)
    }

    /// Removes from the index files at `bases` every entry that has not been restored. Replaying the log adds
    /// those entries again. Blocks.
    pub fn remove_unrestored(&self, partition_dir: &PartitionDir, bases: &[i64]) -> io::Result<()> {
        bases.iter().try_for_each(|&base| {
            match self.0.binary_search_by_key(&base, |index| index.base_offset) {
                Ok(found) => self.0[found].truncate_excess(),
                Err(_) => partition_dir.remove(FileKind::TxnIndex, base),
            }
        })
    }
}
