//! Background flushes. Each core flushes each directory in rounds, whose logs share their syncs.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::{LocalDir, LogManager};
use crate::log::Flush;
use crate::metadata::PartitionId;
use crate::runtime::Work;
use crate::shard::core::Responder;
use crate::shard::replicas::{FlushSync, PartitionRef};
use crate::wire::ErrorCode;

/// Keeps an interval of zero from spinning.
pub(super) const MIN_INTERVAL: Duration = Duration::from_millis(100);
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
        loop {
            self.core
                .runtime
                .sleep(self.core.config.storage.log_flush_offset_checkpoint_interval.max(MIN_INTERVAL))
                .await;
            let mut dirty = Vec::new();
            let is_dirty = |partition: &PartitionRef| {
                partition.borrow_mut().state.replica().is_ok_and(|it| it.log.is_dirty())
            };
            self.core
                .for_each(self.replicas.all(), |partition| dirty.extend(Some(partition).filter(is_dirty)))
                .await;
            dirty.iter().for_each(|partition| self.flush_soon(partition));
        }
    }

    /// Puts a log in its directory's next round.
    pub(super) fn flush_soon(self: &Rc<Self>, partition: &PartitionRef) {
        if let Some(dir) = self.dir_of(partition) {
            dir.flusher.queue.borrow_mut().insert(partition.id(), partition.clone());
            self.start_rounds(dir);
        }
    }

    /// Resolves when the log has been through a round, well or not.
    pub async fn flush_now(self: &Rc<Self>, partition: &PartitionRef) -> Result<(), ErrorCode> {
        let dir = self.dir_of(partition).ok_or(ErrorCode::NotLeaderOrFollower)?;
        self.flush_soon(partition);
        self.next_round(dir).await;
        Ok(())
    }

    /// Resolves when a round that begins after this call has ended, well or not.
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
            let (partitions, waiting) = (queue.take(), waiters.take());
            let failed = self.flush_round(dir, partitions.into_values()).await;
            waiting.into_iter().for_each(|waiter| waiter.send(()));
            // Such as for lack of room, which may pass.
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
        let (mut partitions, mut flushes) = (Vec::new(), Vec::new());
        self.core
            .for_each(queued, |partition| {
                if let Some(flush) = self.begin_flush(dir, &partition) {
                    partitions.push(partition);
                    flushes.push(flush);
                }
            })
            .await;
        if flushes.is_empty() {
            return Vec::new();
        }
        let syncs: Vec<_> =
            partitions.iter().map(|partition| self.replicas.sync_for_flush(partition)).collect();
        let mut turns = Vec::new();
        for (flush, sync) in flushes.iter_mut().zip(syncs) {
            match sync {
                FlushSync::ByFlush(turn) => turns.push(turn),
                FlushSync::InTurn(synced) => {
                    if synced.await == Ok(true) {
                        flush.skip_active_segment();
                    }
                }
            }
        }
        let shared = dir.shared.clone();
        let outcomes = self
            .core
            .runtime
            .offload(Work::Flush(shared.number()), move || Flush::run_all(&shared, flushes))
            .await;
        drop(turns);

        let mut failed = Vec::new();
        self.core
            .for_each(partitions.into_iter().zip(outcomes), |(partition, flushed)| {
                let outcome =
                    partition.borrow_mut().state.replica().map_or(Ok(()), |it| it.log.flushed(flushed));
                if let Err(error) = outcome {
                    partition.storage_failed(&error);
                    failed.push(partition);
                } else {
                    self.replicas.after_change(&partition);
                    // A follower tells its leader of a start offset once that is durable.
                    self.replicas.role_changes.push(partition);
                }
            })
            .await;
        failed
    }

    /// A stop takes over the flushing. A log that has moved is no longer this directory's to sync.
    fn begin_flush(&self, dir: &LocalDir, partition: &PartitionRef) -> Option<Flush> {
        let mut hosted = partition.borrow_mut();
        let replica = hosted.state.replica().ok()?;
        if self.replicas.is_shutting_down() || replica.log.dir().number() != dir.shared.number() {
            return None;
        }
        replica.log.flush(|| replica.producers.to_snapshot())
    }
}
