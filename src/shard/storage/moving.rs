//! Moves partitions between log directories. Writes wait only while the last part is copied.

use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tracing::{error, info};

use super::removing::Removed;
use crate::log::{FutureLog, LogDir, LogExtent};
use crate::metadata::PartitionId;
use crate::runtime::Work;
use crate::shard::hosted::{Handle, Hosted, State};
use crate::shard::{Ask, Responder, Shard, Stopped};
use crate::wire::ErrorCode;

/// How much one job copies, so that other moves get the threads in between.
const STEP_BYTES: u64 = 32 << 20;
/// Under a limit, a job copies a tenth of a second's worth, or this.
const MIN_STEP_BYTES: u64 = 4 << 10;
/// How often a move that is held back looks whether it is still wanted, and still limited.
const THROTTLE_POLL: Duration = Duration::from_millis(100);
/// How often to look whether a compaction has stopped.
const CLEANER_POLL: Duration = Duration::from_millis(10);

/// A move that has been asked for, and how far it has come.
pub(in crate::shard) struct Move {
    pub target: usize,
    pub copied: u64,
}

/// Asks for a partition to live in the directory of this number. It is answered when the move has begun.
pub struct MovePartition(PartitionId, usize);

impl Ask for MovePartition {
    type Reply = Result<(), ErrorCode>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let (owner, Self(partition, target)) = (shard.clone(), self);
        shard.spawn(
            async move { reply.send(owner.opened(partition).await.and_then(|it| owner.aim(it, target))) },
        );
    }
}

/// Why a move ended early.
enum Halt {
    /// It was sent elsewhere, or the log has gone or been truncated.
    Superseded,
    Failed(io::Error),
}

impl From<ErrorCode> for Halt {
    fn from(_: ErrorCode) -> Self {
        Self::Superseded
    }
}

impl Shard {
    /// Naming the directory that a partition is in cancels its move.
    pub async fn move_partition(
        self: &Rc<Self>,
        partition: Option<PartitionId>,
        to: &Path,
    ) -> Result<Result<(), ErrorCode>, Stopped> {
        let checked = || {
            let dir = self.data_dirs().find(|dir| dir.path() == to).ok_or(ErrorCode::LogDirNotFound)?;
            dir.check().map_err(|_| ErrorCode::KafkaStorageError)?;
            let partition = partition.ok_or(ErrorCode::UnknownTopicOrPartition)?;
            Ok((
                self.owner(partition).ok_or(ErrorCode::NotLeaderOrFollower)?,
                MovePartition(partition, dir.number()),
            ))
        };
        match checked() {
            Ok((owner, message)) => self.ask(owner, message).await,
            Err(code) => Ok(Err(code)),
        }
    }

    fn aim(self: &Rc<Self>, handle: Handle, target: usize) -> Result<(), ErrorCode> {
        let mut hosted = handle.borrow_mut();
        hosted.state.replica()?;
        match &mut hosted.moving {
            Some(under_way) => under_way.target = target,
            idle => {
                *idle = Some(Move { target, copied: 0 });
                self.spawn(self.clone().keep_moving(handle.clone()));
            }
        }
        Ok(())
    }

    /// One task for each partition, which follows changes of target.
    async fn keep_moving(self: Rc<Self>, handle: Handle) {
        let partition = handle.borrow().name.clone();
        while let Some(target) = self.next_target(&handle).await {
            match self.move_to(&handle, &target).await {
                Ok(()) => info!(%partition, directory = ?target.path(), "moved the partition"),
                Err(Halt::Superseded) => {}
                Err(Halt::Failed(error)) => {
                    error!(%partition, directory = ?target.path(), "cannot move the partition: {error}");
                    break;
                }
            }
        }
        handle.borrow_mut().moving = None;
    }

    /// Compaction stops at its next step once a move has been asked for.
    async fn next_target(self: &Rc<Self>, handle: &Handle) -> Option<Arc<LogDir>> {
        let id = handle.borrow().id;
        self.opened(id).await.ok()?;
        while handle.borrow_mut().state.replica().ok()?.log.is_being_cleaned() {
            self.runtime.sleep(CLEANER_POLL).await;
        }
        let hosted = handle.borrow();
        let target =
            hosted.moving.as_ref().map(|it| it.target).filter(|&target| Some(target) != hosted.dir)?;
        (!self.storage.is_stopping.get()).then(|| self.dirs()[target].shared.clone())
    }

    async fn move_to(self: &Rc<Self>, handle: &Handle, target: &Arc<LogDir>) -> Result<(), Halt> {
        let topic_id = handle.borrow().id.topic;
        let relocation = handle.borrow_mut().state.replica()?.log.create_future_log(target.clone(), topic_id);
        let mut mover = Mover { shard: self, handle, target, relocation: Some(relocation) };
        let outcome = mover.run().await;
        if let Some(unfinished) = mover.relocation {
            let abandoned =
                self.runtime.offload(Work::Flush(target.number()), move || unfinished.abandon()).await;
            // A sealed copy that stays could later be taken for the partition.
            abandoned.unwrap_or_else(|error| target.fail(&error));
        }
        outcome
    }
}

struct Mover<'a> {
    shard: &'a Rc<Shard>,
    handle: &'a Handle,
    target: &'a Arc<LogDir>,
    /// Unset while a job has it, and once it has been committed.
    relocation: Option<FutureLog>,
}

impl Mover<'_> {
    async fn run(&mut self) -> Result<(), Halt> {
        // The second round brings what was written during the first, and leaves little to flush or copy.
        for _ in 0..2 {
            self.shard.flush_now(self.handle).await?;
            while !self.copy_more().await? {}
        }
        self.shard.hold_writes(self.handle).await;
        let extent = self.settle().await.inspect_err(|_| self.shard.resume_writes(self.handle))?;
        // Requests wait as they do for a log that is opening, and the next change of state lets them go.
        let original = std::mem::replace(&mut self.handle.borrow_mut().state, State::Opening);
        let sealed = self.step(FutureLog::seal, extent).await;
        if let Hosted { state: State::Removed, dir: Some(dir), .. } = *self.handle.borrow() {
            self.shard.discard_logs(dir, vec![Removed::new(&self.handle.borrow(), original.into_log())]);
            return Err(Halt::Superseded);
        }
        if !matches!(self.handle.borrow().state, State::Opening) {
            return Err(Halt::Superseded);
        }
        if let Err(halt) = sealed {
            self.shard.transition(self.handle, original);
            return Err(halt);
        }
        self.switch(original).await
    }

    /// Says whether the copy has caught up. All of a broker's moves share one limit.
    async fn copy_more(&mut self) -> Result<bool, Halt> {
        let (runtime, throttles, extent) = (&self.shard.runtime, self.shard.throttles(), self.extent()?);
        if let Some(delay) = throttles.moves.delay(runtime.now()) {
            runtime.sleep(delay.min(THROTTLE_POLL)).await;
            return Ok(false);
        }
        let bytes =
            throttles.moves.rate().map_or(STEP_BYTES, |rate| (rate / 10).clamp(MIN_STEP_BYTES, STEP_BYTES));
        let job = move |relocation: &mut FutureLog, extent: &LogExtent| {
            let before = relocation.size();
            relocation
                .advance(extent, bytes)
                .map(|is_done| (is_done, relocation.size().saturating_sub(before)))
        };
        let (is_done, copied) = self.step(job, extent).await?;
        throttles.moves.spend(copied as usize, runtime.now());
        Ok(is_done)
    }

    /// The log's extent, if the move is still wanted.
    fn extent(&self) -> Result<LogExtent, Halt> {
        let mut hosted = self.handle.borrow_mut();
        let is_wanted = hosted.moving.as_ref().is_some_and(|it| it.target == self.target.number());
        if !is_wanted || self.shard.storage.is_stopping.get() {
            return Err(Halt::Superseded);
        }
        if self.shard.is_stalled(self.target.number()) {
            return Err(Halt::Failed(io::Error::other("the disk has stalled")));
        }
        if self.target.is_full() {
            return Err(Halt::Failed(io::ErrorKind::StorageFull.into()));
        }
        let replica = hosted.state.replica()?;
        replica.note_high_watermark();
        Ok(replica.log.extent())
    }

    /// Flushes until nothing is left to flush, which with writes held is at once unless records are being deleted.
    async fn settle(&self) -> Result<LogExtent, Halt> {
        const ATTEMPTS: usize = 8;
        for _ in 0..ATTEMPTS {
            self.shard.flush_now(self.handle).await?;
            if !self.handle.borrow_mut().state.replica()?.log.is_dirty() {
                return self.extent();
            }
        }
        Err(Halt::Failed(io::Error::other("its log cannot be flushed")))
    }

    async fn step<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut FutureLog, &LogExtent) -> io::Result<T> + Send + 'static,
        extent: LogExtent,
    ) -> Result<T, Halt> {
        let mut relocation = self.relocation.take().ok_or(Halt::Superseded)?;
        let work = Work::Move { from: self.handle.borrow().dir.unwrap_or(0), to: self.target.number() };
        let run = move || {
            let outcome = job(&mut relocation, &extent);
            let halt = |error| if relocation.is_outdated() { Halt::Superseded } else { Halt::Failed(error) };
            (outcome.map_err(halt), relocation)
        };
        let (outcome, relocation) = self.shard.runtime.offload(work, run).await;
        self.handle.borrow_mut().moving.iter_mut().for_each(|it| it.copied = relocation.size());
        self.relocation = Some(relocation);
        outcome
    }

    async fn switch(&mut self, mut original: State) -> Result<(), Halt> {
        let (shard, handle, to) = (self.shard, self.handle, self.target.number());
        let (relocation, from) = self.relocation.take().zip(handle.borrow().dir).ok_or(Halt::Superseded)?;
        handle.borrow_mut().memory =
            original.replica().ok().map(|replica| Box::new(replica.take_volatile_state()));
        let commit = move || {
            drop(original);
            relocation.commit()
        };
        let committed = shard.runtime.offload(Work::Flush(to), commit).await;
        if let Ok(Some(discarded)) = &committed {
            let (source, discarded) = (shard.dirs()[from].shared.clone(), discarded.clone());
            // The next start clears away whatever this leaves.
            drop(shard.runtime.offload(Work::Flush(from), move || source.purge(&discarded)));
        }
        handle.borrow_mut().dir = Some(to);
        let is_removed = matches!(handle.borrow().state, State::Removed);
        if !is_removed {
            shard.recount(from, Some(to));
        }
        match (is_removed, &committed) {
            (true, _) => shard.remove_partitions(vec![handle.clone()]),
            (false, Ok(_)) => shard.open_partitions(vec![handle.clone()]),
            (false, Err(_)) => drop(shard.take_offline(handle)),
        }
        committed.map(drop).map_err(Halt::Failed)
    }
}
