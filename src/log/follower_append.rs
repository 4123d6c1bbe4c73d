//! Appends a leader's batches unchanged, with their offsets and epochs, many to a write. Kafka's counterpart
//! is `UnifiedLog.appendAsFollower`.

use std::io::{self, IoSlice};

use bytes::Bytes;

use super::{AppendError, Log, LogTail};
use crate::wire::batch::{BatchError, BatchHeader, BatchView, batches};

/// Leaves room to add any offset that an index can hold.
const MAX_OFFSET: i64 = i64::MAX / 2;

/// Whole batches, end to end, whose CRCs are right and whose offsets and epochs never fall.
#[derive(Debug, Clone, Default)]
pub struct ReplicatedBatches {
    bytes: Bytes,
    /// Whether the bytes have been copied out of their fetch response.
    is_detached: bool,
}

impl ReplicatedBatches {
    /// Keeps the batches before the first invalid one, which may only have been cut short by a size limit.
    /// Fails only if the very first batch is invalid. A batch with an epoch above `latest_epoch` is invalid.
    pub fn check(mut bytes: Bytes, latest_epoch: i32) -> Result<Self, BatchError> {
        let mut len = 0;
        let mut next_offset = 0;
        let mut epoch = i32::MIN;
        let checked = batches(&bytes).try_for_each(|batch| {
            let header = batch.and_then(|batch| batch.check_crc().map(|()| batch.header))?;
            let is_in_order = (next_offset..MAX_OFFSET).contains(&header.base_offset)
                && (epoch..=latest_epoch).contains(&header.leader_epoch);
            if !is_in_order {
                return Err(BatchError::Offsets);
            }
            len += header.size();
            next_offset = header.next_offset();
            epoch = header.leader_epoch;
            Ok(())
        });
        bytes.truncate(len);
        let valid = Self { bytes, is_detached: false };
        if len > 0 { Ok(valid) } else { checked.map(|()| valid) }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn batches(&self) -> impl Iterator<Item = BatchView<'_>> {
        batches(&self.bytes).flatten()
    }

    pub fn headers(&self) -> impl Iterator<Item = BatchHeader> {
        self.batches().map(|batch| batch.header)
    }

    pub fn first_offset(&self) -> Option<i64> {
        self.headers().next().map(|header| header.base_offset)
    }

    /// Whether compaction has removed any record between `offset` and the end of these batches.
    pub fn has_compacted_records_from(&self, mut offset: i64) -> bool {
        self.headers().any(|header| {
            let from = std::mem::replace(&mut offset, header.next_offset()).min(header.base_offset);
            i64::from(header.record_count) < offset - from
        })
    }

    /// Whether `rest`, which [`ReplicatedBatches::check`] left, starts with a fault other than being cut
    /// short by a size limit.
    pub fn starts_with_corruption(rest: &[u8]) -> bool {
        batches(rest).next().is_some_and(|batch| batch.err() != Some(BatchError::Truncated))
    }

    /// Moves the batches to memory of their own, once, so that keeping them does not keep a whole response.
    pub fn detach(&mut self) {
        if !std::mem::replace(&mut self.is_detached, true) {
            self.bytes = Bytes::copy_from_slice(&self.bytes);
        }
    }

    /// Drops `written`, which [`Log::prepare_as_follower`] took from the front.
    pub fn advance(&mut self, written: &Self) {
        bytes::Buf::advance(&mut self.bytes, written.len());
    }
}

impl LogTail {
    /// Blocks only if the disk is in trouble. `None` if opening the file would mean a wait.
    pub fn try_write_replicated(&self, copied: &ReplicatedBatches) -> Option<io::Result<()>> {
        let written = self.file.try_write_at(self.position, &[IoSlice::new(&copied.bytes)]);
        self.undo_if_failed(written).map(|done| done.then_some(())).transpose()
    }

    /// Blocks.
    pub fn write_replicated(self, copied: &ReplicatedBatches) -> io::Result<()> {
        self.undo_if_failed(self.file.write_at(self.position, &[IoSlice::new(&copied.bytes)]))
    }
}

impl Log {
    pub fn can_start_at(offset: i64) -> bool {
        (0..MAX_OFFSET).contains(&offset)
    }

    /// The leading batches of `copied` that fit the active segment. The caller writes them to [`Log::tail`]
    /// and passes the outcome to [`Log::appended_as_follower`], and must neither append nor roll in between.
    pub fn prepare_as_follower(
        &self,
        copied: &ReplicatedBatches,
        now_ms: i64,
    ) -> Result<ReplicatedBatches, AppendError> {
        self.partition_dir.log_dir.check()?;
        let mut headers = copied.headers();
        let Some(first) = headers.next() else { return Ok(ReplicatedBatches::default()) };
        if first.base_offset < self.active.end {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the batches overlap the log").into());
        }
        if self.running.roll || self.must_roll_for(&first, now_ms) || !self.active.can_index(&first) {
            return Err(AppendError::NeedsRoll);
        }
        let mut len = first.size();
        for header in headers {
            if !self.fits_behind(len, &header, now_ms) {
                break;
            }
            len += header.size();
        }
        Ok(ReplicatedBatches { bytes: copied.bytes.slice(..len), ..*copied })
    }

    /// Takes the outcome of writing the batches that [`Log::prepare_as_follower`] returned.
    pub fn appended_as_follower(
        &mut self,
        copied: &ReplicatedBatches,
        written: io::Result<()>,
        now_ms: i64,
    ) -> io::Result<()> {
        written.inspect_err(|_| self.append_failed())?;
        // This broker may have led in an epoch later than these batches', and written nothing in it.
        self.epochs.truncate_from_end(self.active.end);
        for header in copied.headers() {
            if header.base_offset > self.active.end {
                self.note_gap(header.base_offset);
            }
            self.push(&header, now_ms);
        }
        Ok(())
    }

    pub(super) fn note_gap(&mut self, end: i64) {
        self.last_gap_end = end;
        self.recent.clear();
    }

    /// Whether a restart would cut the log at a gap in offsets. Recovery takes a gap above the recovery point
    /// for a torn tail.
    pub fn has_unflushed_gap(&self) -> bool {
        self.recovery_point < self.last_gap_end
    }

    /// The epoch of the last batch, unless the log is empty.
    pub fn last_epoch(&self) -> Option<i32> {
        self.epochs.at(self.active.end - 1).filter(|_| !self.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.start.0 >= self.active.end
    }
}
