//! Makes simulated brokers move their connections between cores at random, and far more often than their rules would.

use std::cell::Cell;

use crate::runtime::{CoreId, Runtime};

const ONE_REQUEST_IN: u64 = 8;

thread_local! {
    static IS_ON: Cell<bool> = const { Cell::new(true) };
}

/// Where a connection goes after a request with records, if anywhere.
pub fn stray_core(runtime: &dyn Runtime, cores: usize) -> Option<CoreId> {
    (IS_ON.get() && runtime.random().is_multiple_of(ONE_REQUEST_IN))
        .then(|| CoreId(runtime.random() as usize % cores))
}

/// Runs a simulation, which has this thread to itself, in which connections move only by the rules.
pub fn without_strays<T>(simulation: impl FnOnce() -> T) -> T {
    IS_ON.set(false);
    let outcome = simulation();
    IS_ON.set(true);
    outcome
}
