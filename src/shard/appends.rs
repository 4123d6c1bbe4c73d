//! Appends on the owning core, in the order that they arrive.
//!
//! A batch is normally checked and written inside the message that brought it. When something has to be
//! waited for, such as a codec or a new segment, later batches queue behind it and one task works through them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;
use futures_lite::future::yield_now;
use smallvec::SmallVec;

use super::hosted::{Handle, Hosted, State, disk_of};
use super::{Ask, Responder, Shard};
use crate::log::AppendError;
use crate::metadata::PartitionId;
use crate::partition::{Appended, NotAppended};
use crate::runtime::{LocalFuture, Work};
use crate::wire::ErrorCode;
use crate::wire::batch::{Batch, Rejection, Rules, validate};

/// Larger batches are checked on a helper thread even if they are not compressed.
const MAX_INLINE_CHECK: usize = 2 << 20;
/// How many queued steps are taken before the core's other tasks get a turn.
const STEPS_PER_TURN: usize = 32;

pub type Outcome = Result<Appended, Rejection>;
/// The positions of a topic in a response, and of a partition in that topic.
pub type Place = (usize, usize);

/// One produce request's batches for one core.
pub struct Append {
    pub batches: Vec<Produced>,
    pub version: i16,
    pub needs_all_replicas: bool,
}

pub struct Produced {
    pub place: Place,
    pub partition: PartitionId,
    pub records: Bytes,
}

impl Ask for Append {
    type Reply = SmallVec<[(Place, Outcome); 1]>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let outcomes = Rc::new(RefCell::new(Outcomes { list: SmallVec::new(), reply: Some(reply) }));
        let now_ms = shard.runtime.unix_ms();
        let mut touched = SmallVec::<[Handle; 4]>::new();
        for Produced { place, partition, records } in self.batches {
            let receipt = Receipt { place, outcomes: outcomes.clone() };
            let handle = match shard.hosted(partition) {
                Ok(handle) => handle,
                Err(code) => {
                    receipt.settle(Err(code.into()));
                    continue;
                }
            };
            if self.needs_all_replicas && !shard.has_enough_replicas(&handle.borrow()) {
                receipt.settle(Err(ErrorCode::NotEnoughReplicas.into()));
                continue;
            }
            let rules = Rules::new(&handle.borrow().config, self.version);
            shard.check_and_append(&handle, records, rules, receipt, now_ms);
            touched.push(handle);
        }
        shard.report(&touched);
    }
}

/// Answers its message when the last receipt lets go of it.
struct Outcomes {
    list: <Append as Ask>::Reply,
    reply: Option<Responder<<Append as Ask>::Reply>>,
}

impl Drop for Outcomes {
    fn drop(&mut self) {
        if let Some(reply) = self.reply.take() {
            reply.send(std::mem::take(&mut self.list));
        }
    }
}

struct Receipt {
    place: Place,
    outcomes: Rc<RefCell<Outcomes>>,
}

impl Receipt {
    fn settle(self, outcome: Outcome) {
        self.outcomes.borrow_mut().list.push((self.place, outcome));
    }
}

/// What a partition has been asked to write, and has not answered yet.
pub(super) struct Writes {
    queue: VecDeque<Step>,
    /// Whether a task has the queue in hand. While the log is opening, the opener has.
    is_busy: bool,
    uncommitted: VecDeque<(Appended, Receipt)>,
    is_syncing: bool,
}

enum Step {
    Check(LocalFuture<Result<Batch, Rejection>>, Receipt),
    Append(Box<Batch>, Receipt),
    Roll,
    Announce(Responder<()>),
}

impl Writes {
    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    pub fn until_opened() -> Self {
        Self { queue: VecDeque::new(), is_busy: true, uncommitted: VecDeque::new(), is_syncing: false }
    }
}

impl Hosted {
    /// Answers for what has been committed.
    pub(super) fn answer_commits(&mut self) {
        let uncommitted = &mut self.writes.uncommitted;
        match self.state.replica() {
            Ok(replica) => {
                while let Some((appended, receipt)) =
                    uncommitted.pop_front_if(|(it, _)| replica.is_committed(it))
                {
                    receipt.settle(Ok(appended));
                }
            }
            // These are in the log, and may or may not last. Clients retry after either code.
            Err(code) => uncommitted.drain(..).for_each(|(_, receipt)| receipt.settle(Err(code.into()))),
        }
    }
}

impl Shard {
    /// Appends a coordinator's batch to a partition of this core. It takes its place in the order now,
    /// and the future resolves when it has committed.
    pub fn append(
        self: &Rc<Self>,
        partition: PartitionId,
        batch: Batch,
    ) -> impl Future<Output = Result<Appended, ErrorCode>> + use<> {
        let (reply, outcomes) = Responder::new();
        let receipt = Receipt {
            place: (0, 0),
            outcomes: Rc::new(RefCell::new(Outcomes { list: SmallVec::new(), reply: Some(reply) })),
        };
        match self.hosted(partition) {
            Ok(handle) => {
                self.append_in_turn(&handle, batch, receipt, self.runtime.unix_ms());
                self.report([&handle]);
            }
            Err(code) => receipt.settle(Err(code.into())),
        }
        async move {
            let outcome = outcomes.await.ok().and_then(|mut outcomes| outcomes.pop());
            outcome.ok_or(ErrorCode::NotLeaderOrFollower)?.1.map_err(|rejection| rejection.code)
        }
    }

    /// A partition of this core, once its log has been opened or has failed to be.
    pub(super) async fn opened(self: &Rc<Self>, partition: PartitionId) -> Result<Handle, ErrorCode> {
        let handle = self.hosted(partition)?;
        if matches!(handle.borrow().state, State::Opening) {
            let (reply, announced) = Responder::new();
            self.enqueue(&handle, Step::Announce(reply));
            announced.await.map_err(|_| ErrorCode::NotLeaderOrFollower)?;
        }
        Ok(handle)
    }

    /// Starts a new segment after the batches that are already queued.
    pub(super) fn request_roll(self: &Rc<Self>, handle: &Handle) {
        self.enqueue(handle, Step::Roll);
    }

    /// As in Kafka, the minimum counts for no more than the replicas that there are.
    fn has_enough_replicas(&self, hosted: &Hosted) -> bool {
        let minimum = hosted.config.min_insync_replicas;
        minimum <= 1
            || self
                .image
                .borrow()
                .partition(hosted.id)
                .is_some_and(|it| it.isr.len() >= minimum.min(it.replicas.len()))
    }

    fn check_and_append(
        self: &Rc<Self>,
        handle: &Handle,
        records: Bytes,
        rules: Rules,
        receipt: Receipt,
        now_ms: i64,
    ) {
        if rules.runs_codec(&records) || records.len() > MAX_INLINE_CHECK {
            let checked = self.runtime.offload(Work::Compute, move || validate(&records, &rules, now_ms));
            return self.enqueue(handle, Step::Check(Box::pin(checked), receipt));
        }
        match validate(&records, &rules, now_ms) {
            Ok(batch) => self.append_in_turn(handle, batch, receipt, now_ms),
            Err(rejection) => receipt.settle(Err(rejection)),
        }
    }

    fn append_in_turn(self: &Rc<Self>, handle: &Handle, mut batch: Batch, receipt: Receipt, now_ms: i64) {
        let is_busy = handle.borrow().writes.is_busy;
        let written = if is_busy { Err(receipt) } else { self.write(handle, &mut batch, receipt, now_ms) };
        if let Err(receipt) = written {
            self.enqueue(handle, Step::Append(Box::new(batch), receipt));
        }
    }

    /// Gives the receipt back if the log needs a new segment first.
    fn write(
        self: &Rc<Self>,
        handle: &Handle,
        batch: &mut Batch,
        receipt: Receipt,
        now_ms: i64,
    ) -> Result<(), Receipt> {
        let mut guard = handle.borrow_mut();
        let Hosted { state, config, writes, .. } = &mut *guard;
        let appended = state.replica().map_err(NotAppended::Refused).and_then(|replica| {
            let appended = replica.append(batch, config.flush_messages, now_ms)?;
            Ok((appended, replica.is_committed(&appended)))
        });
        match appended {
            Ok((appended, true)) => receipt.settle(Ok(appended)),
            Ok((appended, false)) => {
                writes.uncommitted.push_back((appended, receipt));
                if !std::mem::replace(&mut writes.is_syncing, true) {
                    self.spawn(self.clone().sync_for_commits(handle.clone()));
                }
            }
            Err(NotAppended::Log(AppendError::NeedsRoll)) => return Err(receipt),
            Err(NotAppended::Refused(code)) => receipt.settle(Err(code.into())),
            Err(NotAppended::Log(AppendError::Io(error))) => {
                drop(guard);
                receipt.settle(Err(self.storage_failed(handle, &error).into()));
                return Ok(());
            }
        }
        drop(guard);
        self.after_append(handle);
        Ok(())
    }

    fn enqueue(self: &Rc<Self>, handle: &Handle, step: Step) {
        let writes = &mut handle.borrow_mut().writes;
        writes.queue.push_back(step);
        if !std::mem::replace(&mut writes.is_busy, true) {
            self.spawn(self.clone().work_through_queue(handle.clone()));
        }
    }

    /// The opener hands the queue over.
    pub(super) fn resume_writes(self: &Rc<Self>, handle: &Handle) {
        let writes = &mut handle.borrow_mut().writes;
        writes.is_busy = !writes.queue.is_empty();
        if writes.is_busy {
            self.spawn(self.clone().work_through_queue(handle.clone()));
        }
    }

    async fn work_through_queue(self: Rc<Self>, handle: Handle) {
        for taken in 1.. {
            let Some(step) = handle.borrow_mut().writes.queue.pop_front() else { break };
            match step {
                Step::Check(checked, receipt) => match checked.await {
                    Ok(batch) => self.write_after_roll(&handle, batch, receipt).await,
                    Err(rejection) => receipt.settle(Err(rejection)),
                },
                Step::Append(batch, receipt) => self.write_after_roll(&handle, *batch, receipt).await,
                Step::Roll => drop(self.roll(&handle).await),
                Step::Announce(reply) => reply.send(()),
            }
            if taken % STEPS_PER_TURN == 0 {
                yield_now().await;
            }
        }
        let writes = &mut handle.borrow_mut().writes;
        (writes.queue, writes.is_busy) = (VecDeque::new(), false);
    }

    async fn write_after_roll(self: &Rc<Self>, handle: &Handle, mut batch: Batch, mut receipt: Receipt) {
        // Watchers hear first, so that a producer which has its answer can read its record.
        let _held_until_reported = receipt.outcomes.clone();
        while let Err(unsettled) = self.write(handle, &mut batch, receipt, self.runtime.unix_ms()) {
            receipt = unsettled;
            if let Err(code) = self.roll(handle).await {
                return receipt.settle(Err(code.into()));
            }
        }
        self.report([handle]);
    }

    /// Only the task that has the queue may roll, so no append meets a roll in progress.
    async fn roll(self: &Rc<Self>, handle: &Handle) -> Result<(), ErrorCode> {
        let job = handle
            .borrow_mut()
            .state
            .replica()
            .map(|replica| Some(disk_of(replica)).zip(replica.log.roll()))?;
        let Some((disk, roll)) = job else { return Ok(()) };
        let rolled = self.runtime.offload(disk, move || roll.run()).await;
        let outcome = handle.borrow_mut().state.replica()?.log.rolled(rolled);
        outcome.map_err(|error| self.storage_failed(handle, &error))?;
        self.flush_soon(handle);
        Ok(())
    }

    /// Each sync covers all that was appended while the one before it ran.
    async fn sync_for_commits(self: Rc<Self>, handle: Handle) {
        let owed =
            || handle.borrow_mut().state.replica().ok().and_then(|it| Some(disk_of(it)).zip(it.owed_sync()));
        while let Some((disk, sync)) = owed() {
            if let Err(code) = self.run_sync(&handle, disk, sync).await {
                let uncommitted = std::mem::take(&mut handle.borrow_mut().writes.uncommitted);
                uncommitted.into_iter().for_each(|(_, receipt)| receipt.settle(Err(code.into())));
                break;
            }
        }
        handle.borrow_mut().writes.is_syncing = false;
    }
}
