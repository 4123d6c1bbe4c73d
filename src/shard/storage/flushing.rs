//! Background flushes. Each core flushes each directory in rounds, whose logs share their syncs.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::{Dir, sweep};
use crate::log::Flush;
use crate::metadata::PartitionId;
use crate::runtime::Work;
use crate::shard::hosted::{Handle, Hosted, disk_of};
use crate::shard::{Responder, Shard};
use crate::wire::ErrorCode;

/// Keeps an interval of zero from spinning.
pub(super) const MIN_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Flusher {
    /// The logs of the next round.
    queue: RefCell<BTreeMap<PartitionId, Handle>>,
    /// Told when the next round is over.
    waiters: RefCell<Vec<Responder<()>>>,
    is_running: Cell<bool>,
}

impl Shard {
    /// Moves the recovery points, which bounds the work of a start after a crash.
    pub(super) async fn flush_periodically(self: Rc<Self>) {
        loop {
            self.runtime
                .sleep(self.config.storage.log_flush_offset_checkpoint_interval.max(MIN_INTERVAL))
                .await;
            let mut dirty = Vec::new();
            let is_dirty =
                |handle: &Handle| handle.borrow_mut().state.replica().is_ok_and(|it| it.log.is_dirty());
            sweep(self.handles(), |handle| dirty.extend(Some(handle).filter(is_dirty))).await;
            dirty.iter().for_each(|handle| self.flush_soon(handle));
        }
    }

    /// Puts a log in its directory's next round.
    pub(in crate::shard) fn flush_soon(self: &Rc<Self>, handle: &Handle) {
        if let Some(dir) = self.dir_of(handle) {
            dir.flusher.queue.borrow_mut().insert(handle.borrow().id, handle.clone());
            self.start_rounds(dir);
        }
    }

    /// Resolves when the log has been through a round, well or not.
    pub(in crate::shard) async fn flush_now(self: &Rc<Self>, handle: &Handle) -> Result<(), ErrorCode> {
        let dir = self.dir_of(handle).ok_or(ErrorCode::NotLeaderOrFollower)?;
        self.flush_soon(handle);
        self.next_round(dir).await;
        Ok(())
    }

    /// Resolves when a round that begins after this call has ended, well or not.
    pub(super) fn next_round(self: &Rc<Self>, dir: &Dir) -> impl Future<Output = ()> + use<> {
        let (waiter, ended) = Responder::new();
        dir.flusher.waiters.borrow_mut().push(waiter);
        self.start_rounds(dir);
        async move { ended.await.unwrap_or(()) }
    }

    /// The directory of a log that is open.
    pub(super) fn dir_of(&self, handle: &Handle) -> Option<&Dir> {
        self.dirs().get(handle.borrow_mut().state.replica().ok()?.log.dir().number())
    }

    fn start_rounds(self: &Rc<Self>, dir: &Dir) {
        if !dir.flusher.is_running.replace(true) {
            self.spawn(self.clone().run_rounds(dir.shared.number()));
        }
    }

    async fn run_rounds(self: Rc<Self>, number: usize) {
        let dir = &self.dirs()[number];
        let Flusher { queue, waiters, is_running } = &dir.flusher;
        while !(queue.borrow().is_empty() && waiters.borrow().is_empty()) {
            let (handles, waiting) = (queue.take(), waiters.take());
            let failed = self.flush_round(dir, handles.into_values()).await;
            waiting.into_iter().for_each(|waiter| waiter.send(()));
            // Such as for lack of room, which may pass.
            if !failed.is_empty() && dir.shared.check().is_ok() {
                self.runtime.sleep(RETRY_DELAY).await;
                failed.iter().for_each(|handle| self.flush_soon(handle));
            }
        }
        is_running.set(false);
    }

    /// Returns the partitions whose flush failed.
    async fn flush_round(self: &Rc<Self>, dir: &Dir, queued: impl Iterator<Item = Handle>) -> Vec<Handle> {
        let (mut handles, mut flushes) = (Vec::new(), Vec::new());
        sweep(queued, |handle| {
            if let Some(flush) = self.begin_flush(dir, &handle) {
                handles.push(handle);
                flushes.push(flush);
            }
        })
        .await;
        if flushes.is_empty() {
            return Vec::new();
        }
        let mut turns = Vec::new();
        let syncs: Vec<_> = handles.iter().map(|handle| self.sync_in_turn(handle, &mut turns)).collect();
        for (flush, synced) in flushes.iter_mut().zip(syncs) {
            if synced.await {
                flush.skip_active_segment();
            }
        }
        let shared = dir.shared.clone();
        let outcomes = self
            .runtime
            .offload(Work::Flush(shared.number()), move || Flush::run_all(&shared, flushes))
            .await;
        drop(turns);

        let mut failed = Vec::new();
        sweep(handles.into_iter().zip(outcomes), |(handle, flushed)| {
            let outcome = handle.borrow_mut().state.replica().map_or(Ok(()), |it| it.log.flushed(flushed));
            if let Err(error) = outcome {
                self.storage_failed(&handle, &error);
                failed.push(handle);
            } else {
                self.changed(&handle);
                // A follower tells its leader of a start offset once that is durable.
                self.reconcile_fetchers(&handle);
            }
        })
        .await;
        failed
    }

    /// For a log that has syncs of its own, which a flush's must not overlap. True once its records are durable.
    ///
    /// A leader's first sync of its own can come at any time, and waits for what this adds to `turns`.
    fn sync_in_turn(
        self: &Rc<Self>,
        handle: &Handle,
        turns: &mut Vec<oneshot::Sender<()>>,
    ) -> impl Future<Output = bool> + use<> {
        let (reply, synced) = Responder::new();
        let Hosted { state, config, commits, last_sync, .. } = &mut *handle.borrow_mut();
        let has_syncs = config.flush_messages.is_some() || config.flush_ms.is_some() || commits.has_synced();
        if !has_syncs && state.leader().is_ok() {
            let (turn, over) = oneshot::channel();
            turns.push(turn);
            *last_sync = Some(over);
        }
        match state.replica().ok().filter(|_| has_syncs).map(|it| (disk_of(it), it.log.sync())) {
            None => reply.send(false),
            Some((_, None)) => reply.send(true),
            Some((disk, Some(sync))) => {
                let (shard, handle) = (self.clone(), handle.clone());
                self.spawn(async move { reply.send(shard.run_sync(&handle, disk, sync).await.is_ok()) });
            }
        }
        async move { synced.await.unwrap_or(false) }
    }

    /// A stop takes over the flushing. A log that has moved is no longer this directory's to sync.
    fn begin_flush(&self, dir: &Dir, handle: &Handle) -> Option<Flush> {
        let mut hosted = handle.borrow_mut();
        let replica = hosted.state.replica().ok()?;
        if self.storage.is_stopping.get() || replica.log.dir().number() != dir.shared.number() {
            return None;
        }
        replica.log.flush(|| replica.producers.to_snapshot())
    }
}
