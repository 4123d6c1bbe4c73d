//! What appends set in motion: early write-back, the next roll, and timed syncs.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::log::{DataSync, WriteBehind};
use crate::runtime::{LocalFuture, Work};
use crate::shard::Shard;
use crate::shard::health::Call;
use crate::shard::hosted::{Handle, Hosted, State, disk_of};
use crate::wire::ErrorCode;

/// A longer `flush.ms` is cut to this, which keeps the deadline within an `Instant`.
const LONGEST_SYNC_DELAY: Duration = Duration::from_secs(24 * 3600);

impl Shard {
    /// Starts whatever upkeep an append has made due. It runs for every batch.
    pub(in crate::shard) fn after_append(self: &Rc<Self>, handle: &Handle) {
        let mut hosted = handle.borrow_mut();
        let Hosted { state: State::Online(replica), config, sync_due, writes, .. } = &mut *hosted else {
            return;
        };
        if let Some(job) = replica.log.write_behind() {
            self.spawn(self.clone().write_behind(handle.clone(), replica.log.dir().number(), job));
        }
        if let Some(ms) = config.flush_ms {
            let due = self.runtime.now() + Duration::from_millis(ms.unsigned_abs()).min(LONGEST_SYNC_DELAY);
            if sync_due.is_none_or(|set| due < set) {
                *sync_due = Some(due);
                self.spawn(self.clone().sync_when_due(handle.clone(), due));
            }
        }
        // A roll that joined a queue would come too late, and cut the next segment short.
        let wants_roll = replica.log.wants_roll() && !writes.is_busy();
        drop(hosted);
        if wants_roll {
            self.request_roll(handle);
        }
    }

    /// Starts the roll and the flush that free the space of deleted records, or that recovery left owing.
    pub(in crate::shard) fn tend(self: &Rc<Self>, handle: &Handle) {
        let wants = handle.borrow_mut().state.replica().map(|it| (it.log.wants_roll(), it.log.wants_flush()));
        let (roll, flush) = wants.unwrap_or_default();
        if roll {
            self.request_roll(handle);
        }
        if flush {
            self.flush_soon(handle);
        }
    }

    async fn write_behind(self: Rc<Self>, handle: Handle, dir: usize, job: WriteBehind) {
        let written = self.runtime.offload(Work::Flush(dir), move || job.run()).await;
        let outcome = handle.borrow_mut().state.replica().map_or(Ok(()), |it| it.log.written_behind(written));
        if let Err(error) = outcome {
            self.storage_failed(&handle, &error);
        }
    }

    /// The timer stays set while the sync runs, so a log has one such sync at a time, however short `flush.ms` is.
    async fn sync_when_due(self: Rc<Self>, handle: Handle, due: Instant) {
        self.runtime.sleep_until(due).await;
        if handle.borrow().sync_due != Some(due) {
            return;
        }
        let owed =
            || handle.borrow_mut().state.replica().ok().and_then(|it| Some(disk_of(it)).zip(it.log.sync()));
        let synced = match owed() {
            Some((disk, sync)) => self.run_sync(&handle, disk, sync).await,
            None => Ok(()),
        };
        handle.borrow_mut().sync_due = None;
        if synced.is_ok() && owed().is_some() {
            self.after_append(&handle);
        }
    }

    /// Syncs the records on the ring, and any new names on a helper thread beside it.
    ///
    /// A log's syncs take turns. Linux tells only one of two that overlap about a failure, and the
    /// other would vouch for pages that were dropped.
    pub(in crate::shard) async fn run_sync(
        self: &Rc<Self>,
        handle: &Handle,
        disk: Work,
        sync: DataSync,
    ) -> Result<(), ErrorCode> {
        let (_until_done, done) = oneshot::channel();
        let before = handle.borrow_mut().last_sync.replace(done);
        if let Some(before) = before {
            let _ = before.await;
        }
        let mut parts: Vec<_> =
            sync.files().iter().map(|file| self.runtime.sync_file(file.clone(), disk)).collect();
        parts.extend(sync.names().map(|job| Box::pin(self.runtime.offload(disk, job)) as LocalFuture<_>));
        let (mut outcome, dir) = (Ok(()), handle.borrow().dir.unwrap_or(0));
        for part in parts {
            outcome = outcome.and(self.watched(dir, Call::Sync, part).await);
        }
        let synced = match handle.borrow_mut().state.replica() {
            Ok(replica) => replica.log.synced(sync, outcome),
            Err(_) => sync.abandon(outcome),
        };
        synced.map_err(|error| self.storage_failed(handle, &error))?;
        self.changed(handle);
        Ok(())
    }
}
