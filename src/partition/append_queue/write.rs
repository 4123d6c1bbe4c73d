//! One write to the end of a log, which any thread may make.

use std::io;

use smallvec::SmallVec;

use crate::log::{Log, LogTail, ReplicatedBatches};
use crate::partition::Acks;
use crate::wire::batch::Batch;

/// Consecutive batches, each with the acknowledgement that its writer wants.
pub(super) type JoinedBatches = SmallVec<[(Batch, Acks); 1]>;

pub(super) enum Batches {
    Produced(JoinedBatches),
    Replicated(ReplicatedBatches),
}

pub struct PendingWrite {
    tail: LogTail,
    batches: Batches,
}

/// For [`AppendQueue::written`](super::AppendQueue::written).
pub struct CompletedWrite {
    pub(super) batches: Batches,
    pub(super) outcome: io::Result<()>,
}

impl PendingWrite {
    pub(super) fn new(log: &Log, batches: Batches) -> Self {
        Self { tail: log.tail(), batches }
    }

    /// Blocks only if the disk is in trouble. Gives the write back if opening the file would mean a wait.
    #[expect(clippy::result_large_err, reason = "the write is handed on, and a box would cost an allocation")]
    pub fn try_run(self) -> Result<CompletedWrite, Self> {
        let outcome = match &self.batches {
            Batches::Produced(joined) => self.tail.try_write(joined.iter().map(|(batch, _)| batch)),
            Batches::Replicated(batches) => self.tail.try_write_replicated(batches),
        };
        match outcome {
            Some(outcome) => Ok(CompletedWrite { batches: self.batches, outcome }),
            None => Err(self),
        }
    }

    /// Blocks.
    pub fn run(self) -> CompletedWrite {
        let outcome = match &self.batches {
            Batches::Produced(joined) => self.tail.write(joined.iter().map(|(batch, _)| batch)),
            Batches::Replicated(batches) => self.tail.write_replicated(batches),
        };
        CompletedWrite { batches: self.batches, outcome }
    }

    /// For a write that has to wait: it no longer keeps the fetch response that it came in.
    pub fn release_response(&mut self) {
        if let Batches::Replicated(batches) = &mut self.batches {
            batches.detach();
        }
    }
}
