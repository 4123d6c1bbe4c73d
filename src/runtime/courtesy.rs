//! How a helper thread keeps out of the way of a core on the same CPU.
//!
//! A low priority is not enough. Once Linux has given a thread the CPU, it may leave it there until the next
//! timer tick, which is 4 ms on many kernels. So a helper offers the CPU up between short pieces of work.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::process::{self, Cpus};

/// The shortest time slice that Linux grants.
const TURN: Duration = Duration::from_micros(100);
/// How long a job that can pause keeps its thread from the jobs behind it.
const SLICE: Duration = Duration::from_millis(20);

thread_local! {
    static JOB_BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
    /// When this thread's turn began, if it is a helper.
    static TURN_BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Makes the calling thread a helper. It has inherited the one CPU of the core that started it.
pub(super) fn become_helper(cpus: &Cpus, niceness: i32) {
    cpus.confine_this_thread();
    process::run_as_batch(niceness, TURN);
    begin_turn();
}

pub(super) fn is_helper() -> bool {
    TURN_BEGAN.get().is_some()
}

pub(super) fn begin_job() {
    begin_turn();
    JOB_BEGAN.set(TURN_BEGAN.get());
}

fn begin_turn() {
    TURN_BEGAN.set(Some(Instant::now()));
}

/// On a helper thread that has had its turn, lets any other thread run. Elsewhere it does nothing.
pub fn offer_cpu() {
    if TURN_BEGAN.get().is_some_and(|began| began.elapsed() >= TURN) {
        std::thread::yield_now();
        begin_turn();
    }
}

/// Gives way, and says whether this helper's job has had its slice of time. Elsewhere it is false.
pub fn should_pause() -> bool {
    offer_cpu();
    JOB_BEGAN.get().zip(TURN_BEGAN.get()).is_some_and(|(job, turn)| turn - job >= SLICE)
}
