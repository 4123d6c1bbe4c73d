//! Background flushes. Each core flushes each directory in rounds, whose logs share their syncs.
//!
//! A flush moves a log's recovery point, like Kafka's `LogManager.checkpointLogRecoveryOffsets`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::{LocalDir, LogManager, MIN_INTERVAL};
use crate::log::{Flush, LogDir};
use crate::metadata::PartitionId;
use crate::runtime::Work;
use crate::shard::core::{FIRST_CORE, Responder};
use crate::shard::replicas::PartitionRef;
use crate::wire::ErrorCode;

const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Flusher {
    /// The logs of the next round.
    queue: RefCell<BTreeMap<PartitionId, PartitionRef>>,
    /// Told when the next round is over.
    waiters: RefCell<Vec<Responder<()>>>,
    is_running: Cell<bool>,
}

impl LogManager {
    /// Moves the recovery points, which bounds the work of a start after a crash.
    pub(super) async fn flush_periodically(self: Rc<Self>) {
        let interval = self.core.config.storage.log_flush_offset_checkpoint_interval.max(MIN_INTERVAL);
        loop {
            self.core.runtime.sleep(interval).await;
            let mut dirty = Vec::new();
            let collect = |partition: PartitionRef| {
                if partition.with_replica(|replica| replica.log.is_dirty()) == Ok(true) {
                    dirty.push(partition);
                }
            };
            self.core.for_each(self.replicas.all(), collect).await;
            dirty.iter().for_each(|partition| self.flush_soon(partition));
            if self.core.id == FIRST_CORE {
                self.data_dirs().for_each(|dir| self.checkpoint_journal(dir.clone()));
            }
        }
    }

    /// Keeps a journal that fills slowly from growing, and from leaving much to replay.
    fn checkpoint_journal(&self, dir: Arc<LogDir>) {
        if dir.has_journal_entries() && !self.health.is_stalled(dir.number()) {
            // A failed sync fails the directory, and after any other failure the next time tries again.
            drop(self.core.runtime.offload(Work::Flush(dir.number()), move || dir.checkpoint_journal()));
        }
    }

    /// For a flush that nobody waits for. A partition that is leaving has it on its next core.
    pub(super) fn flush_soon(self: &Rc<Self>, partition: &PartitionRef) {
        if partition.borrow().is_leaving() {
            partition.borrow_mut().has_put_off_flush = true;
        } else {
            self.queue_flush(partition);
        }
    }

    /// Puts a log in its directory's next round.
    pub(super) fn queue_flush(self: &Rc<Self>, partition: &PartitionRef) {
        if let Some(dir) = self.dir_of(partition) {
            dir.flusher.queue.borrow_mut().insert(partition.id(), partition.clone());
            self.start_rounds(dir);
        }
    }

    /// Resolves when the log has been through a round, whether or not its flush succeeded.
    pub async fn flush_now(self: &Rc<Self>, partition: &PartitionRef) -> Result<(), ErrorCode> {
        let dir = self.dir_of(partition).ok_or(ErrorCode::NotLeaderOrFollower)?;
        self.queue_flush(partition);
        self.next_round(dir).await;
        Ok(())
    }

    /// Resolves when a round that begins after this call has ended.
    pub(super) fn next_round(self: &Rc<Self>, dir: &LocalDir) -> impl Future<Output = ()> + use<> {
        let (waiter, ended) = Responder::new();
        dir.flusher.waiters.borrow_mut().push(waiter);
        self.start_rounds(dir);
        async move { ended.await.unwrap_or(()) }
    }

    /// The directory of a log that is open.
    pub(super) fn dir_of(&self, partition: &PartitionRef) -> Option<&LocalDir> {
        self.dirs().get(partition.borrow_mut().state.replica().ok()?.log.dir().number())
    }

    fn start_rounds(self: &Rc<Self>, dir: &LocalDir) {
        if !dir.flusher.is_running.replace(true) {
            self.core.spawn(self.clone().run_rounds(dir.shared.number()));
        }
    }

    async fn run_rounds(self: Rc<Self>, number: usize) {
        let dir = &self.dirs()[number];
        let Flusher { queue, waiters, is_running } = &dir.flusher;
        while !(queue.borrow().is_empty() && waiters.borrow().is_empty()) {
            let partitions = queue.take();
            let waiting = waiters.take();
            let failed = self.flush_round(dir, partitions.into_values()).await;
            waiting.into_iter().for_each(|waiter| waiter.send(()));
            // The cause, such as a full disk, may pass.
            if !failed.is_empty() && dir.shared.check().is_ok() {
                self.core.runtime.sleep(RETRY_DELAY).await;
                failed.iter().for_each(|partition| self.flush_soon(partition));
            }
        }
        is_running.set(false);
    }

    /// Returns the partitions whose flush failed.
    async fn flush_round(
        self: &Rc<Self>,
        dir: &LocalDir,
        queued: impl Iterator<Item = PartitionRef>,
    ) -> Vec<PartitionRef> {
        let mut partitions = Vec::new();
        let mut flushes = Vec::new();
        let begin = |partition| {
            if let Some(flush) = self.begin_flush(dir, &partition) {
                partitions.push(partition);
                flushes.push(flush);
            }
        };
        self.core.for_each(queued, begin).await;
        if flushes.is_empty() {
            return Vec::new();
        }
        let shared = dir.shared.clone();
        let job = move || Flush::run_all(&shared, flushes);
        let outcomes = self.core.runtime.offload(Work::Flush(dir.shared.number()), job).await;
        debug_assert_eq!(outcomes.len(), partitions.len(), "each flush has an outcome");

        let mut failed = Vec::new();
        let finish = |(partition, flushed): (PartitionRef, _)| {
            if let Ok(Err(error)) = partition.with_replica(|replica| replica.log.flushed(flushed)) {
                partition.storage_failed(&error);
                failed.push(partition);
            } else {
                self.replicas.after_change(&partition);
                // A follower tells its leader of a start offset once that is durable.
                self.replicas.role_changes.push(partition);
            }
        };
        self.core.for_each(partitions.into_iter().zip(outcomes), finish).await;
        failed
    }

    /// A shutdown takes over the flushing. A log that has moved is no longer this directory's to sync.
    fn begin_flush(&self, dir: &LocalDir, partition: &PartitionRef) -> Option<Flush> {
        let mut hosted = partition.borrow_mut();
        let replica = hosted.state.replica().ok()?;
        if self.replicas.is_shutting_down() || replica.log.dir().number() != dir.shared.number() {
            return None;
        }
        replica.log.flush(|| replica.producers.to_snapshot())
    }
}
