//! Makes each replica the leader or a follower, as the image says.

use std::rc::Rc;

use tracing::{debug, info};

use super::Shard;
use super::hosted::{Handle, Hosted, State};
use crate::partition::{LeaderAndIsr, LeaderState};

impl Shard {
    /// Leadership is given up at once. It is taken up only when earlier writes are over, or an older
    /// epoch's batch could land after the new epoch's start.
    pub(super) fn change_role(self: &Rc<Self>, handle: &Handle) {
        let mut hosted = handle.borrow_mut();
        let Hosted { state: State::Online(replica), leader, leader_epoch, writes, .. } = &mut *hosted else {
            return;
        };
        if replica.leader_epoch() != *leader_epoch {
            replica.make_follower(*leader_epoch);
        }
        let must_wait = *leader == self.config.node_id && !replica.is_leader() && writes.is_busy();
        drop(hosted);
        if must_wait { self.request_role(handle) } else { self.assume_role(handle) }
    }

    /// For a replica that has no write under way, or that leads already.
    pub(super) fn assume_role(&self, handle: &Handle) {
        let (hosted, image) = (&mut *handle.borrow_mut(), self.image.borrow());
        let State::Online(replica) = &mut hosted.state else { return };
        if let Some(memory) = hosted.memory.take() {
            replica.restore_volatile_state(*memory);
        }
        image.partition(hosted.id).into_iter().for_each(|partition| self.note_if_aside(partition));
        let led = image.partition(hosted.id).filter(|partition| {
            hosted.leader == self.config.node_id && partition.leader_epoch == hosted.leader_epoch
        });
        let Some(partition) = led else { return replica.make_follower(hosted.leader_epoch) };
        let before = replica.leader().map(LeaderState::isr_size);
        let min_in_sync = hosted.config.min_insync_replicas;
        replica.make_leader(&LeaderAndIsr::new(
            partition,
            &image,
            min_in_sync,
            self.config.storage.syncs_lone_replica,
        ));
        if before.is_none() {
            debug!(partition = %hosted.name, epoch = partition.leader_epoch, "leading from offset {}", replica.log.end_offset().0);
        }
        if let Some(before) = before.filter(|&before| before != partition.isr.len()) {
            let counts = &self.metrics.counts;
            (if partition.isr.len() < before { &counts.isr_shrinks } else { &counts.isr_expands })
                .increment();
            info!(partition = %hosted.name, "the replicas in sync are now {:?}", partition.isr);
        }
    }
}
