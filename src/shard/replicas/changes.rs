//! What follows any change to a replica, in the one order that is right.
//!
//! A change is an append, a follower's fetch, a sync, a new role or ISR, or a new start offset. Kafka does the
//! same through `checkAndCompleteAll` on a partition's delayed operations.

use std::rc::Rc;

use smallvec::SmallVec;

use super::ReplicaManager;
use super::callback::ProduceCallback;
use super::hosted::{HostedPartition, PartitionRef};
use crate::partition::{AckStatus, AppendInfo, Replica};

pub(super) type Changes = SmallVec<[PartitionChange; 4]>;

pub(super) struct PartitionChange {
    pub partition: PartitionRef,
    /// A batch that is in the log, and whose writer has not been answered.
    pub produced: Option<(AppendInfo, ProduceCallback)>,
    pub has_appended: bool,
}

impl PartitionChange {
    pub fn of(partition: PartitionRef) -> Self {
        Self { partition, produced: None, has_appended: false }
    }
}

impl ReplicaManager {
    /// Call it after anything that may have moved a replica's offsets.
    pub fn after_change(self: &Rc<Self>, partition: &PartitionRef) {
        self.after_changes(&mut [PartitionChange::of(partition.clone())]);
    }

    /// For all the partitions that one message has touched, so that each core gets one message about them.
    pub(super) fn after_changes(self: &Rc<Self>, changes: &mut [PartitionChange]) {
        if changes.is_empty() {
            return;
        }
        // 1. The high watermark moves.
        for change in &*changes {
            let _ = change.partition.with_replica(Replica::maybe_increment_high_watermark);
        }
        // 2. Fetches hear before any producer does, so that a producer which has its answer can read its record.
        self.notify_watchers(changes.iter().map(|change| &change.partition));
        for PartitionChange { partition, produced, has_appended } in changes {
            // 3. Producers are answered, or left to wait.
            self.complete_produces(partition, produced.take());
            // 4. What those that wait need is started: a sync, a change of the ISR, a timer.
            self.start_sync_if_awaited(partition);
            self.maintain_isr(partition);
            // 5. The log is made ready for the next append.
            if *has_appended {
                self.schedule_write_back(partition);
                self.roll_ahead(partition);
            }
        }
    }

    fn complete_produces(
        self: &Rc<Self>,
        partition: &PartitionRef,
        produced: Option<(AppendInfo, ProduceCallback)>,
    ) {
        let HostedPartition { state, delayed, .. } = &mut *partition.borrow_mut();
        let replica = state.replica().map(|replica| &*replica);
        let status = |info: &AppendInfo| {
            replica.map_or_else(AckStatus::Indeterminate, |replica| replica.ack_status(info))
        };
        let earlier = delayed.try_complete(status);
        let new = produced.and_then(|(info, callback)| {
            delayed.add(info, callback, status(&info), || self.core.runtime.now())
        });
        if let Some(deadline) = earlier.into_iter().chain(new).min() {
            self.expire_by(deadline);
        }
    }

    /// Rolls before a batch has to wait for that. Behind other entries the roll would come too late, and cut
    /// the next segment short.
    fn roll_ahead(self: &Rc<Self>, partition: &PartitionRef) {
        let wants_roll = partition.with_replica(|replica| replica.log.wants_roll()) == Ok(true);
        if wants_roll && partition.borrow().appends.is_empty() {
            self.request_roll(partition);
        }
    }
}
