//! Carries out what a leader's response calls for: a truncation if any, and then the append.

use std::rc::Rc;

use super::ReplicaFetcherManager;
use crate::partition::{FetchPlan, FetchPosition};
use crate::runtime::LocalFuture;
use crate::shard::core::Answer;
use crate::shard::replicas::PartitionRef;
use crate::wire::ErrorCode;

/// The most that waits for one disk on one core. Beyond that, records are dropped and fetched again.
const MAX_UNWRITTEN: usize = 32 << 20;

impl ReplicaFetcherManager {
    /// If the append has to wait, the follower is paused until it is over. Otherwise it goes on fetching at once.
    pub(super) fn apply_plan(
        self: &Rc<Self>,
        partition: &PartitionRef,
        from: FetchPosition,
        mut plan: FetchPlan,
    ) {
        let id = partition.id();
        let dir = partition.borrow().dir_number().unwrap_or(0);
        let bytes = plan.batches.len();
        if bytes > 0 && self.unwritten.borrow().get(&dir).is_some_and(|&total| total >= MAX_UNWRITTEN) {
            return self.back_off(id);
        }
        let written: LocalFuture<_> = if plan.truncation.is_some() {
            plan.batches.detach();
            Box::pin(self.clone().truncate_and_append(partition.clone(), from, plan))
        } else {
            match self.replicas.append_as_follower(partition, from, plan.batches, plan.leader_offsets).now() {
                Ok(Ok(())) => return self.refresh(id),
                Ok(Err(_)) => return self.back_off(id),
                Err(written) => Box::pin(outcome_of(written)),
            }
        };
        *self.unwritten.borrow_mut().entry(dir).or_default() += bytes;
        let manager = self.clone();
        self.pause_to_write(id, async move {
            let outcome = written.await;
            manager.unwritten.borrow_mut().entry(dir).and_modify(|total| *total -= bytes);
            outcome
        });
    }

    /// Takes its turn among the partition's writes, so a replica that is elected meanwhile leads only afterwards.
    pub(super) async fn truncate_and_append(
        self: Rc<Self>,
        partition: PartitionRef,
        mut from: FetchPosition,
        plan: FetchPlan,
    ) -> Result<(), ErrorCode> {
        if let Some(truncation) = plan.truncation {
            let guard = self.replicas.hold(&partition).await?;
            let is_still_there = partition.with_replica(|replica| replica.is_following_at(from)) == Ok(true);
            // A partition that is leaving is told again on its next core.
            if !is_still_there || partition.borrow().is_leaving() || self.replicas.is_shutting_down() {
                return Err(ErrorCode::NotLeaderOrFollower);
            }
            self.log_dirs.truncate(&partition, guard, truncation).await;
            let Some(offset) = plan.batches.first_offset() else { return Ok(()) };
            from = FetchPosition { offset, last_fetched_epoch: -1, ..from };
        }
        outcome_of(self.replicas.append_as_follower(&partition, from, plan.batches, plan.leader_offsets))
            .await
    }

    pub(super) async fn sync(self: Rc<Self>, partition: PartitionRef) -> Result<(), ErrorCode> {
        self.replicas.sync(&partition).await
    }

    pub(super) async fn flush(self: Rc<Self>, partition: PartitionRef) -> Result<(), ErrorCode> {
        self.log_dirs.flush_now(&partition).await?;
        let has_failed = partition.with_replica(|replica| replica.log.has_unflushed_gap())?;
        if has_failed { Err(ErrorCode::KafkaStorageError) } else { Ok(()) }
    }
}

async fn outcome_of(append: Answer<Result<(), ErrorCode>>) -> Result<(), ErrorCode> {
    append.await.unwrap_or(Err(ErrorCode::NotLeaderOrFollower))
}
