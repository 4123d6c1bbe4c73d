//! Does for a coordinator what it cannot do itself: runs its long jobs, and keeps its metrics.

use super::now;
use super::seat::Seat;
use crate::group::Errand;
use crate::metrics::GroupCounts;
use crate::runtime::Work;
use crate::shard::Shard;

/// One job at a time, so that a coordinator takes at most one helper thread.
pub async fn run(shard: &Shard, seat: &Seat) {
    loop {
        match seat.next_errand().await {
            Errand::Run(job) => {
                let finished = shard.runtime.offload(Work::Compute, move || job.run()).await;
                seat.with_coordinator(|coordinator| coordinator.finish(now(shard), finished));
            }
            Errand::Report(protocol, duration) => shard.metrics.record_rebalance(protocol, duration),
        }
    }
}

impl Shard {
    pub(in crate::shard) fn count_groups(&self) -> GroupCounts {
        let mut counts = GroupCounts::default();
        for seat in self.groups.seats.borrow().values() {
            seat.with_coordinator(|coordinator| counts.add(coordinator.states()));
        }
        counts
    }
}
