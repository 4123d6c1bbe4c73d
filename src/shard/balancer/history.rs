//! Keeps partitions from going back and forth: each handover that follows another soon doubles a partition's rest.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::metadata::PartitionId;

const MIN_REST: Duration = Duration::from_secs(1);
const MAX_REST: Duration = Duration::from_secs(600);
/// A saturated core waits no longer than this for relief.
const MAX_REST_BEFORE_SPREAD: Duration = Duration::from_secs(30);
/// A partition that stays for this long after its rest starts afresh.
const MEMORY: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// Away from a core that is near saturation, or congested.
    Spread,
    /// Onto fewer cores, so that the others can sleep.
    Gather,
}

#[derive(Default)]
pub struct HandoverHistory {
    last: FxHashMap<PartitionId, LastHandover>,
    swept: Option<Instant>,
}

struct LastHandover {
    at: Instant,
    direction: Direction,
    rest: Duration,
}

impl HandoverHistory {
    pub fn allows(&self, partition: PartitionId, direction: Direction, now: Instant) -> bool {
        self.last.get(&partition).is_none_or(|last| match (last.direction, direction) {
            // Gathering only saves CPU, and must never cost throughput.
            (Direction::Gather, Direction::Spread) => true,
            (_, Direction::Spread) => now >= last.at + last.rest.min(MAX_REST_BEFORE_SPREAD),
            (_, Direction::Gather) => now >= last.at + last.rest,
        })
    }

    pub fn record(&mut self, partition: PartitionId, direction: Direction, now: Instant) {
        let last = self.last.get(&partition).filter(|last| last.is_remembered(now));
        let rest = last.map_or(MIN_REST, |last| (last.rest * 2).min(MAX_REST));
        self.last.insert(partition, LastHandover { at: now, direction, rest });
    }

    /// Gives back memory. It costs little to call often.
    pub fn sweep(&mut self, now: Instant) {
        if self.swept.is_none_or(|swept| now >= swept + MEMORY) {
            self.swept = Some(now);
            self.last.retain(|_, last| last.is_remembered(now));
            self.last.shrink_to_fit();
        }
    }
}

impl LastHandover {
    fn is_remembered(&self, now: Instant) -> bool {
        now < self.at + self.rest + MEMORY
    }
}
