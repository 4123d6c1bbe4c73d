//! A follower's rules: what it fetches from its leader, and what it does with each response.
//!
//! Kafka's counterparts are `PartitionFetchState` and the handling of responses in `AbstractFetcherThread`. A
//! follower truncates by leader epoch (KIP-101, KIP-279), to the point that the fetch response gives
//! (KIP-595).

#[cfg(test)]
mod corruption_tests;
#[cfg(test)]
mod tests;

use std::io;

use bytes::Bytes;

use super::{FetchPosition, PartitionOffsets, Replica};
use crate::log::{Log, ReplicatedBatches};
use crate::wire::batch::BatchError;
use crate::wire::messages::fetch::{EpochEndOffset, PartitionData};
use crate::wire::{ErrorCode, Records};

/// What a follower remembers for one epoch of its leader.
#[derive(Debug, Default)]
pub struct FetchState {
    leader_high_watermark: i64,
    /// Whether the leader has kept, and will keep, every tombstone that this replica has a use for.
    misses_no_tombstone: bool,
    /// Whether the leader is being asked to check the batches that it sends for corruption.
    wants_check: bool,
}

/// What a follower has to do next. The leader counts everything before a fetch offset as stored, so a sync or
/// flush that is due comes before the fetch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FollowerAction {
    Fetch,
    Sync,
    Flush,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogTruncation {
    /// Remove the records from this offset on.
    To(i64),
    /// Remove all records, and go on at this offset.
    FullyAndStartAt(i64),
}

/// What a follower does with a fetch response, in the order of the fields.
#[derive(Debug, Default)]
pub struct FetchPlan {
    pub truncation: Option<LogTruncation>,
    pub batches: ReplicatedBatches,
    /// The leader's offsets, if the response shows that the two logs agree.
    pub leader_offsets: Option<PartitionOffsets>,
}

/// Why a fetch response cannot be used. The partition is fetched again after a back-off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FetchError {
    #[error("the leader answered {0}")]
    ErrorResponse(ErrorCode),
    #[error("the leader sent a bad batch: {0}")]
    CorruptBatch(#[from] BatchError),
    #[error("the leader's answer does not fit this log")]
    OffsetMismatch,
}

impl FetchState {
    /// A follower outside the ISR starts by asking for checked batches, since it is likely to meet a gap or
    /// another epoch at once.
    pub fn new(is_in_sync: bool) -> Self {
        Self { wants_check: !is_in_sync, ..Self::default() }
    }

    pub fn position(&self, replica: &Replica) -> FetchPosition {
        FetchPosition { wants_check: self.wants_check, ..replica.fetch_position() }
    }

    pub fn next_action(&self, replica: &Replica, flush_messages: Option<u64>) -> FollowerAction {
        let log = &replica.log;
        let end = replica.log.end_offset().0;
        // A gap need not be flushed while the follower is behind the high watermark, since no commit depends
        // on it then.
        if log.has_unflushed_gap() && end >= self.leader_high_watermark {
            FollowerAction::Flush
        } else if flush_messages.is_some_and(|limit| end.abs_diff(log.durable_offset().0) >= limit) {
            FollowerAction::Sync
        } else {
            FollowerAction::Fetch
        }
    }

    pub fn lag(&self, replica: &Replica) -> i64 {
        self.leader_high_watermark.saturating_sub(replica.log.end_offset().0).max(0)
    }

    /// Decides what to do with `answer`, which must respond to a fetch from the present
    /// [`FetchState::position`].
    pub fn process_response(
        &mut self,
        replica: &Replica,
        answer: PartitionData,
    ) -> Result<FetchPlan, FetchError> {
        let log = &replica.log;
        let end = replica.log.end_offset().0;
        let offsets = PartitionOffsets {
            log_start: answer.log_start_offset,
            last_stable: answer.last_stable_offset,
            high_watermark: answer.high_watermark,
        };
        match (answer.error_code, answer.records) {
            (ErrorCode::None, _) if answer.diverging_epoch.end_offset >= 0 => {
                // Otherwise a last batch with a corrupt epoch would be fetched and truncated for ever.
                self.wants_check = true;
                let offset = truncation_point(log, &answer.diverging_epoch);
                // The leader has deleted the records at which the logs diverge, so they may diverge further
                // back.
                if replica.high_watermark < offset && offset <= offsets.log_start {
                    return restart_at(offsets.log_start);
                }
                (offset < end).then(|| LogTruncation::To(offset).into()).ok_or(FetchError::OffsetMismatch)
            }
            (ErrorCode::None, Records::Bytes(bytes)) => {
                match self.validate_batches(replica, bytes, offsets)? {
                    Some(batches) => self.accept(replica, batches, offsets),
                    None => Ok(FetchPlan::default()),
                }
            }
            // Only an empty log can be ahead in this way. One with records is told where it diverged.
            (ErrorCode::OffsetOutOfRange, _)
                if end < offsets.log_start || is_ahead_without_epoch(log, offsets) =>
            {
                restart_at(offsets.log_start)
            }
            // An unavailable follower is told only the log start offset. It may delete up to its own high
            // watermark, below which its records match the leader's.
            (ErrorCode::OffsetOutOfRange, _)
                if log.start_offset().0 < offsets.log_start.min(replica.high_watermark) =>
            {
                let offsets = PartitionOffsets { log_start: offsets.log_start, ..replica.offsets() };
                Ok(FetchPlan { leader_offsets: Some(offsets), ..FetchPlan::default() })
            }
            (code, _) => Err(FetchError::ErrorResponse(code)),
        }
    }

    /// No CRC covers a batch's offset or epoch, so a gap or a change of epoch may be corruption on the
    /// leader's disk. Such batches are dropped (`None`), and accepted once the leader has been asked to check
    /// them.
    fn validate_batches(
        &mut self,
        replica: &Replica,
        bytes: Bytes,
        offsets: PartitionOffsets,
    ) -> Result<Option<ReplicatedBatches>, BatchError> {
        let was_checked = std::mem::replace(&mut self.wants_check, true);
        let batches = ReplicatedBatches::check(bytes.clone(), replica.leader_epoch)?;
        if ReplicatedBatches::starts_with_corruption(&bytes[batches.len()..])
            || !is_contiguous(replica, &batches, offsets)
        {
            return Ok(was_checked.then_some(batches));
        }
        self.wants_check =
            was_checked && batches.is_empty() && replica.log.end_offset().0 < offsets.high_watermark;
        Ok(Some(batches))
    }

    fn accept(
        &mut self,
        replica: &Replica,
        batches: ReplicatedBatches,
        offsets: PartitionOffsets,
    ) -> Result<FetchPlan, FetchError> {
        let log = &replica.log;
        let end = replica.log.end_offset().0;
        self.leader_high_watermark = offsets.high_watermark;
        // A leader keeps a tombstone until it has seen every replica pass it. That promise covers neither
        // earlier leader epochs, nor records that a replica fetched and then lost.
        let has_caught_up =
            (0..=end).contains(&offsets.high_watermark) && log.last_epoch() == Some(replica.leader_epoch);
        self.misses_no_tombstone |= log.is_empty() || has_caught_up;
        if !self.misses_no_tombstone
            && end < offsets.high_watermark
            && batches.has_compacted_records_from(end)
        {
            return restart_at(offsets.log_start);
        }
        let cut = match batches.first_offset().filter(|&first| first < end) {
            // The leader's log starts inside this batch.
            Some(first) if log.is_empty() || end <= offsets.log_start => {
                Some(LogTruncation::FullyAndStartAt(first))
            }
            Some(_) => return Err(FetchError::OffsetMismatch),
            None => None,
        };
        Ok(FetchPlan { truncation: cut, batches, leader_offsets: Some(offsets) })
    }
}

/// Whether `batches` go on from a log's end with no gap, and in its epoch. A new leader's first records pass
/// too while they are uncommitted, which spares every failover a round trip.
fn is_contiguous(replica: &Replica, batches: &ReplicatedBatches, leader_offsets: PartitionOffsets) -> bool {
    let mut offset = replica.log.end_offset().0;
    let mut epoch = replica.log.last_epoch();
    batches.headers().all(|header| {
        let is_new = header.leader_epoch == replica.leader_epoch && offset >= leader_offsets.high_watermark;
        let continues = header.base_offset == offset && (epoch == Some(header.leader_epoch) || is_new);
        offset = header.next_offset();
        epoch = Some(header.leader_epoch);
        continues
    })
}

/// Where a log diverges from its leader's, whose `epoch` ends at `end_offset`. The high watermark plays no
/// part.
///
/// If this log lacks that epoch, the result is the end of an earlier one, which the next fetch checks.
fn truncation_point(log: &Log, &EpochEndOffset { epoch, end_offset }: &EpochEndOffset) -> i64 {
    let own_end = log.end_offset_for_epoch(epoch).map_or(log.end_offset().0, |(_, own_end)| own_end);
    end_offset.min(own_end)
}

/// Whether a log is past its leader's end with no epoch to compare.
fn is_ahead_without_epoch(log: &Log, leader_offsets: PartitionOffsets) -> bool {
    log.last_epoch().is_none() && log.end_offset().0 > leader_offsets.high_watermark
}

fn restart_at(offset: i64) -> Result<FetchPlan, FetchError> {
    Log::can_start_at(offset)
        .then(|| LogTruncation::FullyAndStartAt(offset).into())
        .ok_or(FetchError::OffsetMismatch)
}

impl From<LogTruncation> for FetchPlan {
    fn from(cut: LogTruncation) -> Self {
        Self { truncation: Some(cut), ..Self::default() }
    }
}

impl Replica {
    /// Where a follower's next fetch starts.
    pub fn fetch_position(&self) -> FetchPosition {
        FetchPosition {
            offset: self.log.end_offset().0,
            current_leader_epoch: self.leader_epoch,
            last_fetched_epoch: self.log.last_epoch().unwrap_or(-1),
            log_start: self.log.saved_start_offset().0,
            wants_check: false,
        }
    }

    /// Whether the response to a fetch from `asked` is still usable: no election or write has happened since.
    pub fn is_following_at(&self, asked: FetchPosition) -> bool {
        let FetchPosition { log_start, wants_check, .. } = asked;
        !self.is_leader() && asked == FetchPosition { log_start, wants_check, ..self.fetch_position() }
    }

    /// Takes the outcome of writing the leader's batches to the tail. They have passed its checks already.
    pub fn appended_as_follower(
        &mut self,
        batches: &ReplicatedBatches,
        outcome: io::Result<()>,
        now_ms: i64,
    ) -> io::Result<()> {
        debug_assert!(!self.is_leader(), "a leader appended another leader's batches");
        self.log.appended_as_follower(batches, outcome, now_ms)?;
        batches.batches().for_each(|batch| self.record(batch, now_ms));
        self.acks_all_end = self.log.end_offset().0;
        Ok(())
    }

    /// Notes the high watermark for the log directory's next checkpoint. Returns whether it has changed.
    pub fn note_high_watermark(&mut self) -> bool {
        self.log.note_high_watermark(self.high_watermark)
    }

    /// Takes on the leader's high watermark and log start offset, as far as this log reaches. Returns whether
    /// the log start offset moved.
    pub fn update_from_leader(&mut self, leader_offsets: PartitionOffsets) -> bool {
        debug_assert!(!self.is_leader(), "a leader took another leader's offsets");
        let start = self.log.start_offset();
        self.raise_high_watermark(leader_offsets.high_watermark.min(self.log.end_offset().0));
        self.log.increment_start_offset(leader_offsets.log_start.min(self.high_watermark));
        self.log.start_offset() > start
    }
}
