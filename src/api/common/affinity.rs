//! Notices a producer whose partitions are all on another core. There it would save two wake-ups a request.

use std::cell::Cell;

use crate::runtime::CoreId;

/// More than a sticky partitioner sends to one partition before it picks the next.
const STREAK: u32 = 1000;

/// The core that a connection would rather be on.
#[derive(Debug, Clone, Copy)]
pub enum TargetCore {
    /// A follower has asked for it.
    Joined(CoreId),
    Owner(CoreId),
}

/// The owner of the last requests' partitions, and how many in a row it has been.
#[derive(Default)]
pub struct CoreAffinity(Cell<(Option<CoreId>, u32)>);

impl CoreAffinity {
    /// Takes the only owner that a request has, if it has one. Returns it once that has become the rule.
    pub fn record(&self, owner: Option<CoreId>) -> Option<CoreId> {
        let (last, streak) = self.0.get();
        let streak = if last == owner { streak.saturating_add(1) } else { 1 };
        self.0.set((owner, streak));
        owner.filter(|_| streak >= STREAK)
    }
}
