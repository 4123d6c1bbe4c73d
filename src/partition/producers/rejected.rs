//! The batches that were recently rejected with a retriable error, and that their producers will send again.
//! Kafka has no counterpart.
//!
//! Up to four more batches are in flight behind a rejected one. None of them may be appended first. Nor may
//! they be told that they are out of order: librdkafka would then bump its epoch, and send again any batch
//! that was written but not acknowledged. This is kept apart from the producer state, which is derived from
//! the log alone.

use std::collections::BTreeMap;

use crate::metadata::PartitionId;
use crate::wire::ErrorCode;
use crate::wire::batch::BatchHeader;

/// By then a client has given up on the requests that it sent behind the rejected one.
const RETENTION_MS: u64 = 60_000;
const MAX_ENTRIES: usize = 1 << 15;

/// A batch's place among those of its producer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BatchId {
    key: ProducerKey,
    sequence: i32,
}

/// The partition, and the producer's id and epoch.
type ProducerKey = (PartitionId, i64, i16);

impl BatchId {
    pub fn of(partition: PartitionId, header: &BatchHeader) -> Option<Self> {
        let key = (partition, header.producer_id, header.producer_epoch);
        header.has_producer().then_some(Self { key, sequence: header.base_sequence })
    }

    pub fn producer_id(&self) -> i64 {
        self.key.1
    }

    /// Whether this batch comes after `sequence`. Sequences wrap from 2^31 - 1 to 0.
    fn is_after(&self, sequence: i32) -> bool {
        (1..1 << 30).contains(&(self.sequence.wrapping_sub(sequence) & i32::MAX))
    }
}

/// What is known of the batches that a producer sent before this one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum EarlierBatches {
    #[default]
    Unknown,
    /// One was rejected before it got to a partition, perhaps to this one.
    MaybeRejected,
    /// One was rejected with this code, and has yet to be accepted.
    Rejected(ErrorCode),
    /// None is outstanding: the producer was told to retry, and a retry starts with its oldest batch.
    Answered,
}

/// For each producer, the oldest batch that it has to send again.
#[derive(Debug, Default)]
pub struct RejectedBatches {
    oldest: BTreeMap<ProducerKey, RejectedBatch>,
    swept_ms: i64,
}

#[derive(Debug, Clone, Copy)]
struct RejectedBatch {
    sequence: i32,
    code: ErrorCode,
    at_ms: i64,
}

impl RejectedBatch {
    fn is_recent(&self, now_ms: i64) -> bool {
        self.at_ms.abs_diff(now_ms) < RETENTION_MS
    }
}

impl RejectedBatches {
    pub fn earlier(&self, batch: BatchId, now_ms: i64) -> Option<EarlierBatches> {
        let oldest = self.oldest.get(&batch.key).filter(|rejection| rejection.is_recent(now_ms))?;
        Some(if batch.is_after(oldest.sequence) {
            EarlierBatches::Rejected(oldest.code)
        } else {
            EarlierBatches::Answered
        })
    }

    pub fn rejected(&mut self, batch: BatchId, code: ErrorCode, now_ms: i64) {
        if !is_retried(code) || matches!(self.earlier(batch, now_ms), Some(EarlierBatches::Rejected(_))) {
            return;
        }
        self.sweep(now_ms);
        if self.oldest.len() >= MAX_ENTRIES {
            self.oldest.pop_first();
        }
        self.oldest.insert(batch.key, RejectedBatch { sequence: batch.sequence, code, at_ms: now_ms });
    }

    pub fn accepted(&mut self, batch: BatchId, now_ms: i64) {
        let Some(oldest) = self.oldest.get(&batch.key) else { return self.sweep(now_ms) };
        if batch.sequence == oldest.sequence || batch.is_after(oldest.sequence) {
            self.oldest.remove(&batch.key);
        }
    }

    /// Takes out what is known of a partition that goes to another core.
    pub fn take_partition(&mut self, id: PartitionId) -> Self {
        let keys = (id, i64::MIN, i16::MIN)..=(id, i64::MAX, i16::MAX);
        Self { oldest: self.oldest.extract_if(keys, |_, _| true).collect(), swept_ms: self.swept_ms }
    }

    /// Adds what another core knew. Its rejections came before any of this one's.
    pub fn absorb(&mut self, earlier: Self) {
        self.oldest.extend(earlier.oldest);
        while self.oldest.len() > MAX_ENTRIES {
            self.oldest.pop_first();
        }
    }

    fn sweep(&mut self, now_ms: i64) {
        if self.swept_ms.abs_diff(now_ms) >= RETENTION_MS {
            self.swept_ms = now_ms;
            self.oldest.retain(|_, rejection| rejection.is_recent(now_ms));
        }
    }
}

/// Whether a batch that gets this code may be missing from the log, and will come again as it is.
fn is_retried(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::NotEnoughReplicas
            | ErrorCode::NotLeaderOrFollower
            | ErrorCode::KafkaStorageError
            | ErrorCode::UnknownTopicOrPartition
            | ErrorCode::ConcurrentTransactions
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Uuid;

    const FULL: ErrorCode = ErrorCode::KafkaStorageError;

    fn batch(producer_id: i64, epoch: i16, sequence: i32) -> BatchId {
        let partition = PartitionId { topic: Uuid::from_bytes([1; 16]), index: 0 };
        BatchId { key: (partition, producer_id, epoch), sequence }
    }

    #[test]
    fn later_batches_wait_until_the_oldest_is_accepted() {
        let mut rejections = RejectedBatches::default();
        let [before, first, second] = [i32::MAX - 1, i32::MAX, 0].map(|sequence| batch(7, 0, sequence));
        rejections.rejected(first, FULL, 0);
        rejections.rejected(second, ErrorCode::NotEnoughReplicas, 0);
        rejections.accepted(before, 0);
        assert_eq!(rejections.earlier(first, 0), Some(EarlierBatches::Answered));
        assert_eq!(rejections.earlier(second, 0), Some(EarlierBatches::Rejected(FULL)));
        assert_eq!([batch(8, 0, 0), batch(7, 1, 0)].map(|other| rejections.earlier(other, 0)), [None; 2]);
        rejections.accepted(first, 0);
        assert_eq!(rejections.earlier(second, 0), None);
    }

    #[test]
    fn a_batch_that_does_not_come_again_holds_nothing_up_for_long() {
        let mut rejections = RejectedBatches::default();
        rejections.rejected(batch(7, 0, 0), ErrorCode::InvalidRecord, 0);
        assert_eq!(rejections.earlier(batch(7, 0, 1), 0), None);
        rejections.rejected(batch(7, 0, 0), FULL, 0);
        rejections.rejected(batch(7, 0, 1), FULL, RETENTION_MS as i64 - 1);
        assert_eq!(rejections.earlier(batch(7, 0, 1), RETENTION_MS as i64), None);
    }

    #[test]
    fn memory_is_bounded_and_given_back() {
        let mut rejections = RejectedBatches::default();
        (0..=MAX_ENTRIES as i64).for_each(|id| rejections.rejected(batch(id, 0, 0), FULL, 0));
        assert_eq!(rejections.oldest.len(), MAX_ENTRIES);
        rejections.accepted(batch(-1, 0, 0), RETENTION_MS as i64);
        assert!(rejections.oldest.is_empty());
    }
}
