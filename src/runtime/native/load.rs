//! Each core's recent load, which any core can read without a message or a timer.
//!
//! A core's event loop measures itself, and writes only its own cache line.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use crate::runtime::{CoreId, CoreLoad};

/// A core publishes its load at the first turn of its event loop after this long.
const WINDOW: Duration = Duration::from_millis(20);

/// What all the cores have published.
#[derive(Clone)]
pub struct LoadBoard {
    started: Instant,
    cores: Arc<[PublishedLoad]>,
}

/// Two cache lines, since they are fetched in pairs.
#[derive(Default)]
#[repr(align(128))]
struct PublishedLoad {
    /// The bits of [`CoreLoad`]'s fields.
    busy: AtomicU32,
    wakeups: AtomicU32,
    /// Since the board was made.
    at_ms: AtomicU64,
    is_working: AtomicBool,
}

/// One core's means to publish.
pub struct LoadMeter {
    board: LoadBoard,
    core: CoreId,
    window_start: Cell<Instant>,
    idle: Cell<Duration>,
    wakeups: Cell<u32>,
}

impl LoadBoard {
    pub fn new(cores: usize, now: Instant) -> Self {
        Self { started: now, cores: (0..cores).map(|_| PublishedLoad::default()).collect() }
    }

    pub fn meter(&self, core: CoreId, now: Instant) -> LoadMeter {
        let window_start = Cell::new(now);
        LoadMeter { board: self.clone(), core, window_start, idle: Cell::default(), wakeups: Cell::default() }
    }
}

impl LoadMeter {
    pub fn begin_wait(&self) {
        self.own().is_working.store(false, Relaxed);
    }

    pub fn end_wait(&self, idle: Duration) {
        self.idle.update(|total| total + idle);
        self.wakeups.update(|count| count.saturating_add(1));
    }

    /// Call it before each round of tasks.
    pub fn begin_round(&self, now: Instant) {
        let own = self.own();
        let length = now - self.window_start.get();
        if length >= WINDOW {
            self.window_start.set(now);
            let busy = length.saturating_sub(self.idle.take()).div_duration_f32(length);
            own.busy.store(busy.to_bits(), Relaxed);
            own.wakeups.store((self.wakeups.take() as f32 / length.as_secs_f32()).to_bits(), Relaxed);
            own.at_ms.store((now - self.board.started).as_millis() as u64, Relaxed);
        }
        own.is_working.store(true, Relaxed);
    }

    /// A core that is overdue has been in one wait, or in one round, for a whole window.
    pub fn read(&self, core: CoreId, now: Instant) -> CoreLoad {
        let PublishedLoad { busy, wakeups, at_ms, is_working } = &self.board.cores[core.0];
        if now > self.board.started + Duration::from_millis(at_ms.load(Relaxed)) + 2 * WINDOW {
            return CoreLoad { busy: f32::from(is_working.load(Relaxed)), wakeups: 0.0 };
        }
        CoreLoad { busy: f32::from_bits(busy.load(Relaxed)), wakeups: f32::from_bits(wakeups.load(Relaxed)) }
    }

    fn own(&self) -> &PublishedLoad {
        &self.board.cores[self.core.0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_core_sees_the_last_window_and_then_what_has_lasted_since() {
        let start = Instant::now();
        let board = LoadBoard::new(2, start);
        let [measured, reader] = [0, 1].map(|core| board.meter(CoreId(core), start));
        let read_after = |windows| reader.read(CoreId(0), start + WINDOW * windows);
        measured.begin_wait();
        measured.end_wait(WINDOW / 2);
        measured.begin_round(start + WINDOW);
        assert_eq!(read_after(2), CoreLoad { busy: 0.5, wakeups: 50.0 });
        assert_eq!(read_after(4).busy, 1.0);
        measured.begin_wait();
        assert_eq!(read_after(4), CoreLoad::default());
    }
}
