//! Holds a busy partition's small batches until the core has read the other requests that have arrived, so that
//! they share one write, and one report to each reader.

use std::rc::Rc;

use super::ReplicaManager;
use super::changes::Changes;
use super::hosted::{LogState, PartitionRef};
use super::pipeline::ShardWaiters;
use crate::partition::QueueEntry;

/// A larger batch's write costs more than its system call does.
pub(super) const MAX_DEFERRED: usize = 8 << 10;

impl ReplicaManager {
    /// Whether the partition's queue is idle, and more batches are likely to come at once.
    pub(super) fn may_defer(&self, partition: &PartitionRef, now_ms: i64) -> bool {
        let hosted = partition.borrow();
        matches!(&hosted.state, LogState::Online(replica) if replica.log.last_modified_ms() == now_ms)
            && !hosted.appends.is_busy()
    }

    /// Queues `entry` for a task that runs after those that are ready now. That task is the queue's driver.
    pub(super) fn defer(self: &Rc<Self>, partition: PartitionRef, entry: QueueEntry<ShardWaiters>) {
        let mut hosted = partition.borrow_mut();
        hosted.appends.push_front(entry);
        hosted.appends.attach_driver();
        drop(hosted);
        let mut deferred = self.deferred.borrow_mut();
        if deferred.is_empty() {
            self.core.spawn(self.clone().write_deferred());
        }
        deferred.push(partition);
    }

    async fn write_deferred(self: Rc<Self>) {
        const BETWEEN_YIELDS: usize = 32;
        for partitions in self.deferred.take().chunks(BETWEEN_YIELDS) {
            self.core.runtime.yield_if_needed().await;
            let now_ms = self.core.runtime.unix_ms();
            let mut changes = Changes::new();
            for partition in partitions {
                self.drive_once(partition, now_ms, &mut changes);
            }
            self.after_changes(&mut changes);
        }
    }
}
