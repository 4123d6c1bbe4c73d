//! What waits in an append queue, and who waits for it.

use crate::log::ReplicatedBatches;
use crate::partition::producers::{AppendOrigin, EarlierBatches};
use crate::partition::{Acks, FetchPosition, PartitionOffsets};
use crate::wire::batch::Batch;

/// The types by which a queue's driver knows who waits. The queue only keeps them, and hands them back.
pub trait Waiters {
    /// A producer, a coordinator or an import.
    type Writer: Writer;
    /// A batch that is still being validated.
    type Validation;
    /// A follower's fetcher.
    type Fetcher;
    /// Anything else that has to happen at its place in the order.
    type Barrier;
}

pub trait Writer {
    /// What it takes to ask a transaction's coordinator about a batch (KIP-890).
    type Verification;

    fn acks(&self) -> Acks;
    /// What has become of its producer's earlier batches, by the time that this one's turn comes.
    fn earlier_batches(&self) -> EarlierBatches;
    fn verification(&self) -> Option<Self::Verification>;
}

pub enum QueueEntry<W: Waiters> {
    /// Keeps a batch's place while a helper thread validates it.
    Validate(W::Validation, AppendOrigin, W::Writer),
    Produced(ProducedBatch<W::Writer>),
    Replicated(ReplicatedRun, W::Fetcher),
    Roll,
    Barrier(W::Barrier),
}

/// A valid batch, to which the leader has yet to assign offsets.
pub struct ProducedBatch<T> {
    pub(super) batch: Batch,
    pub(super) origin: AppendOrigin,
    pub(super) writer: T,
}

/// A leader's batches that a follower has yet to write.
pub struct ReplicatedRun {
    pub(super) batches: ReplicatedBatches,
    /// Where the follower must be when the run's turn comes. `None` once that has been checked.
    pub(super) fetched_from: Option<FetchPosition>,
    pub(super) leader_offsets: Option<PartitionOffsets>,
}

impl<W: Waiters> QueueEntry<W> {
    pub fn produced(batch: Batch, origin: AppendOrigin, writer: W::Writer) -> Self {
        Self::Produced(ProducedBatch { batch, origin, writer })
    }

    pub fn replicated(
        batches: ReplicatedBatches,
        from: FetchPosition,
        leader_offsets: Option<PartitionOffsets>,
        fetcher: W::Fetcher,
    ) -> Self {
        Self::Replicated(ReplicatedRun { batches, fetched_from: Some(from), leader_offsets }, fetcher)
    }

    /// Copies a run out of the fetch response that it came in.
    pub(super) fn release_response(&mut self) {
        if let Self::Replicated(run, _) = self {
            run.batches.detach();
        }
    }
}
