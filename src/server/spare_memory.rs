//! Gives the kernel back the memory that a flood of requests has left in a core's heap.
//!
//! The allocator returns only the top of a heap, and one small block that lives on pins all that lies below it. Its
//! own trimming would hold the core's heap locked for tens of milliseconds. So the core allocates the free space
//! again, a block at a time, and empties each block's pages.

use std::rc::Rc;
use std::time::Duration;

use super::memory_pool::ConnectionMemory;
use crate::runtime::{Runtime, emptied_block};

const INTERVAL: Duration = Duration::from_secs(5);
/// Less than this is kept for the next burst.
const MIN_SURPLUS: usize = 16 << 20;
const BLOCK: usize = 256 << 10;

/// The most that has been in use since memory was last given back.
#[derive(Default)]
struct HighWater(usize);

impl HighWater {
    /// How much to give back, after an interval in which `peak` bytes were in use at most.
    fn surplus(&mut self, peak: usize) -> usize {
        self.0 = self.0.max(peak);
        let is_over = self.0 - peak >= MIN_SURPLUS.max(peak);
        if is_over { std::mem::replace(&mut self.0, peak) - peak } else { 0 }
    }
}

pub async fn give_back(runtime: Rc<dyn Runtime>, memory: ConnectionMemory) {
    let mut high_water = HighWater::default();
    loop {
        runtime.sleep(INTERVAL).await;
        let surplus = high_water.surplus(memory.pool.take_peak() + memory.stalled.take_peak());
        let mut blocks = Vec::new();
        // The heap has gaps between what was counted, so it is somewhat larger.
        for _ in 0..(surplus + surplus / 4) / BLOCK {
            blocks.push(emptied_block(BLOCK));
            runtime.yield_if_needed().await;
        }
    }
}

#[test]
fn memory_is_given_back_once_its_use_has_halved() {
    let mut high_water = HighWater::default();
    let surpluses = [10, 0, 200, 150, 60, 50, 0, 0].map(|mib| high_water.surplus(mib << 20) >> 20);
    assert_eq!(surpluses, [0, 0, 0, 0, 140, 0, 60, 0]);
}
