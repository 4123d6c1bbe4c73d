//! Finds the followers that have fallen behind for too long, and the produces that have waited too long for
//! them, with one timer for the core. Kafka's ISR expiration (the `isr-expiration` task).
//!
//! A partition whose followers are caught up is not visited at all, and a write sets no timer of its own.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::ReplicaManager;
use super::hosted::{HostedPartition, PartitionRef};
use crate::runtime::Signal;

/// How many rounds run in `replica.lag.time.max.ms`, which bounds how late a lagging follower is noticed.
const ROUNDS_PER_LAG: u32 = 4;
/// Deadlines that lie closer together than this share a round.
const MIN_INTERVAL: Duration = Duration::from_millis(20);
/// Keeps the next round within an `Instant`.
const MAX_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct IsrExpiration {
    /// The partitions that the next round visits.
    partitions: RefCell<Vec<PartitionRef>>,
    /// `None` while no task runs the rounds.
    next_round: Cell<Option<Instant>>,
    brought_forward: Signal,
}

impl ReplicaManager {
    /// Starts what a leader has to do about its ISR: a request to the controller, or a timer.
    pub(super) fn maintain_isr(self: &Rc<Self>, partition: &PartitionRef) {
        let HostedPartition { id, state, delayed, is_expiration_due, transit, .. } =
            &mut *partition.borrow_mut();
        let Ok(replica) = state.replica() else { return };
        let Some(leader) = replica.leader() else { return };
        // The controller may take long to answer, so a partition that is leaving asks from its next core.
        if transit.is_none() && leader.has_proposal(replica.offsets().high_watermark) {
            self.alter_partition_soon(*id, partition);
        }
        if !*is_expiration_due
            && (delayed.awaits_replicas() || leader.has_follower_behind(replica.log.end_offset().0))
        {
            *is_expiration_due = true;
            self.isr_expiration.partitions.borrow_mut().push(partition.clone());
            self.expire_by(self.core.runtime.now() + self.expiration_interval());
        }
    }

    /// Makes a round run no later than `deadline`.
    pub(super) fn expire_by(self: &Rc<Self>, deadline: Instant) {
        let IsrExpiration { next_round, brought_forward, .. } = &self.isr_expiration;
        match next_round.get() {
            Some(next) if next <= deadline => return,
            Some(_) => brought_forward.raise(),
            None => self.core.spawn(self.clone().run_expiration_rounds()),
        }
        next_round.set(Some(deadline));
    }

    fn expiration_interval(&self) -> Duration {
        (self.core.config.replication.replica_lag_time_max / ROUNDS_PER_LAG).min(MAX_INTERVAL)
    }

    async fn run_expiration_rounds(self: Rc<Self>) {
        let IsrExpiration { partitions, next_round, brought_forward } = &self.isr_expiration;
        let runtime = &self.core.runtime;
        while let Some(due) = next_round.get() {
            if runtime.before(due, brought_forward.wait()).await.is_some() {
                continue;
            }
            let now = runtime.now();
            next_round.set(Some(now + self.expiration_interval()));
            self.core.for_each(partitions.take(), |partition| self.expire(&partition, now)).await;
            if partitions.borrow().is_empty() {
                return next_round.set(None);
            }
            runtime.sleep(MIN_INTERVAL).await;
        }
    }

    fn expire(self: &Rc<Self>, partition: &PartitionRef, now: Instant) {
        let mut hosted = partition.borrow_mut();
        hosted.is_expiration_due = false;
        if let Some(deadline) = hosted.delayed.expire(now) {
            self.expire_by(deadline);
        }
        if let Ok(replica) = hosted.state.replica() {
            let log_end = replica.log.end_offset().0;
            if let Some(leader) = replica.leader_mut() {
                leader.check_lag(log_end, now, self.core.config.replication.replica_lag_time_max);
            }
        }
        drop(hosted);
        self.after_change(partition);
    }
}
