//! Deletes what has expired: segments past their topic's retention, and the state of idle producers (KIP-854).
//!
//! Kafka's `LogManager.cleanupLogs` and `ProducerStateManager.removeExpiredProducers`.

use std::rc::Rc;

use tracing::info;

use super::LogManager;
use crate::log::RetentionLimits;
use crate::shard::replicas::{HostedPartition, LogState, PartitionRef};

impl LogManager {
    pub(super) async fn enforce_retention(self: Rc<Self>) {
        self.core.runtime.sleep(self.core.config.storage.log_initial_task_delay).await;
        let enforce = |partition: PartitionRef| {
            if delete_old_segments(&mut partition.borrow_mut(), self.cluster.clock.unix_ms()) {
                self.replicas.after_change(&partition);
            }
            // Also for segments that a compaction held on to, and for a roll that failed.
            self.roll_and_flush_if_due(&partition);
        };
        loop {
            self.core.for_each(self.replicas.all_staying(), &enforce).await;
            self.core.runtime.sleep(self.core.config.storage.log_retention_check_interval).await;
        }
    }

    pub(super) async fn expire_producers(self: Rc<Self>) {
        loop {
            self.core.runtime.sleep(self.core.config.topics.producer_id_expiration_check_interval).await;
            let expiration_ms = self.core.config.topics.producer_id_expiration_ms;
            // Each step looks at some producers, and returns the id to go on from if there are more.
            let step = |partition: &PartitionRef, from| {
                let now_ms = self.cluster.clock.expiry_time_ms(partition.borrow().leader)?;
                partition.borrow_mut().state.replica().ok()?.producers.expire(from, now_ms, expiration_ms)
            };
            let mut unfinished = Vec::new();
            let begin =
                |partition| unfinished.extend(step(&partition, i64::MIN).map(|next| (partition, next)));
            self.core.for_each(self.replicas.all_staying(), begin).await;
            while let Some((partition, from)) = unfinished.pop() {
                self.core.runtime.yield_if_needed().await;
                unfinished.extend(step(&partition, from).map(|next| (partition, next)));
            }
        }
    }
}

/// Applies the topic's retention, and returns whether that deleted anything.
fn delete_old_segments(hosted: &mut HostedPartition, now_ms: i64) -> bool {
    let LogState::Online(replica) = &mut hosted.state else { return false };
    if !hosted.config.cleanup_policy.delete {
        return false;
    }
    // A follower takes on its leader's start offset, so it deletes nothing by its own clock.
    let ms = hosted.config.retention_ms.filter(|_| replica.is_leader());
    let retention = RetentionLimits { ms, bytes: hosted.config.retention_bytes };
    let before = replica.log.start_offset();
    replica.log.delete_old_segments(retention, replica.offsets().high_watermark, now_ms);
    let start = replica.log.start_offset();
    debug_assert!(start >= before, "a log start offset never goes back");
    if start > before {
        info!(partition = %hosted.name, "retention deleted offsets {} to {}", before.0, start.0 - 1);
    }
    start > before
}
