//! Makes each replica the leader or a follower, as the image says.

use std::rc::Rc;

use super::Shard;
use super::hosted::{Handle, Hosted, State};

impl Shard {
    /// Leadership is given up at once. It is taken up only when earlier writes are over, or an older
    /// epoch's batch could land after the new epoch's start.
    pub(super) fn change_role(self: &Rc<Self>, handle: &Handle) {
        let mut hosted = handle.borrow_mut();
        let Hosted { state: State::Online(replica), leader, leader_epoch, writes, .. } = &mut *hosted else {
            return;
        };
        replica.follow(*leader_epoch);
        let must_wait = *leader == self.config.node_id && writes.is_busy();
        drop(hosted);
        if must_wait { self.request_role(handle) } else { self.assume_role(handle) }
    }

    /// For a replica with no write under way.
    pub(super) fn assume_role(&self, handle: &Handle) {
        let Hosted { state: State::Online(replica), leader, leader_epoch, .. } = &mut *handle.borrow_mut()
        else {
            return;
        };
        if *leader == self.config.node_id {
            replica.lead(*leader_epoch);
        } else {
            replica.follow(*leader_epoch);
        }
    }

    pub(super) fn reconcile_fetchers(self: &Rc<Self>, _: &Handle) {}
}
