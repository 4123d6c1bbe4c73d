//! Writes a leader's batches to a follower's log: at once if nothing is in the way, or else in a pause.

use std::rc::Rc;

use crate::log::{AppendError, ReplicatedBatches};
use crate::partition::{FetchPlan, FetchPosition, PartitionOffsets, Replica};
use crate::shard::Shard;
use crate::shard::hosted::{Handle, disk_of};
use crate::wire::ErrorCode;

/// The most that waits for one disk on one core. Beyond that, records are dropped and fetched again.
const MAX_UNWRITTEN: usize = 32 << 20;

/// Why batches cannot be written here and now.
enum Obstacle {
    FullSegment,
    /// The core may not wait for this disk, or the file would have to be opened. These batches fit.
    Wait(ReplicatedBatches),
    Failed(ErrorCode),
}

impl Shard {
    pub(super) fn apply(self: &Rc<Self>, handle: &Handle, from: FetchPosition, mut plan: FetchPlan) {
        let (id, is_busy) = (handle.borrow().id, handle.borrow().writes.is_busy());
        if plan.truncation.is_none() && (plan.batches.is_empty() || !is_busy) {
            match self.copy_inline(handle, &mut plan.batches) {
                Ok(()) => {
                    self.conclude_copy(handle, plan.leader_offsets);
                    return self.refresh(id);
                }
                Err(Obstacle::Failed(_)) => return self.set_back(id),
                Err(Obstacle::FullSegment | Obstacle::Wait(_)) => {}
            }
        }
        let from = with_replica(handle, |replica| replica.fetch_position()).unwrap_or(from);
        let (dir, bytes) = (handle.borrow().dir.unwrap_or(0), plan.batches.len());
        if *self.replication.unwritten.borrow_mut().entry(dir).or_default() >= MAX_UNWRITTEN {
            return self.set_back(id);
        }
        self.replication.unwritten.borrow_mut().entry(dir).and_modify(|total| *total += bytes);
        let plan = FetchPlan { batches: plan.batches.detached(), ..plan };
        let (shard, handle) = (self.clone(), handle.clone());
        self.pause_to_write(id, async move {
            let outcome = shard.clone().carry_out(handle, from, plan).await;
            shard.replication.unwritten.borrow_mut().entry(dir).and_modify(|total| *total -= bytes);
            outcome
        });
    }

    /// Every write is timed, so that a disk holds up a core only once.
    fn copy_inline(&self, handle: &Handle, batches: &mut ReplicatedBatches) -> Result<(), Obstacle> {
        while !batches.is_empty() {
            let (started, now_ms) = (self.runtime.now(), self.runtime.unix_ms());
            let mut hosted = handle.borrow_mut();
            let replica = hosted.state.replica().map_err(Obstacle::Failed)?;
            let outcome = match replica.log.prepare_as_follower(batches, now_ms) {
                Err(AppendError::NeedsRoll) => return Err(Obstacle::FullSegment),
                Err(AppendError::Io(error)) => Err(error),
                Ok(part) if !self.may_write_inline(replica.log.dir()) => return Err(Obstacle::Wait(part)),
                Ok(part) => {
                    let Some(written) = replica.log.tail().try_write_replicated(&part) else {
                        return Err(Obstacle::Wait(part));
                    };
                    replica.log.dir().write_took(self.runtime.now() - started, now_ms);
                    batches.advance(&part);
                    replica.appended_as_follower(&part, written, now_ms)
                }
            };
            drop(hosted);
            outcome.map_err(|error| Obstacle::Failed(self.write_failed(handle, &error)))?;
        }
        Ok(())
    }

    fn conclude_copy(self: &Rc<Self>, handle: &Handle, marks: Option<PartitionOffsets>) {
        let adopt = |replica: &mut Replica| {
            marks.is_some_and(|it| !replica.is_leader() && replica.update_from_leader(it))
        };
        let has_new_start = with_replica(handle, adopt).unwrap_or(false);
        self.changed(handle);
        self.after_append(handle);
        if has_new_start {
            self.tend(handle);
        }
    }

    /// Takes its turn in the queue of writes, so a replica that is elected meanwhile leads only afterwards.
    pub(super) async fn carry_out(
        self: Rc<Self>,
        handle: Handle,
        mut from: FetchPosition,
        plan: FetchPlan,
    ) -> Result<(), ErrorCode> {
        if let Some(cut) = plan.truncation {
            self.hold_writes_at(&handle, from).await?;
            self.cut_log(&handle, cut).await;
            let Some(offset) = plan.batches.first_offset() else { return Ok(()) };
            from = FetchPosition { offset, last_fetched_epoch: -1, ..from };
        }
        self.hold_writes_at(&handle, from).await?;
        let outcome = self.copy_patiently(&handle, plan.batches).await;
        self.resume_writes(&handle);
        self.conclude_copy(&handle, plan.leader_offsets);
        outcome
    }

    /// Holds nothing unless the replica still follows, in the same epoch and at the same offset.
    async fn hold_writes_at(
        self: &Rc<Self>,
        handle: &Handle,
        position: FetchPosition,
    ) -> Result<(), ErrorCode> {
        self.hold_writes(handle).await;
        if with_replica(handle, |replica| replica.is_following_at(position)) == Ok(true)
            && !self.is_stopping()
        {
            return Ok(());
        }
        self.resume_writes(handle);
        Err(ErrorCode::NotLeaderOrFollower)
    }

    async fn copy_patiently(
        self: &Rc<Self>,
        handle: &Handle,
        mut batches: ReplicatedBatches,
    ) -> Result<(), ErrorCode> {
        loop {
            match self.copy_inline(handle, &mut batches) {
                Ok(()) => return Ok(()),
                Err(Obstacle::Failed(code)) => return Err(code),
                Err(Obstacle::FullSegment) => self.roll(handle, batches.first_offset()).await?,
                Err(Obstacle::Wait(part)) => {
                    batches.advance(&part);
                    self.copy_on_helper(handle, part).await?;
                }
            }
        }
    }

    async fn copy_on_helper(
        self: &Rc<Self>,
        handle: &Handle,
        batches: ReplicatedBatches,
    ) -> Result<(), ErrorCode> {
        let (dir, tail) = with_replica(handle, |it| (it.log.dir().clone(), it.log.tail()))?;
        let copy = batches.clone();
        let written = self.append_on_helper(&dir, move || tail.write_replicated(&copy)).await;
        let now_ms = self.runtime.unix_ms();
        let outcome =
            with_replica(handle, |replica| replica.appended_as_follower(&batches, written, now_ms))?;
        outcome.map_err(|error| self.write_failed(handle, &error))
    }

    pub(super) async fn sync_copies(self: Rc<Self>, handle: Handle) -> Result<(), ErrorCode> {
        match with_replica(&handle, |replica| Some(disk_of(replica)).zip(replica.log.sync()))? {
            Some((disk, sync)) => self.run_sync(&handle, disk, sync).await,
            None => Ok(()),
        }
    }

    pub(super) async fn flush_copies(self: Rc<Self>, handle: Handle) -> Result<(), ErrorCode> {
        self.flush_now(&handle).await?;
        let has_failed = with_replica(&handle, |replica| replica.log.has_unflushed_gap())?;
        if has_failed { Err(ErrorCode::KafkaStorageError) } else { Ok(()) }
    }
}

fn with_replica<T>(handle: &Handle, visit: impl FnOnce(&mut Replica) -> T) -> Result<T, ErrorCode> {
    handle.borrow_mut().state.replica().map(visit)
}
