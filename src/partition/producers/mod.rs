//! A partition's producer state, which ensures that a retried batch is not written twice and that a
//! transaction is ended by its own marker. Kafka's counterparts are `ProducerStateManager` and
//! `ProducerAppendInfo` (KIP-98, KIP-360, KIP-890).

mod rejected;
pub mod snapshot;
#[cfg(test)]
mod tests;
mod transactions;

use imbl::OrdMap;
use smallvec::SmallVec;

pub use self::rejected::{BatchId, EarlierBatches, RejectedBatches};
use self::transactions::UnstableTransactions;
use crate::log::AbortedTxn;
use crate::log::cleaner::ActiveProducers;
use crate::wire::ErrorCode;
use crate::wire::batch::{BatchHeader, BatchView, Marker};
use crate::wire::messages::describe_producers::ProducerState;

/// A producer has at most this many batches in flight to one broker.
const BATCHES_TO_RETAIN: usize = 5;
/// Far less than half of all sequences, so that an old one is never taken for one that is yet to come.
const MAX_BEFORE_WINDOW: i32 = 1 << 24;
/// How many producers one call looks at for expiry.
const EXPIRY_STEP: usize = 1024;

/// A partition's producers. With none, it holds no memory.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ProducerStateManager {
    /// A persistent map, so that a helper thread can be given a copy at no cost.
    by_id: OrdMap<i64, ProducerStateEntry>,
    pub transactions: UnstableTransactions,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct ProducerStateEntry {
    epoch: i16,
    /// By the broker's clock: a client's timestamps may be old or unset.
    last_write_ms: i64,
    /// The latest batches of this epoch, oldest first.
    window: SmallVec<[BatchMetadata; BATCHES_TO_RETAIN]>,
    /// How many sequences just before the window were seen in the log with no gap. Snapshots do not keep it.
    before_window: i32,
    /// The first offset of its open transaction.
    current_txn_first_offset: Option<i64>,
    /// The coordinator epoch of its last marker.
    coordinator_epoch: Option<i32>,
}

/// Kafka's two protocols for transactions (KIP-890).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TransactionVersion {
    /// A producer keeps its epoch from one transaction to the next.
    SameEpoch,
    /// Each transaction ends with a new epoch, and its first write to a partition adds that partition.
    Bumping,
}

impl TransactionVersion {
    pub fn bumping_if(is_bumping: bool) -> Self {
        if is_bumping { Self::Bumping } else { Self::SameEpoch }
    }

    /// From the level of the feature `transaction.version`.
    pub fn of_level(level: i16) -> Self {
        Self::bumping_if(level >= 2)
    }

    pub fn level(self) -> i8 {
        if self == Self::Bumping { 2 } else { 0 }
    }
}

/// Where a batch comes from, which decides how it is validated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AppendOrigin {
    Client,
    /// A client whose transaction has just been verified with its coordinator.
    Verified(TransactionVersion),
    Marker(TransactionVersion),
    /// A coordinator, in its own log.
    Coordinator,
    /// `millrace import`, whose batches say where they belong.
    Import,
}

/// A batch that is in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BatchMetadata {
    pub last_offset: i64,
    /// Its largest timestamp, which is its time of append if the topic stamps one.
    pub timestamp: i64,
    last_sequence: i32,
    offset_delta: i32,
}

impl BatchMetadata {
    pub fn base_offset(&self) -> i64 {
        self.last_offset - i64::from(self.offset_delta)
    }

    /// How many sequence numbers `sequence` lies before this batch's first. Sequences wrap from 2^31 - 1 to
    /// 0.
    fn distance_from(&self, sequence: i32) -> i32 {
        self.last_sequence.wrapping_sub(self.offset_delta).wrapping_sub(sequence) & i32::MAX
    }
}

/// What to do with a batch that is not rejected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProducerCheck {
    Append,
    /// Append nothing, and answer with the first copy's offsets once it is committed.
    Duplicate(BatchMetadata),
    /// The first copy lies somewhere before the given batch, the oldest that is retained. The Java client has
    /// more than five batches in flight when it learns of a new leader before the old one has answered.
    DuplicateBefore(BatchMetadata),
    /// The batch would open a transaction, which must be verified with its coordinator first.
    NeedsVerification,
}

/// What is known when a batch's sequence is not the expected one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum SequenceGap {
    /// The log shows which sequence is next, so the batch is out of order.
    Certain,
    /// Its producer's state may have expired, so any sequence will do.
    Expired,
    /// The producer has no batch here. Either its first batch is still to come, and would be lost if this one
    /// overtook it, or that batch went to a log that is gone, such as that of a deleted topic of the same
    /// name.
    Doubtful,
}

impl SequenceGap {
    /// A doubtful gap is resolved by having the producer retry, with a code that every client retries after.
    fn check(self, earlier: EarlierBatches) -> Result<(), ErrorCode> {
        match (self, earlier) {
            (_, EarlierBatches::Rejected(code)) => Err(code),
            (_, EarlierBatches::MaybeRejected) | (Self::Doubtful, EarlierBatches::Unknown) => {
                Err(ErrorCode::NotEnoughReplicas)
            }
            (Self::Certain, _) => Err(ErrorCode::OutOfOrderSequenceNumber),
            (Self::Expired, _) | (Self::Doubtful, EarlierBatches::Answered) => Ok(()),
        }
    }
}

impl ProducerStateManager {
    /// Validates a batch, for a log whose next offset is `log_end_offset`.
    pub fn check(
        &self,
        batch: BatchView<'_>,
        origin: AppendOrigin,
        earlier: EarlierBatches,
        log_end_offset: i64,
    ) -> Result<ProducerCheck, ErrorCode> {
        let header = &batch.header;
        match origin {
            AppendOrigin::Marker(protocol) => {
                let marker = Marker::read(batch).ok_or(ErrorCode::InvalidRecord)?;
                self.check_marker(marker, protocol).map(|()| ProducerCheck::Append)
            }
            AppendOrigin::Import if header.base_offset != log_end_offset => Err(ErrorCode::OffsetOutOfRange),
            AppendOrigin::Coordinator | AppendOrigin::Import => Ok(ProducerCheck::Append),
            _ if header.has_producer() => self.check_client(header, origin, earlier, log_end_offset),
            _ if header.is_transactional() => Err(ErrorCode::InvalidRecord),
            _ => Ok(ProducerCheck::Append),
        }
    }

    pub fn check_epoch(&self, producer_id: i64, epoch: i16) -> Result<(), ErrorCode> {
        let is_fenced = self.by_id.get(&producer_id).is_some_and(|producer| epoch < producer.epoch);
        if is_fenced { Err(ErrorCode::InvalidProducerEpoch) } else { Ok(()) }
    }

    pub fn check_marker(&self, marker: Marker, protocol: TransactionVersion) -> Result<(), ErrorCode> {
        self.check_epoch(marker.producer_id, marker.producer_epoch)?;
        let Some(producer) = self.by_id.get(&marker.producer_id) else { return Ok(()) };
        // A marker that bumps the epoch, and finds a transaction open in the new one, is a late copy.
        if protocol == TransactionVersion::Bumping
            && marker.producer_epoch == producer.epoch
            && producer.current_txn_first_offset.is_some()
        {
            return Err(ErrorCode::InvalidProducerEpoch);
        }
        if producer.coordinator_epoch.is_some_and(|epoch| marker.coordinator_epoch < epoch) {
            return Err(ErrorCode::TransactionCoordinatorFenced);
        }
        Ok(())
    }

    /// The coordinator epoch of a producer's last marker, or -1.
    pub fn coordinator_epoch(&self, producer_id: i64) -> i32 {
        self.by_id.get(&producer_id).and_then(|producer| producer.coordinator_epoch).unwrap_or(-1)
    }

    fn check_client(
        &self,
        batch: &BatchHeader,
        origin: AppendOrigin,
        earlier: EarlierBatches,
        log_end_offset: i64,
    ) -> Result<ProducerCheck, ErrorCode> {
        self.check_epoch(batch.producer_id, batch.producer_epoch)?;
        let producer = self.by_id.get(&batch.producer_id);
        let in_epoch = producer.filter(|producer| producer.epoch == batch.producer_epoch);
        match in_epoch.and_then(|producer| producer.first_copy_of(batch)) {
            #[cfg(test)]
            Some(_) if crate::runtime::sim::Sabotage::AppendDuplicates.is_active() => {
                return Ok(ProducerCheck::Append);
            }
            Some(written) => return Ok(ProducerCheck::Duplicate(written)),
            None => {}
        }
        if let Some(later) = in_epoch.and_then(|producer| producer.oldest_after_copy_of(batch)) {
            return Ok(ProducerCheck::DuplicateBefore(later));
        }
        let is_open = |producer: &ProducerStateEntry| producer.current_txn_first_offset.is_some();
        if batch.is_transactional() && origin == AppendOrigin::Client && !in_epoch.is_some_and(is_open) {
            return Ok(ProducerCheck::NeedsVerification);
        }
        if batch.base_sequence != in_epoch.map_or(0, ProducerStateEntry::next_sequence) {
            let gap = match (producer, in_epoch) {
                // In the new protocol every transaction starts at sequence 0, and an open one never expires.
                _ if origin == AppendOrigin::Verified(TransactionVersion::Bumping) => SequenceGap::Certain,
                (None, _) if log_end_offset > 0 => SequenceGap::Expired,
                (None, _) => SequenceGap::Doubtful,
                (_, Some(marked)) if marked.window.is_empty() => SequenceGap::Doubtful,
                _ => SequenceGap::Certain,
            };
            gap.check(earlier)?;
        }
        debug_assert!(
            in_epoch.is_none_or(
                |producer| producer.window.is_empty() || batch.base_sequence == producer.next_sequence()
            ),
            "a batch would leave a gap in its producer's sequences"
        );
        debug_assert!(
            producer.is_none_or(|producer| batch.producer_epoch >= producer.epoch),
            "a fenced producer would append"
        );
        if !batch.is_transactional() && producer.is_some_and(is_open) {
            return Err(ErrorCode::InvalidTxnState);
        }
        Ok(ProducerCheck::Append)
    }

    /// Applies a batch that has just been appended or replayed. The log is authoritative, so this rejects
    /// nothing. Returns the transaction that the batch aborts, for the transaction index.
    pub fn record(&mut self, batch: &BatchHeader, marker: Option<Marker>, now_ms: i64) -> Option<AbortedTxn> {
        if let Some(marker) = marker {
            return self.record_marker(marker, batch.base_offset, now_ms);
        }
        if !batch.has_producer() || batch.is_control() {
            return None;
        }
        let producer = self.by_id.entry(batch.producer_id).or_default();
        producer.last_write_ms = now_ms;
        let written = BatchMetadata {
            last_offset: batch.last_offset(),
            timestamp: batch.max_timestamp,
            last_sequence: batch.last_sequence(),
            offset_delta: batch.last_offset_delta,
        };
        producer.push(batch.producer_epoch, written);
        if batch.is_transactional() && producer.current_txn_first_offset.is_none() {
            producer.current_txn_first_offset = Some(batch.base_offset);
            self.transactions.begin(batch.producer_id, batch.base_offset, now_ms);
        }
        None
    }

    fn record_marker(&mut self, marker: Marker, marker_offset: i64, now_ms: i64) -> Option<AbortedTxn> {
        let producer = self.by_id.entry(marker.producer_id).or_default();
        producer.update_epoch(marker.producer_epoch);
        producer.last_write_ms = now_ms;
        producer.coordinator_epoch = Some(marker.coordinator_epoch);
        let first_offset = producer.current_txn_first_offset.take()?;
        self.transactions.end(first_offset, marker_offset);
        let last_stable_offset = self.transactions.first_open().unwrap_or(marker_offset + 1);
        (!marker.commits).then_some(AbortedTxn {
            producer_id: marker.producer_id,
            first_offset,
            marker_offset,
            last_stable_offset,
        })
    }

    /// Forgets the transactions that lie wholly below `offset`, up to which the log has been compacted. They
    /// have ended, even if a snapshot from before their markers were removed lists them as open. A
    /// transaction with later records stays open: a loss of power or a truncation may have taken its marker.
    pub fn forget_compacted(&mut self, offset: i64) {
        self.transactions.forget_below(offset, |producer_id| {
            let Some(producer) = self.by_id.get_mut(&producer_id) else { return true };
            let has_later = producer.window.last().is_some_and(|written| written.last_offset >= offset);
            producer.current_txn_first_offset.take_if(|_| !has_later);
            !has_later
        });
    }

    /// Forgets the producers that have written nothing for `expiration_ms` and have no open transaction. One
    /// call examines a limited number, from the id `from` on, and returns the id to go on from if there are
    /// more.
    pub fn expire(&mut self, from: i64, now_ms: i64, expiration_ms: i64) -> Option<i64> {
        let is_expired = |producer: &ProducerStateEntry| {
            producer.current_txn_first_offset.is_none()
                && now_ms.saturating_sub(producer.last_write_ms) >= expiration_ms
        };
        let mut rest = self.by_id.range(from..);
        let step = rest.by_ref().take(EXPIRY_STEP);
        let expired: Vec<_> = step.filter(|(_, producer)| is_expired(producer)).map(|(&id, _)| id).collect();
        let next = rest.next().map(|(&id, _)| id);
        expired.iter().for_each(|id| drop(self.by_id.remove(id)));
        if self.by_id.is_empty() {
            // An emptied map keeps its root node's memory, which a new one frees.
            self.by_id = OrdMap::new();
        }
        next
    }

    /// A job that lists the batches which compaction must retain. It visits every producer, so it runs off
    /// the core.
    pub fn active_producers(&self) -> impl FnOnce() -> ActiveProducers + Send + use<> {
        let by_id = self.by_id.clone();
        move || {
            let mut active = ActiveProducers::default();
            for (&id, producer) in &by_id {
                match producer.window.last() {
                    Some(written) => active.last_offsets.push(written.last_offset),
                    None => active.marker_only.push((id, producer.epoch)),
                }
            }
            active
        }
    }

    pub fn describe(&self) -> Vec<ProducerState> {
        let describe = |(&producer_id, producer): (&i64, &ProducerStateEntry)| ProducerState {
            producer_id,
            producer_epoch: producer.epoch.into(),
            last_sequence: producer.window.last().map_or(-1, |written| written.last_sequence),
            last_timestamp: producer
                .window
                .last()
                .map_or(producer.last_write_ms, |written| written.timestamp),
            coordinator_epoch: producer.coordinator_epoch.unwrap_or(-1),
            current_txn_start_offset: producer.current_txn_first_offset.unwrap_or(-1),
        };
        self.by_id.iter().map(describe).collect()
    }
}

impl ProducerStateEntry {
    fn first_copy_of(&self, batch: &BatchHeader) -> Option<BatchMetadata> {
        let sequences = (batch.last_sequence(), batch.last_offset_delta);
        self.window.iter().copied().find(|written| (written.last_sequence, written.offset_delta) == sequences)
    }

    /// The window's oldest batch, if all the sequences of `batch` are known to lie before it.
    fn oldest_after_copy_of(&self, batch: &BatchHeader) -> Option<BatchMetadata> {
        let oldest = *self.window.first()?;
        let [first, last] =
            [batch.base_sequence, batch.last_sequence()].map(|sequence| oldest.distance_from(sequence));
        (0 < last && last <= first && first <= self.before_window).then_some(oldest)
    }

    /// Sequences wrap from 2^31 - 1 to 0.
    fn next_sequence(&self) -> i32 {
        self.window.last().map_or(0, |written| written.last_sequence.wrapping_add(1) & i32::MAX)
    }

    fn update_epoch(&mut self, epoch: i16) {
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.window.clear();
            self.before_window = 0;
        }
    }

    fn push(&mut self, epoch: i16, written: BatchMetadata) {
        self.update_epoch(epoch);
        if self.window.len() == BATCHES_TO_RETAIN {
            let dropped = self.window.remove(0);
            let known = self.before_window.saturating_add(dropped.offset_delta).saturating_add(1);
            let has_gap = self.window[0].distance_from(dropped.last_sequence) != 1;
            self.before_window = if has_gap { 0 } else { known.clamp(0, MAX_BEFORE_WINDOW) };
        }
        self.window.push(written);
        debug_assert!(self.window.len() <= BATCHES_TO_RETAIN, "too many batches are retained");
    }
}
