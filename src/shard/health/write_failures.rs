//! Partitions whose writes keep failing on a disk that is neither full nor failed: for lack of inodes, of
//! quota or of permission, or because their directory has gone.

use std::collections::BTreeMap;

use crate::metadata::PartitionId;

/// Failures must go on for this many ticks, with nothing written.
const MIN_TICKS: u32 = 2;
/// With no further attempt, they are forgotten after this many.
const EXPIRY_TICKS: u32 = 30;

#[derive(Default)]
pub(super) struct WriteFailures(BTreeMap<PartitionId, Streak>);

/// Failures at one log end offset. Times are in ticks since the first.
struct Streak {
    end_offset: i64,
    age: u32,
    last_failure: u32,
}

impl WriteFailures {
    pub fn record(&mut self, id: PartitionId, end_offset: i64) {
        let streak = self.0.entry(id).or_insert(Streak { end_offset, age: 0, last_failure: 0 });
        streak.last_failure = streak.age;
    }

    /// `log_end` gives the end offset of an open log. A streak ends when that moves, so successful writes need
    /// not be reported.
    pub fn tick(&mut self, log_end: impl Fn(PartitionId) -> Option<i64>) {
        self.0.retain(|&id, streak| {
            streak.age = streak.age.saturating_add(1);
            log_end(id) == Some(streak.end_offset) && streak.age - streak.last_failure < EXPIRY_TICKS
        });
    }

    pub fn is_persistent(&self, id: PartitionId) -> bool {
        self.0.get(&id).is_some_and(|streak| streak.last_failure >= MIN_TICKS)
    }

    pub fn first_persistent(&self) -> Option<PartitionId> {
        self.0.keys().copied().find(|&id| self.is_persistent(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_failures_that_repeat_with_nothing_written_count() {
        let mut failures = WriteFailures::default();
        let id = PartitionId { topic: Default::default(), index: 0 };
        failures.record(id, 5);
        (0..3).for_each(|_| failures.tick(|_| Some(5)));
        assert_eq!(failures.first_persistent(), None);
        failures.record(id, 5);
        assert_eq!(failures.first_persistent(), Some(id));
        failures.tick(|_| Some(6));
        assert_eq!(failures.first_persistent(), None);
    }
}
