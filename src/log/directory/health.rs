//! Whether a log directory has free space, and whether it is fast enough for a core to write to it directly.
//! Kafka has no counterpart.
//!
//! The *reserve* is a file that holds space back. It is deleted when the disk fills, so that the broker can
//! still write checkpoints and delete records.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tracing::{info, warn};

use super::{LogDir, lock};
use crate::log::partition_dir::optional;
use crate::runtime::Space;

/// Holds the reserve while there is room, so that no other program can take it.
pub const RESERVE: &str = "millrace.reserve";
/// The least free space that counts as room, however small the reserve.
const MIN_ROOM: u64 = 64 << 10;
/// A disk with less than `1 / NEARLY_FULL` of its space free is the last choice for a new partition.
pub const NEARLY_FULL: u64 = 20;
/// A write to the page cache takes microseconds, unless the kernel is holding writers back.
const SLOW_WRITE: Duration = Duration::from_millis(20);
/// A disk counts as slow until it has gone this long without a slow write. The first probation is short,
/// because a thread that was preempted during a write looks like a slow disk. Each relapse doubles the
/// probation.
const FIRST_PROBATION_MS: u64 = 250;
const LONGEST_PROBATION_MS: u64 = 30_000;

#[derive(Default)]
pub(super) struct DirHealth {
    is_full: AtomicBool,
    is_nearly_full: AtomicBool,
    has_reserve: AtomicBool,
    is_reserve_exhausted: AtomicBool,
    /// What the last check found. The lock is never held across a system call.
    space: Mutex<Option<Space>>,
    is_slow: AtomicBool,
    /// When the last slow write ended.
    slow_at_ms: AtomicI64,
    probation_ms: AtomicU64,
    writes_in_flight: WritesInFlight,
}

/// Each job changes it, so it is kept off the cache lines of the flags that every append reads.
#[derive(Default)]
#[repr(align(128))]
struct WritesInFlight(AtomicUsize);

pub fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

impl LogDir {
    /// While this holds, clients' records are refused and the reserve is left to the broker. Never blocks.
    pub fn is_full(&self) -> bool {
        self.health.is_full.load(Relaxed)
    }

    /// Never blocks.
    pub fn is_nearly_full(&self) -> bool {
        self.is_full() || self.health.is_nearly_full.load(Relaxed)
    }

    /// Whether even the space that freeing the reserve gave has been used up. Never blocks.
    pub fn is_reserve_exhausted(&self) -> bool {
        self.health.is_reserve_exhausted.load(Relaxed)
    }

    /// What [`LogDir::check_space`] last found. Never blocks.
    pub fn space(&self) -> Option<Space> {
        *lock(&self.health.space)
    }

    /// Never blocks. The next [`LogDir::check_space`] frees the reserve.
    pub fn mark_full(&self) {
        if !self.health.is_full.swap(true, Relaxed) {
            warn!(directory = ?self.path, "the disk is full: writes are refused until there is room, reads and deletes go on");
        }
    }

    /// Frees the reserve if the disk is full, and takes it again once there is room besides.
    pub fn check_space(&self, reserve: u64) -> io::Result<()> {
        let health = &self.health;
        let space = self.disk.space(&self.path)?;
        health.is_nearly_full.store(space.available < (space.total / NEARLY_FULL).max(reserve), Relaxed);
        *lock(&health.space) = Some(space);
        health
            .is_reserve_exhausted
            .store(!health.has_reserve.load(Relaxed) && space.available < MIN_ROOM, Relaxed);
        let room = MIN_ROOM.max(reserve / 16);
        if health.has_reserve.load(Relaxed) {
            if space.available < room || self.is_full() {
                self.free_reserve()?;
            }
        } else if self.take_reserve(reserve, 2 * room)? {
            health.has_reserve.store(true, Relaxed);
            if health.is_full.swap(false, Relaxed) {
                info!(directory = ?self.path, "the disk has room again");
            }
        } else {
            self.mark_full();
        }
        Ok(())
    }

    /// Runs a step that cannot be put off. If that finds no room, frees the reserve and runs it again.
    pub(in crate::log) fn retry_with_reserve(&self, step: impl Fn() -> io::Result<()>) -> io::Result<()> {
        match step() {
            Err(error) if is_out_of_space(&error) => self.free_reserve().and_then(|()| step()),
            outcome => outcome,
        }
    }

    fn free_reserve(&self) -> io::Result<()> {
        self.mark_full();
        optional(self.disk.remove_file(&self.path.join(RESERVE)))?;
        self.health.has_reserve.store(false, Relaxed);
        Ok(())
    }

    /// Whether `reserve` bytes could be held with `room` to spare. An earlier run may have left them held.
    fn take_reserve(&self, reserve: u64, room: u64) -> io::Result<bool> {
        let path = self.path.join(RESERVE);
        let held = optional(self.disk.open(&path).and_then(|file| file.size()))?;
        let fits = self.disk.space(&self.path)?.available.saturating_add(held.unwrap_or(0))
            >= reserve.saturating_add(room);
        if fits && held == Some(reserve) {
            return Ok(true);
        }
        let allocate = || self.disk.create(&path).and_then(|file| file.allocate(reserve));
        match fits.then(allocate) {
            Some(Ok(())) => return Ok(true),
            Some(Err(error)) if !is_out_of_space(&error) => return Err(error),
            _ => {}
        }
        optional(self.disk.remove_file(&path)).map(|_| false)
    }

    /// While this holds, writes belong on a helper thread. Never blocks.
    pub fn is_slow(&self) -> bool {
        self.health.is_slow.load(Relaxed)
    }

    /// Notes a write that has gone to a helper thread. A slow disk stays slow until the write returns. Never
    /// blocks.
    pub fn write_sent(&self) {
        self.health.writes_in_flight.0.fetch_add(1, Relaxed);
    }

    /// Never blocks.
    pub fn write_returned(&self, took: Duration, now_ms: i64) {
        let others_out = self.health.writes_in_flight.0.fetch_sub(1, Relaxed) - 1;
        self.write_took(took, now_ms);
        let DirHealth { is_slow, slow_at_ms, probation_ms, .. } = &self.health;
        if others_out == 0 && now_ms.abs_diff(slow_at_ms.load(Relaxed)) > probation_ms.load(Relaxed) {
            is_slow.store(false, Relaxed);
        }
    }

    /// Never blocks.
    pub fn write_took(&self, took: Duration, now_ms: i64) {
        if took < SLOW_WRITE {
            return;
        }
        let DirHealth { is_slow, slow_at_ms, probation_ms, .. } = &self.health;
        let quick_for_ms = now_ms.abs_diff(slow_at_ms.swap(now_ms, Relaxed));
        if !is_slow.swap(true, Relaxed) {
            let next = next_probation(probation_ms.load(Relaxed), quick_for_ms);
            probation_ms.store(next, Relaxed);
            if next > FIRST_PROBATION_MS {
                info!(directory = ?self.path, ?took, "writes are slow, and are left to helper threads");
            }
        }
    }
}

/// A slow write is a relapse if it comes within a few probations of the one before.
fn next_probation(last_ms: u64, quick_for_ms: u64) -> u64 {
    if quick_for_ms < 8 * last_ms { LONGEST_PROBATION_MS.min(2 * last_ms) } else { FIRST_PROBATION_MS }
}

#[cfg(test)]
mod tests {
    use super::next_probation;

    #[test]
    fn relapses_lengthen_the_probation_and_a_quiet_spell_resets_it() {
        assert_eq!(next_probation(0, 0), 250);
        assert_eq!(next_probation(250, 300), 500);
        assert_eq!(next_probation(16_000, 20_000), 30_000);
        assert_eq!(next_probation(500, 4000), 250);
    }
}
