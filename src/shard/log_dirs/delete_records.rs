//! Moves log start offsets on request. Kafka's `ReplicaManager.deleteRecords` (KIP-107).

use std::rc::Rc;

use super::LogManager;
use crate::log::StartOffset;
use crate::metadata::PartitionId;
use crate::shard::core::{Ask, Handler, ReplyTo, Responder, Stopped};
use crate::shard::replicas::{HostedPartition, PartitionRef};
use crate::wire::ErrorCode;

/// Asks for everything below the high watermark to be deleted.
const HIGH_WATERMARK: i64 = -1;

/// A log's new start offset.
type DeletionOutcome = Result<i64, ErrorCode>;

/// One request's deletions for one core: each partition with its new start offset. It is answered once the new
/// start offsets would survive a crash.
pub struct DeleteRecords(Vec<(PartitionId, i64)>);

impl Ask for DeleteRecords {
    type Reply = Vec<DeletionOutcome>;
}

impl Handler<DeleteRecords> for LogManager {
    fn handle(self: &Rc<Self>, DeleteRecords(deletions): DeleteRecords, reply: ReplyTo<DeleteRecords>) {
        let prepare = |(id, offset)| {
            let manager = self.clone();
            self.replicas.with_opened(id, async move |partition| {
                let saved = manager.delete_before(partition, offset)?;
                // In a task, which lets go of the partition without waiting for any other.
                let (reply, outcome) = Responder::new();
                manager.core.spawn(async move { reply.send(saved.await) });
                Ok(outcome)
            })
        };
        let deletions: Vec<_> = deletions.into_iter().map(prepare).collect();
        self.core.spawn(async move {
            // All begin before any is awaited, so that they share a checkpoint.
            let mut begun = Vec::with_capacity(deletions.len());
            for deletion in deletions {
                begun.push(deletion.await);
            }
            let mut outcomes = Vec::with_capacity(begun.len());
            for saved in begun {
                outcomes.push(async { saved?.await.unwrap_or(Err(ErrorCode::NotLeaderOrFollower)) }.await);
            }
            reply.send(outcomes);
        });
    }
}

impl LogManager {
    /// Deletes the records before each offset, and answers in order. A request that is an error stays one.
    pub async fn delete_records(
        &self,
        requests: impl Iterator<Item = Result<(PartitionId, i64), ErrorCode>>,
    ) -> Result<Vec<DeletionOutcome>, Stopped> {
        self.core.ask_owners(&*self.sender, requests.collect(), DeleteRecords).await
    }

    /// Moves the start offset now. The future waits for the checkpoint.
    fn delete_before(
        self: &Rc<Self>,
        partition: PartitionRef,
        offset: i64,
    ) -> Result<impl Future<Output = DeletionOutcome> + use<>, ErrorCode> {
        let start = increment_start_offset(&mut partition.borrow_mut(), offset)?;
        self.replicas.after_change(&partition);
        self.roll_and_flush_if_due(&partition);
        // Even if the partition is leaving, since the answer waits for it.
        if partition.with_replica(|replica| replica.log.saved_start_offset() < start)? {
            self.queue_flush(&partition);
        }
        let round = self.dir_of(&partition).map(|dir| self.next_round(dir));
        Ok(async move {
            let is_saved = || partition.with_replica(|replica| replica.log.saved_start_offset() >= start);
            if !is_saved()?
                && let Some(round) = round
            {
                round.await;
            }
            if is_saved()? { Ok(start.0) } else { Err(ErrorCode::KafkaStorageError) }
        })
    }
}

fn increment_start_offset(hosted: &mut HostedPartition, offset: i64) -> Result<StartOffset, ErrorCode> {
    let replica = hosted.state.leader()?;
    let policy = hosted.config.cleanup_policy;
    if policy.compact && !policy.delete {
        return Err(ErrorCode::PolicyViolation);
    }
    let high_watermark = replica.offsets().high_watermark;
    let offset = if offset == HIGH_WATERMARK { high_watermark } else { offset };
    if !(0..=high_watermark).contains(&offset) {
        return Err(ErrorCode::OffsetOutOfRange);
    }
    replica.log.increment_start_offset(offset);
    Ok(replica.log.start_offset())
}
