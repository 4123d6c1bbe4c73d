//! Which of this core's partitions have had traffic, and about how much work that was.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;

use crate::config::Balancing;
use crate::metadata::PartitionId;
use crate::runtime::Signal;
use crate::shard::core::Core;

/// Work is counted in bytes. A batch, or a read, costs about this much besides its records.
const FIXED_WORK: u64 = 8 << 10;
/// Less than this is not worth the wake-ups of a survey.
const NOTABLE_WORK: u64 = 32 * FIXED_WORK;

pub struct Activity {
    work: RefCell<FxHashMap<PartitionId, u64>>,
    total: Cell<u64>,
    /// `None` if partitions never change cores.
    notable: Option<u64>,
    /// Raised once after each [`Self::take`], when there is enough to take again.
    pub is_notable: Signal,
}

impl Activity {
    pub(super) fn new(core: &Core) -> Self {
        let notable = match core.config.process.balancing {
            _ if core.cores().len() == 1 => None,
            Balancing::Off => None,
            Balancing::ByLoad => Some(NOTABLE_WORK),
            Balancing::Random => Some(FIXED_WORK),
        };
        Self { work: RefCell::default(), total: Cell::default(), notable, is_notable: Signal::default() }
    }

    pub(super) fn record(&self, partition: PartitionId, bytes: usize) {
        let Some(notable) = self.notable else { return };
        let work = FIXED_WORK + bytes as u64;
        *self.work.borrow_mut().entry(partition).or_default() += work;
        let before = self.total.replace(self.total.get() + work);
        if before < notable && before + work >= notable {
            self.is_notable.raise();
        }
    }

    /// Each partition's work since the last call.
    pub fn take(&self) -> FxHashMap<PartitionId, u64> {
        self.total.take();
        self.work.take()
    }
}
