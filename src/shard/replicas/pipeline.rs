//! The one driver of every partition's [`AppendQueue`], for leaders, followers, coordinators and imports.
//!
//! The queue says what the next step is, and this file carries it out. Normally that is one write to the page
//! cache, inside the message that brought the batch. When a step has to be waited for (a codec, a new segment,
//! a disk that may block), a task takes over, and goes on until the queue is empty.

use std::mem;
use std::rc::Rc;

use futures_lite::future;
use smallvec::smallvec;

use super::callback::ProduceCallback;
use super::changes::{Changes, PartitionChange};
use super::hosted::{HostedPartition, LogState, PartitionRef};
use super::{LogEvent, ReplicaManager};
use crate::coordinator::ProducerIdAndEpoch;
use crate::metadata::is_internal;
use crate::partition::producers::AppendOrigin;
use crate::partition::{
    AppendConditions, AppendFailure, AppendStep, CompletedWrite, FinishedAppend, QueueEntry, Replica,
    StartOffsetChange, Waiters,
};
use crate::runtime::{LocalFuture, Work};
use crate::shard::core::{Answer, Responder, Stopped};
use crate::shard::health::DiskCall;
use crate::wire::ErrorCode;
use crate::wire::batch::{Batch, Rejection};

/// Who waits on a queue in a running broker.
pub(super) struct ShardWaiters;

impl Waiters for ShardWaiters {
    type Writer = ProduceCallback;
    type Validation = LocalFuture<Result<Batch, Rejection>>;
    type Fetcher = Responder<Result<(), ErrorCode>>;
    type Barrier = AppendBarrier;
}

/// What is to happen once all earlier entries are done, and before any later one.
pub(super) enum AppendBarrier {
    AssumeRole,
    Notify(Responder<()>),
    Hold(Responder<WriteGuard>),
}

/// While this lives, no write of its partition is under way and none begins.
pub struct WriteGuard {
    partition: PartitionRef,
    _release_on_drop: Responder<()>,
}

impl WriteGuard {
    /// Takes the replica out of service, for work on its files. The partition counts as opening, so requests
    /// go on waiting until [`ReplicaManager::transition`] gives it another state.
    pub fn close_log(self) -> Option<Box<Replica>> {
        let state = &mut self.partition.borrow_mut().state;
        state.replica().ok()?;
        match mem::replace(state, LogState::Opening) {
            LogState::Online(replica) => Some(replica),
            _ => None,
        }
    }
}

/// How far [`ReplicaManager::advance`] got.
enum Advance {
    /// The queue is empty, or the log is opening.
    Idle,
    Finished,
    Blocked(PendingStep),
}

/// A step that has to be waited for.
enum PendingStep {
    Validate(<ShardWaiters as Waiters>::Validation, AppendOrigin, ProduceCallback),
    Write(Answer<CompletedWrite>),
    Roll { base: Option<i64> },
    Barrier(AppendBarrier),
}

impl ReplicaManager {
    /// Resolves when all that is queued now has been written or rejected.
    pub async fn await_writes(self: &Rc<Self>, partition: &PartitionRef) -> Result<(), ErrorCode> {
        let (reply, reached) = Responder::new();
        self.submit_one(partition, QueueEntry::Barrier(AppendBarrier::Notify(reply)));
        reached.await.map_err(|Stopped| ErrorCode::NotLeaderOrFollower)
    }

    /// Waits for all that is queued now, and holds back whatever comes later until the guard is dropped.
    pub async fn hold(self: &Rc<Self>, partition: &PartitionRef) -> Result<WriteGuard, ErrorCode> {
        let (reply, guard) = Responder::new();
        self.submit_one(partition, QueueEntry::Barrier(AppendBarrier::Hold(reply)));
        guard.await.map_err(|Stopped| ErrorCode::NotLeaderOrFollower)
    }

    /// Starts a new segment after the batches that are queued now.
    pub fn request_roll(self: &Rc<Self>, partition: &PartitionRef) {
        self.submit_one(partition, QueueEntry::Roll);
    }

    /// Fails the producers that wait for a disk which has stalled, or for a log that a stuck core has yet to hand
    /// over: their requests hold memory, and hold up their connections' replies for other disks. A batch that the
    /// disk has in hand may yet be written, which the error allows for.
    pub fn fail_stalled_writes(&self, partition: &PartitionRef) {
        let hosted = &mut *partition.borrow_mut();
        let is_stranded = hosted.arriving_from().is_some_and(|from| self.health.is_stuck(from));
        if is_stranded || hosted.dirs_in_use().any(|dir| self.health.takes_no_writes(dir)) {
            let leads = hosted.leader == self.core.config.node_id;
            let code = if leads { ErrorCode::KafkaStorageError } else { ErrorCode::NotLeaderOrFollower };
            hosted.appends.take_writers().into_iter().for_each(|callback| callback.fail(code));
        }
    }

    pub(super) fn submit_one(self: &Rc<Self>, partition: &PartitionRef, entry: QueueEntry<ShardWaiters>) {
        let mut changes = Changes::new();
        self.submit(partition, entry, self.core.runtime.unix_ms(), &mut changes);
        self.after_changes(&mut changes);
    }

    /// Queues `entry`, and carries it out at once if nothing is in its way. The caller passes `changes` to
    /// [`Self::after_changes`], once it has those of its other partitions.
    pub(super) fn submit(
        self: &Rc<Self>,
        partition: &PartitionRef,
        entry: QueueEntry<ShardWaiters>,
        now_ms: i64,
        changes: &mut Changes,
    ) {
        let mut hosted = partition.borrow_mut();
        debug_assert!(
            self.core.owner(hosted.id) == Some(self.core.id)
                || hosted.transit.is_some()
                || matches!(hosted.state, LogState::Removed),
            "only a partition's owner appends to it"
        );
        let is_opening = matches!(hosted.state, LogState::Opening);
        if hosted.appends.is_busy() || is_opening {
            debug_assert!(hosted.appends.has_driver() || is_opening, "a queue with entries has a driver");
            hosted.appends.push_back(entry);
            drop(hosted);
            self.fail_stalled_writes(partition);
        } else {
            hosted.appends.push_front(entry);
            drop(hosted);
            if let Advance::Blocked(step) = self.advance(partition, now_ms, changes) {
                self.start_driver(partition, Some(step));
                self.fail_stalled_writes(partition);
            }
        }
    }

    /// For a queue's driver that cannot wait. It takes one step, and leaves any others to a task.
    pub(super) fn drive_once(self: &Rc<Self>, partition: &PartitionRef, now_ms: i64, changes: &mut Changes) {
        let step = match self.advance(partition, now_ms, changes) {
            Advance::Blocked(step) => Some(step),
            Advance::Finished if !partition.borrow().appends.is_empty() => None,
            Advance::Finished | Advance::Idle => return partition.borrow_mut().appends.detach_driver(),
        };
        self.core.spawn(self.clone().drive(partition.clone(), step));
        self.fail_stalled_writes(partition);
    }

    /// Goes on with what was queued while the log was opening.
    pub(super) fn resume_queue(self: &Rc<Self>, partition: &PartitionRef) {
        let hosted = partition.borrow();
        let needs_driver = !hosted.appends.is_empty() && !hosted.appends.has_driver();
        drop(hosted);
        if needs_driver {
            self.start_driver(partition, None);
        }
    }

    fn start_driver(self: &Rc<Self>, partition: &PartitionRef, first: Option<PendingStep>) {
        partition.borrow_mut().appends.attach_driver();
        self.core.spawn(self.clone().drive(partition.clone(), first));
    }

    async fn drive(self: Rc<Self>, partition: PartitionRef, first: Option<PendingStep>) {
        let runtime = &self.core.runtime;
        let mut next = first.map(Advance::Blocked);
        loop {
            let mut changes = Changes::new();
            match next.take().unwrap_or_else(|| self.advance(&partition, runtime.unix_ms(), &mut changes)) {
                Advance::Idle => break,
                Advance::Finished => {}
                Advance::Blocked(step) => self.await_step(&partition, step, &mut changes).await,
            }
            self.after_changes(&mut changes);
            if !partition.borrow().appends.is_empty() {
                runtime.yield_if_needed().await;
            }
        }
        partition.borrow_mut().appends.detach_driver();
    }

    /// Takes steps until an entry is finished, or a step has to be waited for.
    fn advance(self: &Rc<Self>, partition: &PartitionRef, now_ms: i64, changes: &mut Changes) -> Advance {
        let mut hosted = partition.borrow_mut();
        if matches!(hosted.state, LogState::Opening) {
            return Advance::Idle;
        }
        let conditions = self.conditions(&hosted, now_ms);
        let HostedPartition { appends, state, dir, .. } = &mut *hosted;
        let outcome = loop {
            match appends.next(state.replica(), &conditions) {
                None => return Advance::Idle,
                Some(AppendStep::Write(write)) => {
                    let dir = dir.as_ref().expect("an open log has a directory");
                    match self.disk_writer.write(dir, write, now_ms) {
                        Ok(written) => match appends.written(state.replica(), written, &conditions) {
                            finished if finished.is_empty() => continue,
                            finished => break Ok(finished),
                        },
                        Err(written) => break Err(PendingStep::Write(written)),
                    }
                }
                Some(AppendStep::Verify { producer_id, producer_epoch, verification }) => {
                    let producer = ProducerIdAndEpoch { id: producer_id, epoch: producer_epoch };
                    self.core.spawn(self.clone().verify_and_resume(
                        partition.downgrade(),
                        producer,
                        verification,
                    ));
                }
                Some(AppendStep::Finish(finished)) => break Ok(smallvec![finished]),
                Some(AppendStep::Roll { base }) => break Err(PendingStep::Roll { base }),
                Some(AppendStep::Barrier(barrier)) => break Err(PendingStep::Barrier(barrier)),
                Some(AppendStep::Validate(validation, origin, callback)) => {
                    break Err(PendingStep::Validate(validation, origin, callback));
                }
            }
        };
        match outcome {
            Ok(finished) => {
                drop(hosted);
                finished.into_iter().for_each(|finished| changes.push(self.finish(partition, finished)));
                Advance::Finished
            }
            Err(step) => {
                appends.release_response();
                Advance::Blocked(step)
            }
        }
    }

    async fn await_step(self: &Rc<Self>, partition: &PartitionRef, step: PendingStep, changes: &mut Changes) {
        let finished = match step {
            PendingStep::Validate(validation, origin, callback) => {
                match validation.await {
                    Ok(batch) => partition
                        .borrow_mut()
                        .appends
                        .push_front(QueueEntry::produced(batch, origin, callback)),
                    Err(rejection) => callback.complete(Err(rejection)),
                }
                return;
            }
            PendingStep::Write(written) => {
                // The disk's task is dropped only with the whole core.
                let Ok(written) = written.await else { return future::pending().await };
                let mut hosted = partition.borrow_mut();
                let conditions = self.conditions(&hosted, self.core.runtime.unix_ms());
                let HostedPartition { appends, state, .. } = &mut *hosted;
                appends.written(state.replica(), written, &conditions)
            }
            PendingStep::Roll { base } => {
                let Err(code) = self.roll(partition, base).await else { return };
                let HostedPartition { appends, state, .. } = &mut *partition.borrow_mut();
                appends.roll_failed(state.replica().ok(), code).into_iter().collect()
            }
            PendingStep::Barrier(barrier) => {
                return changes.extend(self.pass_barrier(partition, barrier).await);
            }
        };
        changes.extend(finished.into_iter().map(|finished| self.finish(partition, finished)));
    }

    async fn pass_barrier(
        &self,
        partition: &PartitionRef,
        barrier: AppendBarrier,
    ) -> Option<PartitionChange> {
        match barrier {
            AppendBarrier::AssumeRole => {
                self.assume_role(partition);
                return Some(PartitionChange::of(partition.clone()));
            }
            AppendBarrier::Notify(reply) => reply.send(()),
            AppendBarrier::Hold(reply) => {
                let (release, released) = Responder::new();
                reply.send(WriteGuard { partition: partition.clone(), _release_on_drop: release });
                released.await.unwrap_or(());
            }
        }
        None
    }

    /// The new segment starts at `base`, or else at the end of the log.
    async fn roll(&self, partition: &PartitionRef, base: Option<i64>) -> Result<(), ErrorCode> {
        let (dir, roll) = partition.with_replica(|Replica { log, .. }| {
            (log.dir().number(), log.roll_to(base.unwrap_or(log.end_offset().0)))
        })?;
        let Some(roll) = roll else { return Ok(()) };
        let rolling = self.core.runtime.offload(Work::Append(dir), move || roll.run());
        let rolled = self.health.monitor(dir, DiskCall::Write, rolling).await;
        let outcome = partition.with_replica(|replica| replica.log.rolled(rolled))?;
        outcome.map_err(|error| self.write_failed(partition, &error))?;
        self.log_events.push((partition.clone(), LogEvent::Rolled));
        Ok(())
    }

    /// Answers for an entry that has failed, or was a follower's. A producer's answer waits in the change.
    pub(super) fn finish(
        &self,
        partition: &PartitionRef,
        finished: FinishedAppend<ShardWaiters>,
    ) -> PartitionChange {
        let code_of = |failure| match failure {
            AppendFailure::Rejected(code) => code,
            AppendFailure::Io(error) => self.write_failed(partition, &error),
        };
        let mut change = PartitionChange::of(partition.clone());
        match finished {
            FinishedAppend::Produced { writer, header, outcome } => {
                match (writer, outcome.map_err(code_of)) {
                    (Some(callback), Ok(info)) => {
                        self.core.count_traffic(partition.id().topic, |traffic| {
                            traffic.bytes_in += header.size() as u64;
                            traffic.records_in += u64::from(header.record_count.unsigned_abs());
                        });
                        callback.record_accepted();
                        change.produced = Some((info, callback));
                        change.has_appended = true;
                    }
                    (Some(callback), Err(code)) => callback.fail(code),
                    (None, outcome) => change.has_appended = outcome.is_ok(),
                }
            }
            FinishedAppend::Replicated { fetcher, outcome, start } => {
                if start == Some(StartOffsetChange::Moved) {
                    self.log_events.push((partition.clone(), LogEvent::StartOffsetMoved));
                }
                // A run that failed may have been written in part.
                change.has_appended = start.is_some();
                fetcher.send(outcome.map_err(code_of));
            }
        }
        change
    }

    fn conditions(&self, hosted: &HostedPartition, now_ms: i64) -> AppendConditions {
        AppendConditions {
            now_ms,
            flush_messages: hosted.config.flush_messages,
            is_internal: is_internal(&hosted.name.topic),
            is_disk_stalled: hosted.dir_number().is_some_and(|dir| self.health.takes_no_writes(dir)),
            is_shutting_down: self.is_shutting_down(),
        }
    }
}
