//! Waiting for a condition, never for a length of time.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// How long anything may take before a test fails. Only a hang should reach it.
pub const DEADLINE: Duration = Duration::from_secs(45);

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Polls until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll(condition, |&holds| holds), "gave up waiting until {what}");
}

/// Polls until `probe` returns `expected`.
#[track_caller]
pub fn eventually_eq<T: PartialEq<U> + Debug, U: Debug>(probe: impl FnMut() -> T, expected: U) {
    assert_eq!(poll(probe, |value| *value == expected), expected, "gave up waiting");
}

/// Returns the first value that is `done`, or the last one before the deadline.
fn poll<T>(mut probe: impl FnMut() -> T, done: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let value = probe();
        if done(&value) || start.elapsed() > DEADLINE {
            return value;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
