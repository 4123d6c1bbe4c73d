//! What a coordinator has decided: records for the log, and the answers that wait for them.
//!
//! An answer is released only when every record decided before it has committed, so no client sees state that
//! a crash could undo. One batch is written at a time, and what is decided meanwhile shares the next.
//!
//! Kafka's counterparts are the current batch and the `DeferredEventQueue` of `CoordinatorRuntime`.

use std::collections::VecDeque;

use super::{ProducerIdAndEpoch, Record, RequestId};
use crate::wire::batch::{Batch, BatchBuilder, BatchHeader, Compression, Marker};
use crate::wire::{Encoder, ErrorCode};

/// The most that a batch adds to a key and value: four varints, the attributes and the header count.
const RECORD_OVERHEAD: usize = 23;

#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("it is larger than the max.message.bytes of the coordinator's topic")]
pub struct TooLarge;

impl From<TooLarge> for ErrorCode {
    fn from(TooLarge: TooLarge) -> Self {
        Self::UnknownServerError
    }
}

type Answers<A> = Vec<(RequestId, A)>;

pub struct CoordinatorOutput<A> {
    pub max_batch_bytes: usize,
    queued: VecDeque<QueuedBatch<A>>,
    /// The batch being written, if one is, and the answers that wait for it.
    in_flight: Option<(BatchKind, Answers<A>)>,
    ready: Answers<A>,
}

#[derive(Clone, Copy, PartialEq)]
enum BatchKind {
    Plain,
    Transactional(ProducerIdAndEpoch),
    Marker(Marker),
}

/// Records that will be one batch, and so reach the log together or not at all.
struct QueuedBatch<A> {
    kind: BatchKind,
    /// Keys and values, end to end.
    encoded: Encoder,
    /// Where each record's key ends, and where its value does.
    ends: Vec<(usize, usize)>,
    answers: Answers<A>,
}

impl<A> QueuedBatch<A> {
    fn new(kind: BatchKind) -> Self {
        Self { kind, encoded: Encoder::default(), ends: Vec::new(), answers: Vec::new() }
    }

    fn push(&mut self, record: &impl Record) {
        let key_end = record.encode(&mut self.encoded);
        self.ends.push((key_end, self.encoded.len()));
    }

    /// An upper bound on the size of the batch's records.
    fn size(&self) -> usize {
        self.encoded.len() + self.ends.len() * RECORD_OVERHEAD
    }
}

impl<A> CoordinatorOutput<A> {
    pub fn new(max_batch_bytes: usize) -> Self {
        Self { max_batch_bytes, queued: VecDeque::new(), in_flight: None, ready: Vec::new() }
    }

    /// Queues the records as one unit, or refuses them all.
    pub fn try_record(&mut self, records: &[impl Record]) -> Result<(), TooLarge> {
        self.try_record_for(None, records)
    }

    /// Like `try_record`, as part of a producer's transaction if there is one.
    pub fn try_record_for(
        &mut self,
        producer: Option<ProducerIdAndEpoch>,
        records: &[impl Record],
    ) -> Result<(), TooLarge> {
        let mut batch = QueuedBatch::new(producer.map_or(BatchKind::Plain, BatchKind::Transactional));
        for record in records {
            batch.push(record);
            if batch.size() > self.capacity() {
                return Err(TooLarge);
            }
        }
        self.enqueue(batch);
        Ok(())
    }

    /// Queues a record that is known to be small, without checking its size.
    pub fn record(&mut self, record: &impl Record) {
        let mut batch = QueuedBatch::new(BatchKind::Plain);
        batch.push(record);
        self.enqueue(batch);
    }

    /// Makes later answers wait for a batch that has not been written yet, queueing `filler` if there is no
    /// other. When that batch commits, it proves that no other coordinator had been elected at the time of
    /// this call. The batch in flight cannot prove that, since followers may have acknowledged it earlier.
    pub fn confirm_leadership(&mut self, filler: &impl Record) {
        if self.queued.is_empty() {
            self.record(filler);
        }
    }

    pub fn queue_marker(&mut self, marker: Marker) {
        self.queued.push_back(QueuedBatch::new(BatchKind::Marker(marker)));
    }

    /// Whether a marker of this producer has yet to commit.
    pub fn has_pending_marker(&self, producer_id: i64) -> bool {
        let in_flight = self.in_flight.as_ref().map(|(kind, _)| kind);
        let mut kinds = self.queued.iter().map(|batch| &batch.kind).chain(in_flight);
        kinds.any(|kind| matches!(kind, BatchKind::Marker(marker) if marker.producer_id == producer_id))
    }

    /// Queues an answer behind every record queued so far.
    pub fn answer(&mut self, request_id: RequestId, answer: A) {
        let in_flight = self.in_flight.as_mut().map(|(_, answers)| answers);
        let last_batch = self.queued.back_mut().map(|batch| &mut batch.answers).or(in_flight);
        last_batch.unwrap_or(&mut self.ready).push((request_id, answer));
    }

    /// Releases an answer without waiting for the log. Only for answers that promise nothing about stored
    /// state.
    pub fn answer_at_once(&mut self, request_id: RequestId, answer: A) {
        self.ready.push((request_id, answer));
    }

    pub fn take_answers(&mut self) -> impl Iterator<Item = (RequestId, A)> {
        self.ready.drain(..)
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_none() && self.queued.is_empty()
    }

    pub fn has_batch(&self) -> bool {
        self.in_flight.is_none() && !self.queued.is_empty()
    }

    pub fn take_batch(&mut self, timestamp: i64) -> Option<Batch> {
        let QueuedBatch { kind, encoded, ends, answers } =
            self.queued.pop_front_if(|_| self.in_flight.is_none())?;
        self.in_flight = Some((kind, answers));
        let bytes = encoded.into_bytes();
        let mut start = 0;
        let mut builder = BatchBuilder::new(Compression::None);
        match kind {
            BatchKind::Plain => {}
            BatchKind::Transactional(ProducerIdAndEpoch { id, epoch }) => {
                builder = builder.transactional(id, epoch)
            }
            BatchKind::Marker(marker) => return Some(marker.to_batch(timestamp)),
        }
        for (key_end, end) in ends {
            let value = Some(&bytes[key_end..end]).filter(|value| !value.is_empty());
            builder.push(timestamp, Some(&bytes[start..key_end]), value);
            start = end;
        }
        Some(builder.finish())
    }

    /// Reports that the batch in flight has committed, which releases the answers that waited for it.
    pub fn committed(&mut self) {
        debug_assert!(self.in_flight.is_some(), "no batch is in flight");
        self.ready.extend(self.in_flight.take().into_iter().flat_map(|(_, answers)| answers));
    }

    fn capacity(&self) -> usize {
        self.max_batch_bytes.saturating_sub(BatchHeader::SIZE)
    }

    fn enqueue(&mut self, batch: QueuedBatch<A>) {
        let capacity = self.capacity();
        match self.queued.back_mut() {
            _ if batch.ends.is_empty() => {}
            Some(last) if last.kind == batch.kind && last.size() + batch.size() <= capacity => {
                let base = last.encoded.len();
                last.ends.extend(batch.ends.iter().map(|(key_end, end)| (base + key_end, base + end)));
                last.encoded.put(&batch.encoded.into_bytes());
            }
            _ => self.queued.push_back(batch),
        }
    }
}
