//! Notices a producer whose partitions are all owned by one other core. Moving its connection to that core
//! saves two wake-ups for each request.

use std::cell::Cell;

use crate::runtime::CoreId;

/// More than a sticky partitioner sends to one partition before it picks the next.
const STREAK: u32 = 1000;

/// The core that a connection should move to.
#[derive(Debug, Clone, Copy)]
pub enum TargetCore {
    /// A follower has named this core in JoinCore.
    Joined(CoreId),
    /// This core owns all the partitions that the producer has lately written to.
    Owner(CoreId),
}

/// The core that owned the last request's partitions, and for how many requests in a row it has.
#[derive(Default)]
pub struct CoreAffinity(Cell<(Option<CoreId>, u32)>);

impl CoreAffinity {
    /// Records the core that owns all of a request's partitions, if one does. Returns that core once it has
    /// owned those of `STREAK` requests in a row.
    pub fn record(&self, owner: Option<CoreId>) -> Option<CoreId> {
        let (last, streak) = self.0.get();
        let streak = if last == owner { streak.saturating_add(1) } else { 1 };
        self.0.set((owner, streak));
        owner.filter(|_| streak >= STREAK)
    }
}
