//! Which log directory a partition lives in. Kafka's `LogManager.nextLogDirs`, with cordoning (KIP-1066).

use std::sync::{Arc, Mutex, PoisonError};

use tracing::{error, warn};

use super::LogManager;
use crate::log::LogDir;
use crate::shard::replicas::HostedPartition;

/// How many partitions each of `log.dirs` has been given. The cores share it, so that they spread a new
/// topic evenly between them; only creating, moving and removing a partition takes the lock.
#[derive(Clone)]
pub(super) struct PartitionCounts(Arc<Mutex<Vec<usize>>>);

impl PartitionCounts {
    pub fn new(dirs: usize) -> Self {
        Self(Arc::new(Mutex::new(vec![0; dirs])))
    }

    fn with<T>(&self, change: impl FnOnce(&mut [usize]) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl LogManager {
    pub fn is_cordoned(&self, dir: &LogDir) -> bool {
        self.core.layers(&self.core.image()).is_cordoned(dir.path())
    }

    /// The directory that holds a partition, or is to. `None` if no directory can safely be chosen.
    pub(super) fn assign_dir(&self, hosted: &mut HostedPartition) -> Option<Arc<LogDir>> {
        if hosted.dir.is_some() {
            return hosted.dir.clone();
        }
        let partition = &hosted.name;
        let is_starting = !self.has_started.get();
        let holders: Vec<_> = self.data_dirs().filter(|dir| dir.holds(partition, hosted.id.topic)).collect();
        let candidates = match holders[..] {
            [_] => holders,
            [first, second, ..] => {
                error!(%partition, "both {:?} and {:?} hold the log; remove one copy and restart", first.path(), second.path());
                return None;
            }
            // Its records may be on the disk that has failed.
            [] if is_starting && self.data_dirs().any(|dir| dir.check().is_err()) => return None,
            [] => {
                if is_starting {
                    warn!(%partition, "no log directory holds the partition, so it starts empty");
                }
                // A log that never held a record need not have reached the disk, or have been made at all.
                if is_starting && self.data_dirs().any(|dir| dir.has_lost(partition)) {
                    self.missing.borrow_mut().insert(hosted.id);
                }
                self.data_dirs().filter(|dir| dir.check().is_ok()).collect()
            }
        };
        let chosen = self.partition_counts.get()?.with(|counts| {
            let rank = |dir: &&Arc<LogDir>| {
                (
                    self.health.is_stalled(dir.number()),
                    self.is_cordoned(dir),
                    dir.is_nearly_full(),
                    counts[dir.number()],
                )
            };
            let chosen =
                if let [only] = candidates[..] { only } else { candidates.into_iter().min_by_key(rank)? };
            counts[chosen.number()] += 1;
            Some(chosen.clone())
        });
        hosted.dir.clone_from(&chosen);
        chosen
    }

    /// Notes that a partition has left directory `from`, for `to` if it has moved.
    pub(super) fn recount(&self, from: usize, to: Option<usize>) {
        let Some(partition_counts) = self.partition_counts.get() else { return };
        partition_counts.with(|counts| {
            counts[from] = counts[from].saturating_sub(1);
            if let Some(to) = to {
                counts[to] += 1;
            }
        });
    }
}
