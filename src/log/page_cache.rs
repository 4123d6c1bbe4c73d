//! Decides which of a busy log's pages its readers no longer need. Kafka leaves that to the kernel.
//!
//! Left alone, a stream that is read as it arrives pushes everything else out of the page cache, and each write
//! needs pages that nothing has touched lately. Giving up what has been read has the same few pages used again.

use std::cell::Cell;

use crate::runtime::{File, offer_cpu};

/// Pages are given up in multiples of this, which is also the least that is kept.
pub(super) const STEP: u64 = 2 << 20;
/// A log that takes longer than this to grow by a step is left to the kernel.
const SLOWEST_STEP_MS: u64 = 2000;
/// A reader's lag is remembered for between one and two of these.
const LAG_PERIOD_MS: u64 = 12 * 3_600_000;

/// Gives up a file's pages in short steps. Blocks.
pub(super) fn evict_whole(file: &dyn File, size: u64) {
    for start in (0..size).step_by(STEP as usize) {
        file.evict(start..start + STEP);
        offer_cpu();
    }
}

/// Positions are in the active segment.
#[derive(Debug, Default)]
pub(super) struct ReaderWindow {
    /// The furthest that a consumer has asked from.
    consumed: Cell<u64>,
    /// The furthest behind the end that any reader has asked from, in the last period and in this one.
    lags: Cell<[u64; 2]>,
    period_began_ms: Cell<i64>,
    /// The log's size and the time, when it was last looked at.
    last_step: (u64, i64),
}

impl ReaderWindow {
    pub fn note_lag(&self, bytes: u64, now_ms: i64) {
        let [mut last, mut current] = self.lags.get();
        if now_ms.abs_diff(self.period_began_ms.get()) >= LAG_PERIOD_MS {
            self.period_began_ms.set(now_ms);
            last = std::mem::take(&mut current);
        }
        self.lags.set([last, current.max(bytes)]);
    }

    pub fn note_consumed(&self, position: u64) {
        self.consumed.update(|consumed| consumed.max(position));
    }

    pub fn has_consumer(&self) -> bool {
        self.consumed.get() > 0
    }

    pub fn rolled(&mut self) {
        self.consumed.set(0);
        self.last_step.0 = 0;
    }

    /// The position before which nobody is expected to read, in a segment that has grown to `size`. What no
    /// consumer has got to is kept, and so is twice the longest lag.
    pub fn unneeded_before(&mut self, size: u64, now_ms: i64) -> u64 {
        let (earlier_size, earlier_ms) = std::mem::replace(&mut self.last_step, (size, now_ms));
        if now_ms.abs_diff(earlier_ms) > (size - earlier_size) * SLOWEST_STEP_MS / STEP {
            return 0;
        }
        let [last, current] = self.lags.get();
        let kept = last.max(current).saturating_mul(2).max(STEP);
        self.consumed.get().min(size.saturating_sub(kept)) / STEP * STEP
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps that are given up once the log has grown to `steps`, at ten a second.
    fn grow(window: &mut ReaderWindow, steps: u64) -> u64 {
        window.unneeded_before(steps * STEP, steps as i64 * 100) / STEP
    }

    #[test]
    fn only_what_a_consumer_has_passed_is_given_up() {
        let mut window = ReaderWindow::default();
        assert_eq!(grow(&mut window, 10), 0);
        window.note_consumed(4 * STEP + 5);
        assert_eq!(grow(&mut window, 11), 4);
        window.note_consumed(12 * STEP);
        assert_eq!(grow(&mut window, 12), 11);
        window.rolled();
        assert_eq!(grow(&mut window, 13), 0);
    }

    #[test]
    fn a_late_reader_has_twice_its_lag_kept_until_it_is_forgotten() {
        let mut window = ReaderWindow::default();
        window.note_consumed(u64::MAX);
        window.note_lag(10 * STEP, 0);
        window.note_lag(0, LAG_PERIOD_MS as i64);
        assert_eq!(grow(&mut window, 50), 30);
        window.note_lag(0, 2 * LAG_PERIOD_MS as i64);
        assert_eq!(grow(&mut window, 51), 50);
    }

    #[test]
    fn a_slow_log_keeps_everything() {
        let mut window = ReaderWindow::default();
        window.note_consumed(u64::MAX);
        assert_eq!(grow(&mut window, 10), 9);
        assert_eq!(window.unneeded_before(11 * STEP, 60_000), 0);
        assert_eq!(window.unneeded_before(11 * STEP + STEP / 8, 61_000), 0);
    }
}
