//! What a partition remembers of each idempotent producer, so that a retry is never written twice.

pub mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::wire::ErrorCode;
use crate::wire::batch::BatchHeader;

/// A producer has at most this many batches in flight, so only these can be retried.
const WINDOW: usize = 5;

/// A partition's producers. With none, it holds no memory.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Producers {
    by_id: BTreeMap<i64, Producer>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Producer {
    epoch: i16,
    /// By the broker's clock: a client's timestamps may be old or unset.
    last_write_ms: i64,
    /// The latest batches of this epoch, oldest first.
    window: SmallVec<[Written; WINDOW]>,
}

/// A batch that is in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Written {
    pub last_offset: i64,
    /// Its largest timestamp, which is its time of append if the topic stamps one.
    pub timestamp: i64,
    last_sequence: i32,
    offset_delta: i32,
}

impl Written {
    pub fn base_offset(&self) -> i64 {
        self.last_offset - i64::from(self.offset_delta)
    }
}

/// What to do with a batch that is not refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Append,
    /// Append nothing, and answer with the first copy's offsets once it is committed.
    Duplicate(Written),
}

impl Producers {
    /// Judges a client's batch, for a log whose next offset is `log_end_offset`.
    pub fn check(&self, batch: &BatchHeader, log_end_offset: i64) -> Result<Verdict, ErrorCode> {
        if batch.is_transactional() {
            return Err(ErrorCode::InvalidTxnState);
        }
        if !batch.has_producer() {
            return Ok(Verdict::Append);
        }
        let expected = match self.by_id.get(&batch.producer_id) {
            // Its state may have expired, so any sequence will do, unless nothing was ever written:
            // then an earlier batch is still on its way, and would be lost if this one went first.
            None if log_end_offset > 0 => batch.base_sequence,
            None => 0,
            Some(producer) if batch.producer_epoch < producer.epoch => {
                return Err(ErrorCode::InvalidProducerEpoch);
            }
            Some(producer) if batch.producer_epoch > producer.epoch => 0,
            Some(producer) => match producer.first_copy_of(batch) {
                #[cfg(test)]
                Some(_) if crate::runtime::sim::Sabotage::AppendDuplicates.is_active() => batch.base_sequence,
                Some(written) => return Ok(Verdict::Duplicate(written)),
                None => producer.next_sequence(),
            },
        };
        if batch.base_sequence == expected {
            Ok(Verdict::Append)
        } else {
            Err(ErrorCode::OutOfOrderSequenceNumber)
        }
    }

    /// Notes a batch that may yet fail to be written. If it was its producer's first, the second is already
    /// on its way, and must not be taken for that of a producer whose state has expired.
    pub fn await_retry(&mut self, batch: &BatchHeader, now_ms: i64) {
        if batch.has_producer() && batch.base_sequence == 0 {
            let unwritten =
                Producer { epoch: batch.producer_epoch, last_write_ms: now_ms, ..Producer::default() };
            self.by_id.entry(batch.producer_id).or_insert(unwritten);
        }
    }

    /// Notes a batch that has its offsets, just appended or replayed. The log is never wrong, so this refuses nothing.
    pub fn record(&mut self, batch: &BatchHeader, now_ms: i64) {
        if !batch.has_producer() {
            return;
        }
        let producer = self.by_id.entry(batch.producer_id).or_default();
        producer.last_write_ms = now_ms;
        let written = Written {
            last_offset: batch.last_offset(),
            timestamp: batch.max_timestamp,
            last_sequence: batch.last_sequence(),
            offset_delta: batch.last_offset_delta,
        };
        producer.push(batch.producer_epoch, written);
    }

    /// Forgets the producers that have written nothing for `expiration_ms`.
    pub fn expire(&mut self, now_ms: i64, expiration_ms: i64) {
        self.by_id.retain(|_, producer| now_ms.saturating_sub(producer.last_write_ms) < expiration_ms);
        if self.by_id.is_empty() {
            // An emptied map keeps its root node.
            self.by_id = BTreeMap::new();
        }
    }

    /// The last offset that each producer wrote. Compaction keeps these batches, if only as headers.
    pub fn last_offsets(&self) -> impl Iterator<Item = i64> {
        self.by_id.values().filter_map(|producer| Some(producer.window.last()?.last_offset))
    }
}

impl Producer {
    fn first_copy_of(&self, batch: &BatchHeader) -> Option<Written> {
        let sequences = (batch.last_sequence(), batch.last_offset_delta);
        self.window.iter().copied().find(|written| (written.last_sequence, written.offset_delta) == sequences)
    }

    /// After 2^31 - 1 comes 0.
    fn next_sequence(&self) -> i32 {
        self.window.last().map_or(0, |written| written.last_sequence.wrapping_add(1) & i32::MAX)
    }

    fn push(&mut self, epoch: i16, written: Written) {
        if epoch != self.epoch {
            self.epoch = epoch;
            self.window.clear();
        }
        if self.window.len() == WINDOW {
            self.window.remove(0);
        }
        self.window.push(written);
    }
}
