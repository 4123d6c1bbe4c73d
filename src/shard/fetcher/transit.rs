//! A follower's way from one core to another.

use std::rc::Rc;

use super::{FollowerPartition, ReplicaFetcherManager};
use crate::metadata::PartitionId;
use crate::partition::FetchState;
use crate::shard::replicas::PartitionRef;

/// What a follower has learnt in a leader epoch. Without it, one that is behind might copy its log afresh.
pub struct CarriedFollower {
    leader_epoch: i32,
    fetch_state: FetchState,
}

impl ReplicaFetcherManager {
    pub fn follows(&self, id: PartitionId) -> bool {
        self.followers.borrow().contains_key(&id)
    }

    /// Stops the follower of a partition that is leaving, if it has one.
    pub fn release(&self, id: PartitionId) -> Option<CarriedFollower> {
        let FollowerPartition { leader_epoch, fetch_state, fetcher, .. } =
            self.followers.borrow_mut().remove(&id)?;
        self.leave_fetcher(&fetcher, id);
        Some(CarriedFollower { leader_epoch, fetch_state })
    }

    /// Goes on following with a partition that has just arrived.
    pub fn receive(self: &Rc<Self>, partition: &PartitionRef, carried: CarriedFollower) {
        let id = partition.id();
        self.update_follower(partition);
        if let Some(follower) = self.followers.borrow_mut().get_mut(&id)
            && follower.leader_epoch == carried.leader_epoch
        {
            follower.fetch_state = carried.fetch_state;
        }
        self.refresh(id);
    }
}
