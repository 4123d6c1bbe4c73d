//! Keeps a helper thread from delaying a core that shares its CPU.
//!
//! A low priority is not enough. Once Linux has given a thread the CPU, it may leave it there until the next
//! timer tick, which is 4 ms on many kernels. So a helper offers the CPU up between short pieces of work.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::process::{self, Cpus};

/// The shortest time slice that Linux grants.
const CPU_SLICE: Duration = Duration::from_micros(100);
/// How long a job that can pause keeps its thread from the jobs behind it.
const JOB_SLICE: Duration = Duration::from_millis(20);

thread_local! {
    static JOB_BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
    /// When this thread's CPU slice began, if it is a helper.
    static SLICE_BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Makes the calling thread a helper. It moves to `cpus`, having inherited the affinity of the core that started it.
pub(super) fn become_helper(cpus: &Cpus, niceness: i32) {
    cpus.confine_this_thread();
    process::run_as_batch(niceness, CPU_SLICE);
    begin_slice();
}

pub(super) fn is_helper() -> bool {
    SLICE_BEGAN.get().is_some()
}

pub(super) fn begin_job() {
    begin_slice();
    JOB_BEGAN.set(SLICE_BEGAN.get());
}

fn begin_slice() {
    SLICE_BEGAN.set(Some(Instant::now()));
}

/// On a helper thread that has used its CPU slice, lets any other thread run. Elsewhere it does nothing.
pub fn offer_cpu() {
    if SLICE_BEGAN.get().is_some_and(|began| began.elapsed() >= CPU_SLICE) {
        std::thread::yield_now();
        begin_slice();
    }
}

/// Offers the CPU, and says whether this job should let the jobs behind it run. Off a helper thread it is false.
pub fn should_pause() -> bool {
    offer_cpu();
    JOB_BEGAN.get().zip(SLICE_BEGAN.get()).is_some_and(|(job, slice)| slice - job >= JOB_SLICE)
}
