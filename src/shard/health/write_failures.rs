//! Partitions whose writes keep failing on a disk that is neither full nor failed: for lack of inodes, of
//! quota or of permission, or because their directory has gone.

use std::collections::BTreeMap;

use crate::metadata::PartitionId;

/// Failures must go on for this many ticks, with nothing written.
const PERSISTENCE: u32 = 2;
/// With no further attempt, they are forgotten after this many.
const MEMORY: u32 = 30;

#[derive(Default)]
pub struct WriteFailures(BTreeMap<PartitionId, Streak>);

/// Failures at one end offset. Times are in ticks since the first.
struct Streak {
    end: i64,
    age: u32,
    latest: u32,
}

impl WriteFailures {
    pub fn note(&mut self, id: PartitionId, end: i64) {
        let streak = self.0.entry(id).or_insert(Streak { end, age: 0, latest: 0 });
        streak.latest = streak.age;
    }

    /// `end_of` gives the end of a log that is open. So a write that succeeds costs nothing here.
    pub fn tick(&mut self, end_of: impl Fn(PartitionId) -> Option<i64>) {
        self.0.retain(|&id, streak| {
            streak.age = streak.age.saturating_add(1);
            end_of(id) == Some(streak.end) && streak.age - streak.latest < MEMORY
        });
    }

    pub fn persist_in(&self, id: PartitionId) -> bool {
        self.0.get(&id).is_some_and(|streak| streak.latest >= PERSISTENCE)
    }

    pub fn example(&self) -> Option<PartitionId> {
        self.0.keys().copied().find(|&id| self.persist_in(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_failures_that_repeat_with_nothing_written_count() {
        let (mut failures, id) =
            (WriteFailures::default(), PartitionId { topic: Default::default(), index: 0 });
        failures.note(id, 5);
        (0..3).for_each(|_| failures.tick(|_| Some(5)));
        assert_eq!(failures.example(), None);
        failures.note(id, 5);
        assert_eq!(failures.example(), Some(id));
        failures.tick(|_| Some(6));
        assert_eq!(failures.example(), None);
    }
}
