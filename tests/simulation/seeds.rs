//! Which seeds a test runs.

use std::env;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

const DEFAULT_COUNT: u64 = 3;

/// Runs `test` with each seed, and says how to repeat a failure.
pub fn for_each_seed(test: impl Fn(u64)) {
    let log = || tracing_subscriber::fmt().without_time().with_test_writer().finish();
    let _shown = (seeds().count() == 1).then(|| tracing::subscriber::set_default(log()));
    let fails = |seed: &u64| catch_unwind(AssertUnwindSafe(|| test(*seed))).is_err();
    if let Some(seed) = seeds().find(fails) {
        panic!("to repeat this, with the broker's log, set MILLRACE_SIM_SEED={seed}");
    }
}

fn seeds() -> Range<u64> {
    let (first, count) = (number("MILLRACE_SIM_SEED"), number("MILLRACE_SIM_SEEDS"));
    let count = count.unwrap_or(if first.is_some() { 1 } else { DEFAULT_COUNT });
    let first = first.unwrap_or(0);
    first..first + count
}

fn number(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number, not {text:?}")))
}
