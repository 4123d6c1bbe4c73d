//! Takes one follower out of its fetch session for a while: for work on its disk, or after an error.
//!
//! Kafka's `AbstractFetcherThread.delayPartitions`.

use std::mem;
use std::rc::Rc;
use std::time::Duration;

use super::{FollowerPartition, ReplicaFetcherManager};
use crate::metadata::PartitionId;
use crate::wire::ErrorCode;

/// Short, since a first error mostly means that the leader's image is a moment behind.
const MIN_BACKOFF: Duration = Duration::from_millis(2);

impl ReplicaFetcherManager {
    /// Pauses a follower until `work` is done. If the work fails, the follower then backs off.
    pub(super) fn pause(
        self: &Rc<Self>,
        id: PartitionId,
        work: impl Future<Output = Result<(), ErrorCode>> + 'static,
    ) {
        let pause_id = self.next_pause_id.replace(self.next_pause_id.get() + 1);
        let mut followers = self.followers.borrow_mut();
        let Some(follower) = followers.get_mut(&id) else { return };
        follower.pause = Some(pause_id);
        follower.fetcher.set_position(id, None);
        let manager = self.clone();
        self.core.spawn(async move {
            let outcome = work.await;
            if manager.end_pause(id, pause_id) && outcome.is_err() {
                manager.back_off(id)
            } else {
                manager.refresh(id)
            }
        });
    }

    /// Unless the disk is slow, the fetcher's next fetch waits a moment for `work`. Leaving the session and
    /// joining it again would cost each write two more round trips.
    pub(super) fn pause_to_write(
        self: &Rc<Self>,
        id: PartitionId,
        work: impl Future<Output = Result<(), ErrorCode>> + 'static,
    ) {
        let (done, written) = oneshot::channel();
        if let Some(FollowerPartition { partition, fetcher, .. }) = self.followers.borrow().get(&id)
            && partition.with_replica(|replica| replica.log.dir().is_slow()) == Ok(false)
        {
            fetcher.writes.borrow_mut().push(written);
        }
        self.pause(id, async move {
            let _until_done: oneshot::Sender<()> = done;
            work.await
        });
    }

    pub(super) fn delay_for(self: &Rc<Self>, id: PartitionId, duration: Duration) {
        let runtime = self.core.runtime.clone();
        self.pause(id, async move {
            runtime.sleep(duration).await;
            Ok(())
        });
    }

    /// A new leader or leader epoch makes a new [`FollowerPartition`], and so ends the back-off.
    pub(super) fn back_off(self: &Rc<Self>, id: PartitionId) {
        let mut followers = self.followers.borrow_mut();
        let Some(FollowerPartition { errors, .. }) = followers.get_mut(&id) else { return };
        let duration = self.backoff(mem::replace(errors, errors.saturating_add(1)));
        drop(followers);
        self.delay_for(id, duration);
    }

    /// Doubles with each failure, up to `replica.fetch.backoff.ms`.
    pub(super) fn backoff(&self, failures: u32) -> Duration {
        (MIN_BACKOFF * (1 << failures.min(24))).min(self.core.config.fetcher.backoff.max(MIN_BACKOFF))
    }

    pub(super) fn max_backoff(&self) -> Duration {
        self.backoff(u32::MAX)
    }

    /// Returns whether the follower was still in this pause.
    fn end_pause(&self, id: PartitionId, pause_id: u64) -> bool {
        let mut followers = self.followers.borrow_mut();
        followers
            .get_mut(&id)
            .and_then(|follower| follower.pause.take_if(|pause| *pause == pause_id))
            .is_some()
    }
}
