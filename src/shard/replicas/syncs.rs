//! Gets appended records onto the disk: for commits, for `flush.ms`, and early, to keep later syncs short.
//!
//! A log has one sync at a time, which covers all that was appended while the one before it ran. The logs of one
//! directory share a write to its journal. One that the journal does not suit is synced by itself.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem};

use super::ReplicaManager;
use super::changes::PartitionChange;
use super::hosted::{HostedPartition, LogState, PartitionRef, WeakPartitionRef};
use super::journal_writer::JournalWriter;
use crate::log::{JournalBlock, JournalLimits, JournalRefusal, LogDir, SyncPoint, is_out_of_space};
use crate::runtime::{Signal, Work};
use crate::shard::core::Responder;
use crate::shard::health::DiskCall;
use crate::wire::ErrorCode;

/// A longer `flush.ms` is cut to this, which keeps the deadline within an `Instant`.
const LONGEST_SYNC_DELAY: Duration = Duration::from_secs(24 * 3600);

type SyncWaiter = Responder<Result<(), ErrorCode>>;

#[derive(Default)]
pub(super) struct Syncs {
    /// From when a sync is queued until it has ended.
    is_under_way: bool,
    /// Those that the next sync answers. Producers wait elsewhere.
    waiters: Vec<SyncWaiter>,
    /// When `flush.ms` next calls for a sync, if a timer is set for it.
    due: Option<Instant>,
}

impl Syncs {
    pub fn is_under_way(&self) -> bool {
        self.is_under_way
    }
}

/// By the number of the log directory. Each has a task, from its first sync on.
pub(super) type JournalQueues = RefCell<BTreeMap<usize, Rc<JournalQueue>>>;

/// The partitions for the next write to one directory's journal.
#[derive(Default)]
pub(super) struct JournalQueue {
    partitions: RefCell<VecDeque<PartitionRef>>,
    added: Signal,
}

/// A sync whose extent has been decided.
struct RunningSync {
    partition: PartitionRef,
    waiters: Vec<SyncWaiter>,
}

impl RunningSync {
    fn of(partition: PartitionRef) -> Self {
        let waiters = mem::take(&mut partition.borrow_mut().syncs.waiters);
        Self { partition, waiters }
    }
}

impl ReplicaManager {
    /// Makes all that is in the log now durable.
    pub async fn sync(self: &Rc<Self>, partition: &PartitionRef) -> Result<(), ErrorCode> {
        let (waiter, synced) = Responder::new();
        partition.borrow_mut().syncs.waiters.push(waiter);
        self.start_sync_if_awaited(partition);
        synced.await.unwrap_or(Err(ErrorCode::NotLeaderOrFollower))
    }

    /// A commit can come to wait for a sync after a write, or after the loss of the last follower.
    pub(super) fn start_sync_if_awaited(self: &Rc<Self>, partition: &PartitionRef) {
        let mut hosted = partition.borrow_mut();
        let HostedPartition { state, syncs, .. } = &mut *hosted;
        let replica = state.replica().ok();
        if syncs.is_under_way
            || syncs.waiters.is_empty() && !replica.as_ref().is_some_and(|replica| replica.needs_sync())
        {
            return;
        }
        syncs.is_under_way = true;
        let log = replica.map(|replica| &replica.log).filter(|log| log.suits_journal());
        let queue = log.and_then(|log| self.journal_queue(log.dir()));
        drop(hosted);
        match queue {
            Some(queue) => {
                queue.partitions.borrow_mut().push_back(partition.clone());
                queue.added.raise();
            }
            None => self.sync_alone(partition.clone()),
        }
    }

    /// `None` if the journal is turned off.
    fn journal_queue(self: &Rc<Self>, dir: &Arc<LogDir>) -> Option<Rc<JournalQueue>> {
        let mut queues = self.journal_queues.borrow_mut();
        if let Some(queue) = queues.get(&dir.number()) {
            return Some(queue.clone());
        }
        let limits = JournalLimits::new(self.core.config.storage.journal_bytes, self.core.cores().len())?;
        let queue = queues.entry(dir.number()).or_default().clone();
        self.core.spawn(self.clone().write_journal(dir.clone(), limits, queue.clone()));
        Some(queue)
    }

    async fn write_journal(self: Rc<Self>, dir: Arc<LogDir>, limits: JournalLimits, queue: Rc<JournalQueue>) {
        let mut writer =
            JournalWriter::new(self.core.clone(), self.health.clone(), dir.clone(), limits).await;
        let mut syncs = Vec::new();
        let mut changes = Vec::new();
        loop {
            while queue.partitions.borrow().is_empty() {
                queue.added.wait().await;
            }
            let Some(mut block) = writer.begin_block().await else {
                queue.partitions.take().into_iter().for_each(|partition| self.sync_alone(partition));
                continue;
            };
            let is_file_full = self.fill_block(&mut block, &dir, &queue, &mut syncs).await;
            if let Some(write) = block.seal() {
                match writer.write(write).await {
                    Ok(()) => {
                        self.core.metrics.counts.journaled_syncs.add(syncs.len());
                        changes.extend(
                            syncs.drain(..).filter_map(|(sync, point)| self.synced(sync, point, Ok(()))),
                        );
                    }
                    Err(error) => syncs.drain(..).for_each(|(sync, _)| self.journal_failed(sync, &error)),
                }
                self.after_changes(&mut changes);
                changes.clear();
            }
            if is_file_full {
                writer.return_file();
            }
        }
    }

    /// Moves partitions from `queue` to `block`. Returns whether some are left for lack of room.
    async fn fill_block(
        self: &Rc<Self>,
        block: &mut JournalBlock<'_>,
        dir: &LogDir,
        queue: &JournalQueue,
        syncs: &mut Vec<(RunningSync, SyncPoint)>,
    ) -> bool {
        let next = || queue.partitions.borrow_mut().pop_front();
        while let Some(partition) = next() {
            let topic_id = partition.id().topic;
            let added = partition.with_replica(|replica| match replica.log.dir().number() == dir.number() {
                true => block.add(&mut replica.log, topic_id),
                // It has moved since it was queued.
                false => Err(JournalRefusal::Bypass),
            });
            match added {
                Ok(Ok(point)) => syncs.push((RunningSync::of(partition), point)),
                Ok(Err(JournalRefusal::NoRoom)) => {
                    queue.partitions.borrow_mut().push_front(partition);
                    return true;
                }
                Ok(Err(JournalRefusal::Bypass)) | Err(_) => self.sync_alone(partition),
            }
            if !queue.partitions.borrow().is_empty() {
                self.core.runtime.yield_if_needed().await;
            }
        }
        false
    }

    /// The segments are none the worse for a journal that has no room, so they are synced instead.
    fn journal_failed(self: &Rc<Self>, mut sync: RunningSync, error: &io::Error) {
        if is_out_of_space(error) {
            sync.partition.borrow_mut().syncs.waiters.append(&mut sync.waiters);
            self.sync_alone(sync.partition);
        } else {
            let code = sync.partition.storage_failed(error);
            end_sync(sync, Err(code));
        }
    }

    /// Syncs the log's own segments, on a helper thread.
    fn sync_alone(self: &Rc<Self>, partition: PartitionRef) {
        let manager = self.clone();
        // In a task, so that it covers the other batches of this turn too.
        self.core.spawn(async move {
            let job =
                partition.with_replica(|replica| Some((replica.log.dir().number(), replica.log.sync()?)));
            let sync = RunningSync::of(partition);
            let Ok(Some((dir, job))) = job else { return end_sync(sync, job.map(drop)) };
            manager.core.metrics.counts.separate_syncs.increment();
            let running = manager.core.runtime.offload(Work::Disk(dir), move || job.run());
            let (point, outcome) = manager.health.monitor(dir, DiskCall::Sync, running).await;
            manager.after_changes(manager.synced(sync, point, outcome).as_mut_slice());
        });
    }

    /// The caller passes the change to [`Self::after_changes`], which also starts the next sync.
    #[must_use]
    fn synced(
        &self,
        sync: RunningSync,
        point: SyncPoint,
        outcome: io::Result<()>,
    ) -> Option<PartitionChange> {
        let partition = sync.partition.clone();
        let outcome = partition.with_replica(|replica| replica.log.synced(point, outcome));
        let outcome = outcome.and_then(|synced| synced.map_err(|error| partition.storage_failed(&error)));
        end_sync(sync, outcome);
        outcome.is_ok().then(|| PartitionChange::of(partition))
    }

    /// Starts whichever of write-behind and the `flush.ms` timer an append has made due.
    pub(super) fn schedule_write_back(self: &Rc<Self>, partition: &PartitionRef) {
        let HostedPartition { state: LogState::Online(replica), config, syncs, transit, .. } =
            &mut *partition.borrow_mut()
        else {
            return;
        };
        // The cleaner reads a compacted log again.
        let may_evict = || {
            self.core.config.storage.evicts_consumed
                && !config.cleanup_policy.compact
                && !replica.has_replica_out_of_sync()
        };
        if replica.log.wants_write_behind()
            && transit.is_none()
            && let may_evict = may_evict()
            && let Some(job) = replica.log.write_behind(may_evict, self.core.runtime.unix_ms())
        {
            let written =
                self.core.runtime.offload(Work::Flush(replica.log.dir().number()), move || job.run());
            let partition = partition.clone();
            self.core.spawn(async move {
                let written = written.await;
                if let Ok(Err(error)) = partition.with_replica(|replica| replica.log.written_behind(written))
                {
                    partition.storage_failed(&error);
                }
            });
        }
        if let Some(ms) = config.flush_ms {
            let due =
                self.core.runtime.now() + Duration::from_millis(ms.unsigned_abs()).min(LONGEST_SYNC_DELAY);
            if syncs.due.is_none_or(|set| due < set) {
                syncs.due = Some(due);
                self.core.spawn(self.clone().sync_when_due(partition.downgrade(), due));
            }
        }
    }

    /// The timer stays set while the sync runs, so a log has one such sync at a time, however short `flush.ms` is.
    async fn sync_when_due(self: Rc<Self>, partition: WeakPartitionRef, due: Instant) {
        self.core.runtime.sleep_until(due).await;
        let Some(partition) = partition.upgrade() else { return };
        if partition.borrow().syncs.due != Some(due) {
            return;
        }
        let synced = self.sync(&partition).await;
        partition.borrow_mut().syncs.due = None;
        if synced.is_ok() && partition.with_replica(|replica| !replica.log.is_durable()) == Ok(true) {
            self.schedule_write_back(&partition);
        }
    }
}

/// A failure also answers those who would have waited for the next sync.
fn end_sync(RunningSync { partition, mut waiters }: RunningSync, outcome: Result<(), ErrorCode>) {
    let HostedPartition { syncs, delayed, .. } = &mut *partition.borrow_mut();
    syncs.is_under_way = false;
    if let Err(code) = outcome {
        waiters.append(&mut syncs.waiters);
        delayed.fail_unsynced(code);
    }
    waiters.into_iter().for_each(|waiter| waiter.send(outcome));
}
