//! Moves partitions between states, and makes each replica the leader or a follower as the image says.
//!
//! Kafka's `Partition.makeLeader` and `makeFollower`.

use std::mem;
use std::rc::Rc;

use tracing::{debug, info};

use super::ReplicaManager;
use super::hosted::{HostedPartition, LogState, PartitionRef};
use super::pipeline::AppendBarrier;
use crate::metadata::Partition;
use crate::partition::{LeaderAndIsr, LeaderState, QueueEntry};

impl ReplicaManager {
    /// Gives a partition a new state, and lets those who wait on it know. Returns the state before.
    pub fn transition(self: &Rc<Self>, partition: &PartitionRef, state: LogState) -> LogState {
        debug_assert!(!matches!(state, LogState::Opening), "only a write guard closes a log");
        let before = mem::replace(&mut partition.borrow_mut().state, state);
        if let LogState::Opening = before {
            // No write is under way, and those that were queued meanwhile are for the new role.
            self.assume_role(partition);
            self.resume_queue(partition);
        } else {
            self.change_role(partition);
        }
        self.after_change(partition);
        self.role_changes.push(partition.clone());
        self.report_log_end_if_asked(partition);
        before
    }

    /// Whether an image has had one of this core's open replicas as offline, since the last call.
    pub fn take_has_seen_offline(&self) -> bool {
        self.has_seen_offline.take()
    }

    /// Follows a change to a partition's metadata.
    pub(super) fn update(self: &Rc<Self>, partition: &PartitionRef, assigned: &Partition) {
        let mut hosted = partition.borrow_mut();
        debug_assert!(assigned.leader_epoch >= hosted.leader_epoch, "a leader epoch never goes back");
        let has_new_leader = (hosted.leader, hosted.leader_epoch) != (assigned.leader, assigned.leader_epoch);
        hosted.leader = assigned.leader;
        hosted.leader_epoch = assigned.leader_epoch;
        drop(hosted);
        self.change_role(partition);
        self.after_change(partition);
        self.report_log_end_if_asked(partition);
        if has_new_leader {
            self.role_changes.push(partition.clone());
        }
    }

    /// Leadership is given up at once. It is taken up only when earlier writes are over, or an older
    /// epoch's batch could land after the new epoch's start.
    fn change_role(self: &Rc<Self>, partition: &PartitionRef) {
        let mut hosted = partition.borrow_mut();
        let HostedPartition { state: LogState::Online(replica), leader, leader_epoch, appends, .. } =
            &mut *hosted
        else {
            return;
        };
        if replica.leader_epoch() != *leader_epoch {
            replica.make_follower(*leader_epoch);
        }
        let must_wait = *leader == self.core.config.node_id && !replica.is_leader() && appends.is_busy();
        drop(hosted);
        if must_wait {
            self.submit_one(partition, QueueEntry::Barrier(AppendBarrier::AssumeRole));
        } else {
            self.assume_role(partition);
        }
    }

    /// For a replica that has no write under way, or that leads already.
    pub(super) fn assume_role(&self, partition: &PartitionRef) {
        let hosted = &mut *partition.borrow_mut();
        let LogState::Online(replica) = &mut hosted.state else { return };
        if let Some(carried_over) = hosted.carried_over.take() {
            replica.restore_volatile_state(*carried_over);
        }
        let config = &self.core.config;
        let image = self.core.borrow_image();
        let assigned = image.partition(hosted.id);
        if assigned.is_some_and(|assigned| assigned.offline.contains(&config.node_id)) {
            self.has_seen_offline.set(true);
        }
        let led = assigned.filter(|assigned| {
            hosted.leader == config.node_id && assigned.leader_epoch == hosted.leader_epoch
        });
        let Some(led) = led else { return replica.make_follower(hosted.leader_epoch) };

        let isr_before = replica.leader().map(LeaderState::isr_size);
        let min_isr = hosted.config.min_insync_replicas;
        replica.make_leader(&LeaderAndIsr::new(led, &image, min_isr, config.storage.syncs_lone_replica));
        match isr_before {
            None => {
                let log_end = replica.log.end_offset().0;
                debug!(partition = %hosted.name, epoch = led.leader_epoch, "leading from offset {log_end}");
            }
            Some(before) if before != led.isr.len() => {
                let counts = &self.core.metrics.counts;
                (if led.isr.len() < before { &counts.isr_shrinks } else { &counts.isr_expands }).increment();
                info!(partition = %hosted.name, "the replicas in sync are now {:?}", led.isr);
            }
            Some(_) => {}
        }
    }
}
