//! Deletes what has expired: records, by retention or on request (KIP-107), and producers that have gone quiet.

use std::rc::Rc;

use tracing::info;

use super::LogManager;
use crate::log::{RetentionLimits, StartOffset};
use crate::metadata::PartitionId;
use crate::shard::core::{Ask, Handler, ReplyTo, Stopped};
use crate::shard::replicas::{HostedPartition, LogState, PartitionRef};
use crate::wire::ErrorCode;

/// Asks for everything below the high watermark to be deleted.
const HIGH_WATERMARK: i64 = -1;

/// A log's new start offset.
type Deleted = Result<i64, ErrorCode>;

/// One request's deletions for one core: each partition with its new start offset. It is answered once the new
/// start offsets would survive a crash.
pub struct DeleteRecords(Vec<(PartitionId, i64)>);

impl Ask for DeleteRecords {
    type Reply = Vec<Deleted>;
}

impl Handler<DeleteRecords> for LogManager {
    fn handle(self: &Rc<Self>, DeleteRecords(deletions): DeleteRecords, reply: ReplyTo<DeleteRecords>) {
        let manager = self.clone();
        self.core.spawn(async move {
            let mut begun = Vec::with_capacity(deletions.len());
            for (id, offset) in deletions {
                begun.push(
                    manager
                        .replicas
                        .get_opened(id)
                        .await
                        .and_then(|partition| manager.delete_before(partition, offset)),
                );
            }
            let mut answers = Vec::with_capacity(begun.len());
            for saved in begun {
                answers.push(async { saved?.await }.await);
            }
            reply.send(answers);
        });
    }
}

impl LogManager {
    /// Deletes the records before each offset, and answers in order. One that is already an error keeps that error.
    pub async fn delete_records(
        &self,
        requests: impl Iterator<Item = Result<(PartitionId, i64), ErrorCode>>,
    ) -> Result<Vec<Deleted>, Stopped> {
        self.core.ask_owners(&*self.sender, requests.collect(), DeleteRecords).await
    }

    /// Moves the start now. The future waits for the checkpoint.
    fn delete_before(
        self: &Rc<Self>,
        partition: PartitionRef,
        offset: i64,
    ) -> Result<impl Future<Output = Deleted> + use<>, ErrorCode> {
        let start = advance_start(&mut partition.borrow_mut(), offset)?;
        self.replicas.after_change(&partition);
        self.roll_and_flush_if_due(&partition);
        let round = self.dir_of(&partition).map(|dir| self.next_round(dir));
        Ok(async move {
            let is_saved =
                || partition.borrow_mut().state.replica().map(|it| it.log.saved_start_offset() >= start);
            if let (false, Some(round)) = (is_saved()?, round) {
                round.await;
            }
            if is_saved()? { Ok(start.0) } else { Err(ErrorCode::KafkaStorageError) }
        })
    }

    pub(super) async fn enforce_retention(self: Rc<Self>) {
        self.core.runtime.sleep(self.core.config.storage.log_initial_task_delay).await;
        loop {
            self.core
                .for_each(self.replicas.all(), |partition| {
                    if expire(&mut partition.borrow_mut(), self.cluster.clock.unix_ms()) {
                        self.replicas.after_change(&partition);
                    }
                    // Also for segments that a compaction held on to, and for a roll that failed.
                    self.roll_and_flush_if_due(&partition);
                })
                .await;
            self.core.runtime.sleep(self.core.config.storage.log_retention_check_interval).await;
        }
    }

    pub(super) async fn expire_producers(self: Rc<Self>) {
        loop {
            self.core.runtime.sleep(self.core.config.topics.producer_id_expiration_check_interval).await;
            let expiration_ms = self.core.config.topics.producer_id_expiration_ms;
            let step = |partition: &PartitionRef, from| {
                let now_ms = self.cluster.clock.expiry_time_ms(partition.borrow().leader)?;
                partition.borrow_mut().state.replica().ok()?.producers.expire(from, now_ms, expiration_ms)
            };
            let mut unfinished = Vec::new();
            self.core
                .for_each(self.replicas.all(), |partition| {
                    unfinished.extend(step(&partition, i64::MIN).map(|next| (partition, next)))
                })
                .await;
            while let Some((partition, from)) = unfinished.pop() {
                self.core.runtime.yield_if_needed().await;
                unfinished.extend(step(&partition, from).map(|next| (partition, next)));
            }
        }
    }
}

fn advance_start(hosted: &mut HostedPartition, offset: i64) -> Result<StartOffset, ErrorCode> {
    let replica = hosted.state.leader()?;
    let policy = hosted.config.cleanup_policy;
    if policy.compact && !policy.delete {
        return Err(ErrorCode::PolicyViolation);
    }
    let committed = replica.offsets().high_watermark;
    let offset = if offset == HIGH_WATERMARK { committed } else { offset };
    if !(0..=committed).contains(&offset) {
        return Err(ErrorCode::OffsetOutOfRange);
    }
    replica.log.increment_start_offset(offset);
    Ok(replica.log.start_offset())
}

/// Applies the topic's retention, and says whether that deleted anything.
fn expire(hosted: &mut HostedPartition, now_ms: i64) -> bool {
    let (LogState::Online(replica), true) = (&mut hosted.state, hosted.config.cleanup_policy.delete) else {
        return false;
    };
    // A follower takes on its leader's start, so its own clock has no say.
    let ms = hosted.config.retention_ms.filter(|_| replica.is_leader());
    let retention = RetentionLimits { ms, bytes: hosted.config.retention_bytes };
    let before = replica.log.start_offset();
    replica.log.delete_old_segments(retention, replica.offsets().high_watermark, now_ms);
    let start = replica.log.start_offset();
    if start > before {
        info!(partition = %hosted.name, "retention deleted offsets {} to {}", before.0, start.0 - 1);
    }
    start > before
}
