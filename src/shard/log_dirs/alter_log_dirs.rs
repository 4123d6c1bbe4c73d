//! Moves partitions between log directories. Writes wait only while the last part is copied.
//!
//! Kafka's `ReplicaManager.alterReplicaLogDirs` and `ReplicaAlterLogDirsThread` (KIP-113).

use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tracing::{error, info};

use super::LogManager;
use super::deletion::RemovedLog;
use crate::log::{FutureLog, LogDir, LogExtent};
use crate::metadata::PartitionId;
use crate::runtime::Work;
use crate::shard::core::{Ask, Handler, ReplyTo, Stopped};
use crate::shard::replicas::{HostedPartition, LogState, PartitionRef, PendingMove};
use crate::wire::ErrorCode;

/// How much one job copies, so that other moves get the threads in between.
const STEP_BYTES: u64 = 32 << 20;
/// Under a throttle, a job copies a tenth of a second's worth, and at least this.
const MIN_STEP_BYTES: u64 = 4 << 10;
/// How often a throttled move checks whether it is still wanted, and still throttled.
const THROTTLE_POLL: Duration = Duration::from_millis(100);
/// How often to look whether a compaction has stopped.
const CLEANER_POLL: Duration = Duration::from_millis(10);

/// Answered when the move has begun.
pub struct MovePartition {
    id: PartitionId,
    /// The number of the destination directory.
    target: usize,
}

impl Ask for MovePartition {
    type Reply = Result<(), ErrorCode>;
}

impl Handler<MovePartition> for LogManager {
    fn handle(self: &Rc<Self>, message: MovePartition, reply: ReplyTo<MovePartition>) {
        let MovePartition { id, target } = message;
        let manager = self.clone();
        let opened = self.replicas.get_opened(id);
        self.core.spawn(async move {
            reply.send(opened.await.and_then(|partition| manager.set_move_target(partition, target)));
        });
    }
}

/// Why a move ended early.
enum MoveError {
    /// The destination has changed, or the log has gone or been truncated.
    Superseded,
    Failed(io::Error),
}

impl From<ErrorCode> for MoveError {
    fn from(_: ErrorCode) -> Self {
        Self::Superseded
    }
}

impl LogManager {
    /// Naming the directory that a partition is in cancels its move.
    pub async fn move_partition(
        self: &Rc<Self>,
        partition: Option<PartitionId>,
        to: &Path,
    ) -> Result<Result<(), ErrorCode>, Stopped> {
        let checked = || {
            let dir = self.data_dirs().find(|dir| dir.path() == to).ok_or(ErrorCode::LogDirNotFound)?;
            dir.check().map_err(|_| ErrorCode::KafkaStorageError)?;
            let id = partition.ok_or(ErrorCode::UnknownTopicOrPartition)?;
            let owner = self.core.owner(id).ok_or(ErrorCode::NotLeaderOrFollower)?;
            Ok((owner, MovePartition { id, target: dir.number() }))
        };
        match checked() {
            Ok((owner, message)) => self.sender.ask(owner, message).await,
            Err(code) => Ok(Err(code)),
        }
    }

    fn set_move_target(self: &Rc<Self>, partition: PartitionRef, target: usize) -> Result<(), ErrorCode> {
        let mut hosted = partition.borrow_mut();
        hosted.state.replica()?;
        let is_leaving = hosted.is_leaving();
        match &mut hosted.moving {
            Some(under_way) => under_way.target = target,
            idle => {
                *idle = Some(PendingMove { target, copied_bytes: 0 });
                // Otherwise the move begins on the partition's next core.
                if !is_leaving {
                    self.core.spawn(self.clone().run_move(partition.clone()));
                }
            }
        }
        Ok(())
    }

    /// One task for each partition, which follows changes of target.
    pub(super) async fn run_move(self: Rc<Self>, partition: PartitionRef) {
        let name = partition.borrow().name.clone();
        while let Some(target) = self.next_target(&partition).await {
            match self.move_to(&partition, &target).await {
                Ok(()) => info!(partition = %name, directory = ?target.path(), "moved the partition"),
                Err(MoveError::Superseded) => {}
                Err(MoveError::Failed(error)) => {
                    error!(partition = %name, directory = ?target.path(), "cannot move the partition: {error}");
                    break;
                }
            }
        }
        partition.borrow_mut().moving = None;
    }

    /// Compaction stops at its next step once a move has been asked for.
    async fn next_target(self: &Rc<Self>, partition: &PartitionRef) -> Option<Arc<LogDir>> {
        let id = partition.id();
        self.replicas.get_opened(id).await.ok()?;
        while partition.borrow_mut().state.replica().ok()?.log.is_being_cleaned() {
            self.core.runtime.sleep(CLEANER_POLL).await;
        }
        let hosted = partition.borrow();
        let target = hosted.moving.as_ref()?.target;
        let is_wanted = Some(target) != hosted.dir_number() && !self.replicas.is_shutting_down();
        is_wanted.then(|| self.dirs()[target].shared.clone())
    }

    async fn move_to(
        self: &Rc<Self>,
        partition: &PartitionRef,
        target: &Arc<LogDir>,
    ) -> Result<(), MoveError> {
        let topic_id = partition.id().topic;
        let future_log =
            partition.borrow_mut().state.replica()?.log.create_future_log(target.clone(), topic_id);
        let mut mover = LogMover { manager: self, partition, target, future_log: Some(future_log) };
        let outcome = mover.run().await;
        if let Some(unfinished) = mover.future_log {
            let abandoned =
                self.core.runtime.offload(Work::Flush(target.number()), move || unfinished.abandon()).await;
            // A sealed copy that stays could later be taken for the partition.
            abandoned.unwrap_or_else(|error| target.fail(&error));
        }
        outcome
    }
}

/// One attempt to move a log to one directory.
struct LogMover<'a> {
    manager: &'a Rc<LogManager>,
    partition: &'a PartitionRef,
    target: &'a Arc<LogDir>,
    /// Unset while a job has it, and once it has been committed.
    future_log: Option<FutureLog>,
}

impl LogMover<'_> {
    async fn run(&mut self) -> Result<(), MoveError> {
        // The second round brings what was written during the first, and leaves little to flush or copy.
        for _ in 0..2 {
            self.manager.flush_now(self.partition).await?;
            while !self.copy_more().await? {}
        }
        let guard = self.manager.replicas.hold(self.partition).await?;
        let extent = self.flush_all().await?;
        // Requests wait as they do for a log that is opening, and the next change of state lets them go.
        let original = LogState::Online(guard.close_log().ok_or(MoveError::Superseded)?);
        let sealed = self.step(FutureLog::seal, extent).await;
        if let HostedPartition { state: LogState::Removed, dir: Some(ref dir), .. } = *self.partition.borrow()
        {
            let removed = RemovedLog::new(&self.partition.borrow(), original.into_log());
            self.manager.discard_logs(dir.number(), vec![removed]);
            return Err(MoveError::Superseded);
        }
        if !matches!(self.partition.borrow().state, LogState::Opening) {
            return Err(MoveError::Superseded);
        }
        if let Err(error) = sealed {
            self.manager.replicas.transition(self.partition, original);
            return Err(error);
        }
        self.replace_current_with_future(original).await
    }

    /// Returns whether the copy has caught up. All of a broker's moves share one throttle.
    async fn copy_more(&mut self) -> Result<bool, MoveError> {
        let runtime = &self.manager.core.runtime;
        let throttles = self.manager.core.throttles();
        let extent = self.extent()?;
        if let Some(delay) = throttles.moves.delay(runtime.now()) {
            runtime.sleep(delay.min(THROTTLE_POLL)).await;
            return Ok(false);
        }
        let bytes =
            throttles.moves.rate().map_or(STEP_BYTES, |rate| (rate / 10).clamp(MIN_STEP_BYTES, STEP_BYTES));
        let job = move |future_log: &mut FutureLog, extent: &LogExtent| {
            let before = future_log.size();
            let is_done = future_log.advance(extent, bytes)?;
            Ok((is_done, future_log.size().saturating_sub(before)))
        };
        let (is_done, copied) = self.step(job, extent).await?;
        throttles.moves.spend(copied as usize, runtime.now());
        Ok(is_done)
    }

    /// The log's extent, if the move is still wanted.
    fn extent(&self) -> Result<LogExtent, MoveError> {
        let mut hosted = self.partition.borrow_mut();
        let is_wanted = hosted.moving.as_ref().is_some_and(|moving| moving.target == self.target.number());
        if !is_wanted || self.manager.replicas.is_shutting_down() {
            return Err(MoveError::Superseded);
        }
        if self.manager.health.is_stalled(self.target.number()) {
            return Err(MoveError::Failed(io::Error::other("the disk has stalled")));
        }
        if self.target.is_full() {
            return Err(MoveError::Failed(io::ErrorKind::StorageFull.into()));
        }
        let replica = hosted.state.replica()?;
        replica.note_high_watermark();
        Ok(replica.log.extent())
    }

    /// Flushes until the log is clean. With writes held, only a deletion of records can make it dirty again.
    async fn flush_all(&self) -> Result<LogExtent, MoveError> {
        const ATTEMPTS: usize = 8;
        for _ in 0..ATTEMPTS {
            self.manager.flush_now(self.partition).await?;
            if !self.partition.borrow_mut().state.replica()?.log.is_dirty() {
                return self.extent();
            }
        }
        Err(MoveError::Failed(io::Error::other("its log cannot be flushed")))
    }

    /// Runs `job` on the future log, on a helper thread.
    async fn step<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut FutureLog, &LogExtent) -> io::Result<T> + Send + 'static,
        extent: LogExtent,
    ) -> Result<T, MoveError> {
        let mut future_log = self.future_log.take().ok_or(MoveError::Superseded)?;
        let work =
            Work::Move { from: self.partition.borrow().dir_number().unwrap_or(0), to: self.target.number() };
        let run = move || {
            let outcome = job(&mut future_log, &extent);
            let classify = |error| {
                if future_log.is_outdated() { MoveError::Superseded } else { MoveError::Failed(error) }
            };
            (outcome.map_err(classify), future_log)
        };
        let (outcome, future_log) = self.manager.core.runtime.offload(work, run).await;
        if let Some(moving) = &mut self.partition.borrow_mut().moving {
            moving.copied_bytes = future_log.size();
        }
        self.future_log = Some(future_log);
        outcome
    }

    /// Puts the sealed copy in the original's place, and opens it.
    async fn replace_current_with_future(&mut self, mut original: LogState) -> Result<(), MoveError> {
        let Self { manager, partition, .. } = *self;
        let to = self.target.number();
        let (future_log, from) =
            self.future_log.take().zip(partition.borrow().dir_number()).ok_or(MoveError::Superseded)?;
        debug_assert_ne!(from, to, "a log does not move to its own directory");
        partition.borrow_mut().carried_over =
            original.replica().ok().map(|replica| Box::new(replica.take_volatile_state()));
        let commit = move || {
            drop(original);
            future_log.commit()
        };
        let committed = manager.core.runtime.offload(Work::Flush(to), commit).await;
        if let Ok(Some(discarded)) = &committed {
            let source = manager.dirs()[from].shared.clone();
            let discarded = discarded.clone();
            // The next start clears away whatever this leaves.
            drop(manager.core.runtime.offload(Work::Flush(from), move || source.purge(&discarded)));
        }
        partition.borrow_mut().dir = Some(self.target.clone());
        let is_removed = matches!(partition.borrow().state, LogState::Removed);
        if !is_removed {
            manager.recount(from, Some(to));
        }
        match (is_removed, &committed) {
            (true, _) => manager.remove_partitions(vec![partition.clone()]),
            (false, Ok(_)) => manager.open_partitions(vec![partition.clone()]),
            (false, Err(_)) => drop(manager.lost_replicas.take_offline(partition)),
        }
        committed.map(drop).map_err(MoveError::Failed)
    }
}
