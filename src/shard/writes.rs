//! A partition's writes, in the order that they arrive.
//!
//! A batch is normally written inside the message that brought it. When something has to be waited for,
//! such as a codec, a new segment or a slow disk, later batches queue behind it and one task works through them.

use std::collections::VecDeque;
use std::rc::Rc;

use futures_lite::future::yield_now;

use super::appends::Receipt;
use super::health::Call;
use super::hosted::{Handle, Hosted, State};
use super::{Responder, Shard};
use crate::log::AppendError;
use crate::metadata::{PartitionId, is_internal};
use crate::partition::{Acks, AppendInfo, AppendRejection};
use crate::runtime::{LocalFuture, Work};
use crate::wire::ErrorCode;
use crate::wire::batch::{Batch, Rejection};

/// How many queued steps are taken before the core's other tasks get a turn.
const STEPS_PER_TURN: usize = 32;

/// What a partition has been asked to write, and has not written yet.
pub(super) struct Writes {
    queue: VecDeque<Step>,
    /// Whether a task has the queue in hand. While the log is opening, the opener has.
    is_busy: bool,
    /// Of the batch that a helper thread is writing or making room for, until the disk is given up on.
    awaiting_disk: Option<Receipt>,
}

enum Step {
    Check(LocalFuture<Result<Batch, Rejection>>, Receipt),
    Append(Box<Batch>, Receipt),
    Roll,
    AssumeRole,
    Announce(Responder<()>),
    /// Gives the queue to whoever is told, until they call `resume_writes`.
    HandOver(Responder<()>),
}

/// Why a batch cannot be written here and now.
enum Obstacle {
    FullSegment,
    /// The core may not wait for this disk.
    Disk,
    /// Its descriptor has been closed, and opening it would wait for the disk.
    ClosedFile,
}

impl Writes {
    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    pub fn until_opened() -> Self {
        Self { queue: VecDeque::new(), is_busy: true, awaiting_disk: None }
    }
}

impl Shard {
    /// A partition of this core, once its log has been opened or has failed to be.
    pub(super) async fn opened(self: &Rc<Self>, partition: PartitionId) -> Result<Handle, ErrorCode> {
        let handle = self.hosted(partition)?;
        if matches!(handle.borrow().state, State::Opening) {
            self.await_writes(&handle).await?;
        }
        Ok(handle)
    }

    /// Resolves when all that is queued has been written or refused.
    pub(super) async fn await_writes(self: &Rc<Self>, handle: &Handle) -> Result<(), ErrorCode> {
        let (reply, announced) = Responder::new();
        self.enqueue(handle, Step::Announce(reply));
        announced.await.map_err(|_| ErrorCode::NotLeaderOrFollower)
    }

    /// Starts a new segment after the batches that are already queued.
    pub(super) fn request_roll(self: &Rc<Self>, handle: &Handle) {
        self.enqueue(handle, Step::Roll);
    }

    /// Takes up the role that the image gives, after the writes that are already queued.
    pub(super) fn request_role(self: &Rc<Self>, handle: &Handle) {
        self.enqueue(handle, Step::AssumeRole);
    }

    /// Waits for the batches that are already queued, and holds later ones until `resume_writes`.
    pub(super) async fn hold_writes(self: &Rc<Self>, handle: &Handle) {
        let (reply, handed_over) = Responder::new();
        self.enqueue(handle, Step::HandOver(reply));
        handed_over.await.unwrap_or(());
    }

    /// Whoever has held the queue gives it back.
    pub(super) fn resume_writes(self: &Rc<Self>, handle: &Handle) {
        let writes = &mut handle.borrow_mut().writes;
        writes.is_busy = !writes.queue.is_empty();
        if writes.is_busy {
            self.spawn(self.clone().work_through_queue(handle.clone()));
        }
    }

    /// Keeps a place in the order for a batch that is still being checked.
    pub(super) fn append_when_checked(
        self: &Rc<Self>,
        handle: &Handle,
        checked: LocalFuture<Result<Batch, Rejection>>,
        receipt: Receipt,
    ) {
        self.enqueue(handle, Step::Check(checked, receipt));
    }

    pub(super) fn append_in_turn(
        self: &Rc<Self>,
        handle: &Handle,
        batch: Batch,
        receipt: Receipt,
        now_ms: i64,
    ) {
        if handle.borrow().writes.is_busy {
            return self.enqueue(handle, Step::Append(Box::new(batch), receipt));
        }
        let Some((mut batch, receipt)) = self.wait_behind_others(handle, batch, receipt) else { return };
        match self.write_inline(handle, &mut batch, &receipt, now_ms) {
            Ok(outcome) => self.conclude(handle, outcome, batch, receipt),
            Err(_) => self.enqueue(handle, Step::Append(Box::new(batch), receipt)),
        }
    }

    /// Every write is timed, so that a disk holds up a core only once.
    fn write_inline(
        &self,
        handle: &Handle,
        batch: &mut Batch,
        receipt: &Receipt,
        now_ms: i64,
    ) -> Result<Result<AppendInfo, AppendRejection>, Obstacle> {
        let Hosted { state, config, name, .. } = &mut *handle.borrow_mut();
        let replica = match state.replica() {
            Ok(replica) => replica,
            Err(code) => return Ok(Err(AppendRejection::Rejected(code))),
        };
        let (acks, may_use_reserve) = (receipt.acks(), is_internal(&name.topic) || batch.header.is_control());
        match replica
            .prepare_append(batch, receipt.origin, receipt.earlier(), acks, config.flush_messages, now_ms)
            .transpose()
        {
            Some(Err(AppendRejection::Log(AppendError::NeedsRoll))) => Err(Obstacle::FullSegment),
            Some(outcome) => Ok(outcome),
            // Coordinators may write out of the reserve, because reads need groups, and the markers that end transactions.
            None if replica.log.dir().is_full() && !may_use_reserve => {
                Ok(Err(AppendRejection::Rejected(ErrorCode::KafkaStorageError)))
            }
            None if !self.may_write_inline(replica.log.dir()) => {
                match self.takes_no_writes(replica.log.dir().number()) {
                    true => Ok(Err(AppendRejection::Rejected(ErrorCode::KafkaStorageError))),
                    false => Err(Obstacle::Disk),
                }
            }
            None => {
                let started = self.runtime.now();
                let written = replica.log.tail().try_write(batch).ok_or(Obstacle::ClosedFile)?;
                replica.log.dir().write_took(self.runtime.now() - started, now_ms);
                Ok(replica.appended_as_leader(batch, written, acks, config.flush_messages, now_ms))
            }
        }
    }

    /// For a batch that has just been admitted.
    async fn write_on_helper(
        self: &Rc<Self>,
        handle: &Handle,
        batch: &Batch,
        acks: Acks,
    ) -> Result<AppendInfo, AppendRejection> {
        let place = handle.borrow_mut().state.replica().map(|it| (it.log.dir().clone(), it.log.tail()));
        let ((dir, tail), copy) = (place.map_err(AppendRejection::Rejected)?, batch.clone());
        let written = self.append_on_helper(&dir, move || tail.write(&copy)).await;
        let now_ms = self.runtime.unix_ms();
        let Hosted { state, config, .. } = &mut *handle.borrow_mut();
        state.replica().map_err(AppendRejection::Rejected)?.appended_as_leader(
            batch,
            written,
            acks,
            config.flush_messages,
            now_ms,
        )
    }

    /// Answers for a batch, now or when it has committed.
    fn conclude(
        self: &Rc<Self>,
        handle: &Handle,
        outcome: Result<AppendInfo, AppendRejection>,
        batch: Batch,
        receipt: Receipt,
    ) {
        let appended = match outcome {
            Ok(appended) => appended,
            Err(AppendRejection::Rejected(code)) => return receipt.settle(Err(code.into())),
            Err(AppendRejection::Unverified) => return self.enrol_and_append(handle, batch, receipt),
            Err(AppendRejection::Log(error)) => {
                return receipt.settle(Err(self.write_failed(handle, &error.into()).into()));
            }
        };
        self.count_traffic(handle.borrow().id.topic, |traffic| {
            traffic.bytes_in += batch.header.size() as u64;
            traffic.records_in += u64::from(batch.header.record_count.unsigned_abs());
        });
        receipt.note_accepted();
        self.await_commit(handle, appended, receipt);
        self.supervise(handle);
        self.after_append(handle);
    }

    fn enqueue(self: &Rc<Self>, handle: &Handle, step: Step) {
        handle.borrow_mut().writes.queue.push_back(step);
        if !std::mem::replace(&mut handle.borrow_mut().writes.is_busy, true) {
            self.spawn(self.clone().work_through_queue(handle.clone()));
        }
        self.refuse_writes_if_stalled(handle);
    }

    /// The batch that the disk has in hand may yet be written, which the error allows for.
    pub(super) fn refuse_writes_if_stalled(&self, handle: &Handle) {
        let mut hosted = handle.borrow_mut();
        if !hosted.dirs_in_use().any(|dir| self.takes_no_writes(dir)) {
            return;
        }
        let leads = hosted.leader == self.config.node_id;
        let code = if leads { ErrorCode::KafkaStorageError } else { ErrorCode::NotLeaderOrFollower };
        let Writes { queue, awaiting_disk, .. } = &mut hosted.writes;
        awaiting_disk.take().into_iter().for_each(|receipt| receipt.settle(Err(code.into())));
        for step in std::mem::take(queue) {
            match step {
                Step::Check(_, receipt) | Step::Append(_, receipt) => receipt.settle(Err(code.into())),
                other => queue.push_back(other),
            }
        }
    }

    async fn work_through_queue(self: Rc<Self>, handle: Handle) {
        for taken in 1.. {
            let Some(step) = handle.borrow_mut().writes.queue.pop_front() else { break };
            match step {
                Step::Check(checked, receipt) => match checked.await {
                    Ok(batch) => self.write_patiently(&handle, batch, receipt).await,
                    Err(rejection) => receipt.settle(Err(rejection)),
                },
                Step::Append(batch, receipt) => self.write_patiently(&handle, *batch, receipt).await,
                Step::Roll => drop(self.roll(&handle, None).await),
                Step::AssumeRole => {
                    self.assume_role(&handle);
                    self.changed(&handle);
                }
                Step::Announce(reply) => reply.send(()),
                Step::HandOver(reply) => return reply.send(()),
            }
            if taken % STEPS_PER_TURN == 0 {
                yield_now().await;
            }
        }
        let writes = &mut handle.borrow_mut().writes;
        (writes.queue, writes.is_busy) = (VecDeque::new(), false);
    }

    /// For whoever has the queue.
    pub(super) async fn write_patiently(self: &Rc<Self>, handle: &Handle, batch: Batch, receipt: Receipt) {
        let Some((mut batch, mut receipt)) = self.wait_behind_others(handle, batch, receipt) else { return };
        let outcome = loop {
            let obstacle = match self.write_inline(handle, &mut batch, &receipt, self.runtime.unix_ms()) {
                Ok(outcome) => break outcome,
                Err(obstacle) => obstacle,
            };
            let acks = receipt.acks();
            handle.borrow_mut().writes.awaiting_disk = Some(receipt);
            let outcome = match obstacle {
                Obstacle::Disk | Obstacle::ClosedFile => {
                    Some(self.write_on_helper(handle, &batch, acks).await)
                }
                Obstacle::FullSegment => {
                    self.roll(handle, None).await.err().map(AppendRejection::Rejected).map(Err)
                }
            };
            let Some(unanswered) = handle.borrow_mut().writes.awaiting_disk.take() else {
                if let Some(Err(AppendRejection::Log(error))) = outcome {
                    self.write_failed(handle, &error.into());
                }
                return self.changed(handle);
            };
            receipt = unanswered;
            if let Some(outcome) = outcome {
                break outcome;
            }
        };
        // Watchers hear first, so that a producer which has its answer can read its record.
        self.report([handle]);
        self.conclude(handle, outcome, batch, receipt);
    }

    /// Only the task that has the queue may roll, so no append meets a roll in progress.
    /// The new segment starts at `base`, or else at the end of the log.
    pub(super) async fn roll(self: &Rc<Self>, handle: &Handle, base: Option<i64>) -> Result<(), ErrorCode> {
        let job = handle.borrow_mut().state.replica().map(|replica| {
            Some(replica.log.dir().number())
                .zip(replica.log.roll_to(base.unwrap_or(replica.log.end_offset().0)))
        })?;
        let Some((dir, roll)) = job else { return Ok(()) };
        let rolled =
            self.watched(dir, Call::Write, self.runtime.offload(Work::Append(dir), move || roll.run())).await;
        let outcome = handle.borrow_mut().state.replica()?.log.rolled(rolled);
        outcome.map_err(|error| self.write_failed(handle, &error))?;
        self.flush_soon(handle);
        Ok(())
    }
}
