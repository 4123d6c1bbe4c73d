//! Keeps time for the leaders that have a follower behind, with one timer for the core.
//!
//! A partition whose followers are level is not visited at all, and a write sets no timer of its own.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Shard;
use super::hosted::{Handle, Hosted};
use super::storage::sweep;
use crate::runtime::Signal;

/// A follower is found to be late within this share of `replica.lag.time.max.ms` of becoming so.
const ROUNDS_PER_LAG: u32 = 4;
/// Deadlines that lie closer together than this share a round.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// Keeps the next round within an `Instant`.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Patrol {
    partitions: RefCell<Vec<Handle>>,
    /// Unset while no task patrols.
    next_round: Cell<Option<Instant>>,
    hastened: Signal,
}

impl Shard {
    /// Follows each change to a replica, and starts what a leader has to do about it.
    pub(super) fn supervise(self: &Rc<Self>, handle: &Handle) {
        let Hosted { id, state, commits, is_patrolled, .. } = &mut *handle.borrow_mut();
        let Ok(replica) = state.replica() else { return };
        let Some(leader) = replica.leader() else { return };
        if leader.has_proposal(replica.offsets().high_watermark) {
            self.propose_soon(*id, handle);
        }
        if !*is_patrolled
            && (commits.awaits_replicas() || leader.has_follower_behind(replica.log.end_offset().0))
        {
            *is_patrolled = true;
            self.patrol.partitions.borrow_mut().push(handle.clone());
            self.patrol_by(self.runtime.now() + self.longest_pause());
        }
    }

    pub(super) fn patrol_by(self: &Rc<Self>, deadline: Instant) {
        match self.patrol.next_round.get() {
            Some(next) if next <= deadline => return,
            Some(_) => self.patrol.hastened.raise(),
            None => self.spawn(self.clone().run_patrol()),
        }
        self.patrol.next_round.set(Some(deadline));
    }

    fn longest_pause(&self) -> Duration {
        (self.config.replication.replica_lag_time_max / ROUNDS_PER_LAG).min(LONGEST_PAUSE)
    }

    async fn run_patrol(self: Rc<Self>) {
        let Patrol { partitions, next_round, hastened } = &self.patrol;
        while let Some(due) = next_round.get() {
            if self.runtime.before(due, hastened.wait()).await.is_some() {
                continue;
            }
            let now = self.runtime.now();
            next_round.set(Some(now + self.longest_pause()));
            sweep(partitions.take(), |handle| self.visit(&handle, now)).await;
            if partitions.borrow().is_empty() {
                return next_round.set(None);
            }
            self.runtime.sleep(SHORTEST_PAUSE).await;
        }
    }

    fn visit(self: &Rc<Self>, handle: &Handle, now: Instant) {
        let mut hosted = handle.borrow_mut();
        hosted.is_patrolled = false;
        if let Some(deadline) = hosted.commits.expire(now) {
            self.patrol_by(deadline);
        }
        if let Ok(replica) = hosted.state.replica() {
            let end = replica.log.end_offset().0;
            if let Some(leader) = replica.leader_mut() {
                leader.check_lag(end, now, self.config.replication.replica_lag_time_max);
            }
        }
        drop(hosted);
        self.changed(handle);
    }
}
